"""Text cells as numbers, with one decimal mark for the whole file."""

import re

import numpy as np
import pandas as pd

from .grid import Grid

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "."})
MINUS_SIGN = "\N{MINUS SIGN}"
NUMBER = f"[-+{MINUS_SIGN}]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
MAYBE_THOUSANDS = f"[-+{MINUS_SIGN}]?[1-9][0-9]{{0,2}}[.,][0-9]{{3}}"


def is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, cell) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def refuse_first(grid: Grid, cells: pd.Series, wrong: pd.Series, cause: str) -> None:
    """Raise for the first wrong cell, if any. `cells` is indexed by (row, column)."""
    if wrong.any():
        row, column = cells[wrong].index[0]
        cell = cells[wrong].iloc[0]
        others = f" ({wrong.sum() - 1} more like it)" if wrong.sum() > 1 else ""
        shown = repr(cell[:40]) if cell else "the empty cell"
        raise grid.error(f"{shown} {cause}{others}", row, column)


def flatten(cells: pd.DataFrame) -> pd.Series:
    """The cells in reading order, indexed by (row, column)."""
    index = pd.MultiIndex.from_product([cells.index, cells.columns])
    return pd.Series(cells.to_numpy().ravel(), index=index, dtype=str)


def to_numbers(grid: Grid, table: pd.DataFrame) -> pd.DataFrame:
    """Floats in place of text, and NaN where a cell is marked as missing."""
    cells = flatten(table)
    missing = cells.str.lower().isin(MISSING)
    refuse_first(
        grid,
        cells,
        ~missing & ~cells.str.fullmatch(NUMBER),
        "is not a plain number; remove units and thousands separators, or write NA if missing",
    )
    _check_decimal_mark(grid, cells[~missing])
    plain = cells.mask(missing).str.replace(",", ".").str.replace(MINUS_SIGN, "-")
    values = plain.astype(float)
    refuse_first(grid, cells, values.abs() == np.inf, "is too large")
    return pd.DataFrame(values.to_numpy().reshape(table.shape), table.index, table.columns)


def warn_of_missing(grid: Grid, missing: pd.DataFrame) -> None:
    """Say which outcomes will be imputed. `missing` is True for each, and indexed by row."""
    if (empty := missing.all()).any():
        raise grid.error("every value is missing", column=empty.idxmax())
    if count := missing.to_numpy().sum():
        column = missing.columns[0] if missing.shape[1] == 1 else None
        rows = missing.index[missing.any(axis=1)]
        shown = ", ".join(map(str, rows[:10])) + (", ..." if len(rows) > 10 else "")
        grid.warn(f"{count} of {missing.size} values missing, to be imputed (row {shown})", column)


def _check_decimal_mark(grid: Grid, cells: pd.Series) -> None:
    """Make sure that every point or comma is a decimal mark, and none groups thousands."""
    points, commas = (cells.str.contains(mark, regex=False) for mark in ".,")
    usual, unusual = (commas, points) if grid.separator == ";" else (points, commas)
    if usual.any():
        cause = f"and {cells[usual].iloc[0]!r} cannot both be decimals; use one mark throughout"
        refuse_first(grid, cells, unusual, cause)
    elif cells[unusual].str.fullmatch(MAYBE_THOUSANDS).all():
        cause = "may be thousands or a decimal; drop the separator, or add a fourth decimal"
        refuse_first(grid, cells, unusual, cause)
