"""Files as parse trees, and errors that say where in a file the cause is."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer
import lark

MOST_ELEMENTS = 20_000_000  # In one array, and in the turns of one loop.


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
    encodings = ["utf_8", "utf_16", "cp1252"]
    found = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=encodings, threshold=1)
    if (text := found.best()) is None:
        raise BugsError(f"{path}: this is not a text file; save it as plain text")
    return "\n".join(str(text).splitlines())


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
