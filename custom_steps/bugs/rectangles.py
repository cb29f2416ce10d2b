"""WinBUGS's rectangular data: a header such as `x[] y[,1] y[,2]`, a line for each row, and END."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from custom_steps.bugs.text import Problem, located, require_size
from custom_steps.symbolic.expressions import Array

_COLUMN = re.compile(r"([A-Za-z][\w.]*)\[\s*((?:,\s*[1-9]\d*\s*)*)\]\s*")


def is_rectangle(text: str) -> bool:
    return _COLUMN.match(_without_comments(text).lstrip()) is not None


def read_rectangle(text: str, path: Path) -> dict[str, Array]:
    lines = enumerate(map(str.strip, _without_comments(text).split("\n")), start=1)
    (first, header), *body = [(line, content) for line, content in lines if content]
    if body and body[-1][1].upper() == "END":
        body.pop()
    with located(path, first):
        columns = _columns(header)
    rows = np.empty((len(body), len(columns)))
    for row, (line, content) in zip(rows, body, strict=True):
        with located(path, line):
            if len(cells := content.split()) != len(columns):
                raise Problem(f"expected {len(columns)} values, and found {len(cells)}")
            row[:] = list(map(_number, cells))

    parts: dict[str, dict[tuple[int, ...], Array]] = defaultdict(dict)
    for (name, place), values in zip(columns, rows.T, strict=True):
        parts[name][place] = values
    with located(path, first):
        return {name: _joined(name, own, len(rows)) for name, own in parts.items()}


def _number(cell: str) -> float:
    try:
        return np.nan if cell == "NA" else float(cell)
    except ValueError:
        raise Problem(f"{cell[:30]!r} is neither NA nor a number such as -12.5") from None


def _without_comments(text: str) -> str:
    return re.sub("#.*", "", text)


def _columns(header: str) -> list[tuple[str, tuple[int, ...]]]:
    """Each column's array, and its subscripts after the first, counted from 0."""
    if rest := _COLUMN.sub("", header):
        raise Problem(f"{rest[:30]!r} is no column such as x[] or y[,1]")
    columns = [
        (name, tuple(int(subscript) - 1 for subscript in subscripts.split(",")[1:]))
        for name, subscripts in _COLUMN.findall(header)
    ]
    if len(set(columns)) < len(columns):
        raise Problem("a column is given twice")
    return columns


def _joined(name: str, columns: dict[tuple[int, ...], Array], length: int) -> Array:
    if len(set(map(len, columns))) > 1:
        raise Problem(f"the columns of {name} differ in their number of subscripts")
    shape = (length, *(max(axis) + 1 for axis in zip(*columns, strict=True)))
    require_size(np.prod(shape, dtype=float), name)
    array = np.full(shape, np.nan)
    for place, values in columns.items():
        np.moveaxis(array, 0, -1)[place] = values
    return array
