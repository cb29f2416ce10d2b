"""Files as parse trees, and errors that say where in a file the cause is."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lark

from custom_steps import decoding

MOST_ELEMENTS = 20_000_000  # In one array, and in the turns of one loop.
# What a word processor or a printed page makes of the language's signs.
_TYPOGRAPHY = str.maketrans(
    {
        "\N{MINUS SIGN}": "-",
        "\N{EN DASH}": "-",
        "\N{TILDE OPERATOR}": "~",
        "\N{ASTERISK OPERATOR}": "*",
        "\N{LEFTWARDS ARROW}": "<-",
        "\N{LEFT DOUBLE QUOTATION MARK}": '"',
        "\N{RIGHT DOUBLE QUOTATION MARK}": '"',
    }
)


class BugsError(ValueError):
    """A fault in a program, its data or its initial values."""


class Problem(Exception):
    """A fault that is not yet tied to a line."""


@contextmanager
def located(source: object, line: int | None = None, *passing: type[Problem]) -> Iterator[None]:
    try:
        yield
    except passing:
        raise
    except Problem as problem:
        place = source if line is None else f"{source}, line {line}"
        raise BugsError(f"{place}: {problem}") from None


def require_size(count: float, what: str) -> None:
    if count > MOST_ELEMENTS:
        raise Problem(f"{what} has {count:,.0f} elements, and the limit is {MOST_ELEMENTS:,}")


def read_text(path: Path) -> str:
    try:
        return decoding.read_text(path)
    except UnicodeError as error:
        raise BugsError(f"{path}: {error}") from None


def as_typed(text: str) -> str:
    return text.translate(_TYPOGRAPHY)


def parse(parser: lark.Lark, text: str, path: Path) -> Any:
    """The parser's transformer builds the result as it goes, so deep nesting needs no stack."""
    reading = parser.parse_interactive(text)
    try:
        return reading.resume_parse()
    except Problem as problem:
        assert reading.lexer_thread.state is not None
        line, cause = reading.lexer_thread.state.line_ctr.line, str(problem)
    except lark.UnexpectedCharacters as error:
        line, cause = error.line, f"syntax error at {error.char!r}"
    except lark.UnexpectedToken as error:
        word = "the end of the file" if error.token.type == "$END" else repr(error.token[:30])
        line, cause = error.line, f"syntax error at {word}"
    raise BugsError(f"{path}, line {line}: {cause}")
