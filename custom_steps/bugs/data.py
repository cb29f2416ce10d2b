"""Data and initial values, as arrays of floats with NaN for NA."""

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import lark
import numpy as np
import pandas as pd

from custom_steps.bugs.rectangles import is_rectangle, read_rectangle
from custom_steps.bugs.text import (
    BugsError,
    Problem,
    as_typed,
    located,
    parse,
    read_text,
    require_size,
)
from custom_steps.symbolic.expressions import Array

type Source = Mapping[str, Any] | pd.DataFrame | str | os.PathLike[str]
type Sources = Source | Sequence[Source] | None

# A plain run of numbers is one token, or a large file would take minutes.
_GRAMMAR = r"""
start: (assignment ";"?)* -> dump
    | (_TITLE ":"?)? call -> listed
assignment: (NAME | STRING) ("<-" | "=") value
?value: NUMBER -> number | NUMBER ":" NUMBER -> sequence | NUMBERS -> numbers
    | STRING -> text | NAME -> word | call
call: NAME "(" [argument ("," argument)*] ")"
argument: (NAME | STRING) "=" value | value
_TITLE.2: /(data|inits)(?=:?\s+list\s*\()/i
NUMBERS.2: /c\s*\([-+\d.eELNA,\s]+\)/
NUMBER.1: /[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?L?|Inf\b)/
NAME: /[A-Za-z.][A-Za-z0-9._]*/
STRING: /"[^"]*"|'[^']*'|`[^`]*`/
%ignore /#.*/
%ignore /\s+/
"""
_WORDS = {"TRUE": 1.0, "T": 1.0, "FALSE": 0.0, "F": 0.0}
_WORDS |= dict.fromkeys(["NA", "NaN", "NA_real_", "NA_integer_"], math.nan)


@dataclass(frozen=True)
class _Shaped:
    """Only WinBUGS's `list` fills by rows, and only it names the values `.Data`."""

    values: Array
    shape: tuple[int, ...]
    names_its_data: bool

    def array(self, in_a_list: bool) -> Array:
        return self.values.reshape(
            self.shape, order="C" if in_a_list and self.names_its_data else "F"
        )


@lark.v_args(inline=True)
class _Builder(lark.Transformer[lark.Token, Any]):
    def dump(self, *pairs: tuple[str, Any]) -> dict[str, Any]:
        if len(pairs) == 1 and isinstance(pairs[0][1], dict):  # As in data <- list(...).
            return pairs[0][1]
        return {k: x.array(False) if isinstance(x, _Shaped) else x for k, x in _once(pairs).items()}

    def listed(self, value: Any) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise Problem("expected list(name = value, ...), or lines of name <- value")
        return value

    def assignment(self, name: str, value: Any) -> tuple[str, Any]:
        return self.text(name), value

    def argument(self, *parts: Any) -> tuple[str, Any]:
        return self.assignment(*parts) if len(parts) == 2 else ("", parts[0])

    def number(self, digits: str) -> float:
        try:
            return _WORDS[digits] if digits in _WORDS else float(digits.removesuffix("L"))
        except ValueError:
            raise Problem(
                f"{digits[:30]!r} is not a number; is a comma missing or doubled?"
            ) from None

    def numbers(self, run: str) -> Array:
        return np.array([self.number(x.strip()) for x in run[run.index("(") + 1 : -1].split(",")])

    def sequence(self, *ends: str) -> Array:
        first, last = map(self.number, ends)
        require_size(abs(last - first) + 1, f"the range {first:g}:{last:g}")
        return first + np.sign(last - first) * np.arange(int(abs(last - first)) + 1)

    def text(self, quoted: str) -> str:
        return quoted.strip("\"'`")

    def word(self, word: str) -> float | None:
        if word not in {*_WORDS, "NULL"}:
            raise Problem(f"{word} is not a value. A data file holds numbers, and is never run")
        return _WORDS.get(word)

    def call(self, function: str, *given: tuple[str, Any] | None) -> Any:
        arguments = list(filter(None, given))
        values = [value for _, value in arguments]
        match function, values:
            case "c", _:
                return np.hstack(values) if values else np.empty(0)
            case "list", _:
                named = _once([pair for pair in arguments if pair[0]])
                return {k: x.array(True) if isinstance(x, _Shaped) else x for k, x in named.items()}
            case "as.integer", [float() | np.ndarray() as x]:
                return np.trunc(x)
            case "as.numeric" | "as.double", [x]:
                return x
            case "numeric" | "integer", [0.0]:
                return np.empty(0)
            case "structure", [x, *_]:
                return _structure(x, dict(arguments))
        raise Problem(
            f"{function}(...) is not read here. A data file holds numbers, and is never run"
        )


def _structure(values: Any, attributes: dict[str, Any]) -> Any:
    if (lengths := attributes.get(".Dim", attributes.get("dim"))) is None:
        return values
    shape, flat = tuple(_as_array("dim", lengths).astype(int).flat), _as_array("an array", values)
    if math.prod(shape) != flat.size or min(shape) < 0:
        raise Problem(f"an array of {' x '.join(map(str, shape))} is given {flat.size} values")
    return _Shaped(flat, shape, ".Data" in attributes)


def _once(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise Problem(f"{name} is given twice")
        found[name] = value
    return found


@cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr", transformer=_Builder())


def _read(path: Path) -> Mapping[str, Any]:
    text = read_text(path)
    if re.match(r"\s*\{", text):
        return _read_json(text, path)
    if is_rectangle(text := as_typed(text)):
        return read_rectangle(text, path)
    if re.match(r"\s*\"?[\w.]*\"?[,;\t]\s*\"?\w", text):
        raise BugsError(f"{path} seems to be a table. Read it with cs.read_table, and pass that")
    return parse(_parser(), text, path)


def _read_json(text: str, path: Path) -> Mapping[str, Any]:
    try:
        with located(path):
            return json.loads(text, object_pairs_hook=_once)
    except json.JSONDecodeError as error:
        raise BugsError(f"{path}, line {error.lineno}: {error.msg}") from None
    except RecursionError:
        raise BugsError(f"{path}: its lists are nested too deeply") from None


def _as_array(name: str, value: Any) -> Array:
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(float), np.nan)
    try:
        array = np.asarray(value)
        if array.dtype.kind in "OU":
            # R's jsonlite writes a missing number as "NA".
            is_missing = pd.isna(array) | (array.astype(str) == "NA")
            array = np.where(is_missing, np.nan, array.astype(object))
        if array.dtype.kind not in "biufOU":
            raise TypeError
        return array.astype(float)
    except (ValueError, TypeError) as error:
        text = re.search("string to float: (.{,30})", str(error))
        cause = f", and not {text[1]}" if text else " with rows of one length"
        raise Problem(f"{name} must be a number, or an array of them{cause}") from None


def read_values(
    sources: Sources, wanted: set[str], kind: str
) -> tuple[dict[str, Array], list[str]]:
    """The `wanted` arrays, and the other names that were given."""
    several = isinstance(sources, Sequence) and not isinstance(sources, str)
    found: dict[str, Array] = {}
    others = []
    for source in sources if several else [] if sources is None else [sources]:  # type: ignore[union-attr]
        is_file = isinstance(source, str | os.PathLike)
        if not (is_file or hasattr(source, "items")):
            raise TypeError(f"{kind} must be a dict, a DataFrame or a file's path, not {source!r}")
        given: Any = _read(Path(source)) if is_file else source  # type: ignore[arg-type]
        with located(source if is_file else kind):
            if is_file and kind == "data" and not given:
                raise Problem("the file holds no data")
            arrays = [(name, _as_array(name, x)) for name, x in given.items() if name in wanted]
            for name in (name for name, _ in arrays if name in found and kind == "inits"):
                raise Problem(f"{name} is given twice. For each chain's own, use initvals=")
            found = _once([*found.items(), *arrays])
        others += [name for name in given if name not in wanted]
    return found, others
