"""Text cells as numbers, with one decimal mark for the whole file."""

import re
from collections.abc import Collection
from itertools import pairwise

import numpy as np
import pandas as pd

from .grid import Grid

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "."})
MINUS_SIGN = "\N{MINUS SIGN}"
SIGN = f"[-+{MINUS_SIGN}]?"
LEADING_GROUP = "[1-9][0-9]{0,2}"
OTHER_MARK = {".": ",", ",": "."}
SPACERS = (
    " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
)
# Three digits after one mark, as in 1.199, make a number with either decimal mark.
DOUBTFUL = f"{SIGN}{LEADING_GROUP}[.,][0-9]{{3}}"
# R writes row names, and not thousands, if so many rows have no group such as the 051 of 1 051.
ENOUGH_ROWS = 50


def _spelling(mark: str) -> str:
    """The pattern of a number that has this decimal mark, if it has any."""
    plain = f"(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    groups = "|".join(f"(?:[{each}][0-9]{{3}})+" for each in (OTHER_MARK[mark], SPACERS))
    return f"{SIGN}(?:{plain}|{LEADING_GROUP}(?:{groups})(?:[{mark}][0-9]*)?)"


SPELLINGS = {mark: _spelling(mark) for mark in ".,"}
NUMBER = re.compile("|".join(SPELLINGS.values()))


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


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


def to_numbers(
    grid: Grid, table: pd.DataFrame, decimal: str | None, counts: Collection[str] = ()
) -> pd.DataFrame:
    """Floats in place of text, and NaN where one is missing. `counts` names columns of counts."""
    if decimal not in {None, *SPELLINGS}:
        raise ValueError(f'decimal must be "." or ",", not {decimal!r}')
    cells = flatten(table)
    missing = cells.str.lower().isin(MISSING)
    refuse_first(
        grid,
        cells,
        ~missing & ~cells.map(is_number).astype(bool),
        "is not a plain number such as -12.5; remove units and notes, or write NA if missing",
    )
    present = cells[~missing]
    # A workbook's numbers reach us with points, whatever its owner sees.
    mark = decimal if decimal and grid.separator else _decimal_mark(grid, present, counts)
    cause = f"is not a number whose decimal mark is {mark!r}; use one mark throughout"
    refuse_first(grid, present, ~present.str.fullmatch(SPELLINGS[mark]), cause)
    plain = str.maketrans(mark + MINUS_SIGN, ".-", OTHER_MARK[mark] + SPACERS)
    values = cells.mask(missing).str.translate(plain).astype(float)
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


def refuse_split_thousands(grid: Grid, cells: pd.DataFrame, surplus: int, remedy: str) -> None:
    """Between spaces, 1 951 is two cells. Each row has `surplus` cells more than the header."""
    if grid.separator != " " or grid.quoted:
        return
    joined = re.compile(f"{SIGN}[0-9]{{1,3}} [0-9]{{3}}(?:[.,][0-9]+)?")
    rows = dict(zip(cells.index, cells.to_numpy().tolist(), strict=True))
    pairs = {
        number: list(filter(joined.fullmatch, map(" ".join, pairwise(row))))
        for number, row in rows.items()
    }
    padded = [(number, pair) for number in pairs for pair in pairs[number] if " 0" in pair]
    explains = surplus > 0 and all(len(found) >= surplus for found in pairs.values())
    from_r = len(rows) >= ENOUGH_ROWS and is_counted(cells.iloc[:, 0])
    if padded or (explains and not from_r):
        number, pair = padded[0] if padded else (cells.index[0], pairs[cells.index[0]][-1])
        cause = f"{pair!r} may be one number or two; remove spaces between thousands, or {remedy}"
        raise grid.error(cause, number)


def is_counted(cells: pd.Series) -> bool:
    """Whether the cells are 1, 2, 3, ..., as R numbers rows that have no names."""
    return cells.tolist() == [str(i + 1) for i in range(len(cells))]


def _decimal_mark(grid: Grid, cells: pd.Series, counts: Collection[str]) -> str:
    """The mark that the cells show, or else the usual one for such a file, if nothing jars."""
    if max(map(len, grid.rows.values())) == 1:
        cause = 'may be one number or two; remove the space, or pass decimal="." or row_names=True'
        refuse_first(grid, cells, cells.str.contains(" "), cause)
    doubtful = cells[cells.str.fullmatch(DOUBTFUL)]
    examples = _examples(cells)
    mark = next(iter(examples), None)
    if doubtful.empty:
        return mark or "."
    # Cells that are not read can raise a doubt, but seldom settle one: 8.30 may be a time.
    examples = examples or _examples(pd.Series([x for row in grid.rows.values() for x in row]))

    def refuse(wrong: pd.Series, why: str) -> None:
        remedy = 'remove any thousands separators, or pass decimal="." or decimal=","'
        refuse_first(grid, doubtful, wrong, f"{why}; {remedy}")

    for shown, found in examples.items():
        # 1.234,5 proves that this file groups its thousands. 0,5 does not.
        groups = found.str.contains(OTHER_MARK[shown], regex=False).any()
        if groups and grid.separator and len(examples) == 1:
            return shown
        unlike = doubtful.str.contains(OTHER_MARK[shown], regex=False)
        refuse(unlike, f"and {found.iloc[0]!r} cannot both be decimals")
    if mark:
        return mark

    def in_column_with(digits: str) -> np.ndarray:
        columns = cells[cells.str.fullmatch(SIGN + digits)].index.get_level_values(1)
        return doubtful.index.isin(columns, level=1)

    usual = "," if grid.separator == ";" or "," in examples else "."
    suspect = doubtful.str.contains(OTHER_MARK[usual], regex=False)
    suspect |= doubtful.index.isin(counts, level=1)
    if grid.separator not in {",", None}:
        suspect |= in_column_with("[1-9][0-9]{2}")  # Beside 950, 1.199 is likely 1199.
        # What pads 1.2 to 1.200 would pad 15 too.
        suspect |= doubtful.str.endswith("0") & in_column_with("[0-9]+")
    refuse(suspect, "may be thousands or a decimal")
    return usual


def _examples(cells: pd.Series) -> dict[str, pd.Series]:
    """For each decimal mark in use, the numbers that can have no other. The commoner is first."""
    fits = {mark: cells.str.fullmatch(spelling) for mark, spelling in SPELLINGS.items()}
    only = {mark: cells[fits[mark] & ~fits[OTHER_MARK[mark]]] for mark in fits}
    return {
        mark: only[mark] for mark in sorted(only, key=lambda x: -len(only[x])) if len(only[mark])
    }
