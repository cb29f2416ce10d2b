"""A block of numbers with optional row and column names, such as a row per gene."""

import re
from itertools import islice
from pathlib import Path
from statistics import median_high

import pandas as pd

from .errors import DataError
from .grid import HEADER_SEARCH_ROWS, Grid, filled_width, read_grids
from .numbers import flatten, is_missing, is_number, refuse_first, to_numbers, warn_of_missing

WHOLE = "[0-9]+"


def read_matrix(path: str | Path, allow_missing: bool = True) -> pd.DataFrame:
    """Read a matrix of numbers, with or without a header and row names.

    Parameters
    ----------
    path
        A CSV, TSV, whitespace-separated or .xlsx file, such as R's ``write.table`` writes.
    allow_missing
        Whether the values are outcomes, so that missing ones stay as NaN for PyMC to impute.

    Returns
    -------
    DataFrame
        Floats. Rows and columns are labelled with text: the file's names, or else "1", "2", ...

    Raises
    ------
    DataError
        If the file is ambiguous or holds anything but numbers.
    """
    grid = _choose(read_grids(Path(path)))
    width = _width(grid)
    header, first_row = _find_header(grid, width)
    cells = grid.body(first_row, width)
    top = cells if is_number(grid.rows[first_row][0]) else cells.iloc[:, 1:]
    if header is None and _numbers_are_names(grid, top.iloc[0], top.iloc[1:], "first row"):
        header, cells = cells.iloc[0].tolist(), cells.iloc[1:]

    corner_is_empty = header is not None and (len(header) < width or not header[0])
    named = cells[0].map(_is_value).mean() <= 0.5 or _numbers_are_names(
        grid, cells[0], cells.iloc[:, 1:], "first column", corner_is_empty
    )
    row_names = _row_names(grid, cells[0]) if named else _counted(len(cells))
    cells = cells.iloc[:, int(named) :]
    count = cells.shape[1]
    cells.columns = pd.Index(
        header[-count:] if header and len(header) >= count else _counted(count)
    )

    if "" in cells.columns and any(cells.columns):
        raise grid.error(
            f"column {list(cells.columns).index('') + 1 + named} has no name, though others have; "
            "name it if it holds values, and put it first, as whole numbers or text, if it holds "
            "row names"
        )

    values = to_numbers(grid, cells)
    if not allow_missing:
        flat = flatten(cells)
        refuse_first(grid, flat, flat.map(is_missing), "is a missing value; this model takes none")
    warn_of_missing(grid, values.isna())
    matrix = values.set_axis(row_names)
    matrix.attrs["source"] = str(path)
    return matrix


def check_aligned(first: pd.DataFrame, *others: pd.DataFrame) -> pd.Index:
    """Check that matrices from `read_matrix` have the same rows, and return the rows' names.

    A matrix without row names lines up with any other of its length.

    Raises
    ------
    DataError
        If their lengths differ, or their row names differ in spelling or order.
    """
    reference = first
    for matrix in others:
        this, that = (each.attrs.get("source", "a matrix") for each in (matrix, reference))
        if len(matrix) != len(reference):
            raise DataError(f"{this}: has {len(matrix)} rows, but {that} has {len(reference)}")
        unnamed = _counted(len(matrix))
        if reference.index.equals(unnamed):
            reference = matrix
        elif not matrix.index.equals(unnamed) and not matrix.index.equals(reference.index):
            at = int((matrix.index != reference.index).argmax())
            raise DataError(
                f"{this}, row names: number {at + 1} is {matrix.index[at]!r}, but in {that} it is "
                f"{reference.index[at]!r}; both need the same rows in the same order"
            )
    return reference.index


def _counted(length: int) -> pd.Index:
    return pd.Index([str(i + 1) for i in range(length)])


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_missing(cell)


def _share_of_values(row: list[str]) -> float:
    """How much of a row is numbers or NA, leaving aside the first cell, which may be a name."""
    cells = [cell for cell in row[1:] if cell]
    return sum(map(_is_value, cells)) / max(len(cells), 1)


def _choose(grids: list[Grid]) -> Grid:
    def score(grid: Grid) -> float:
        return median_high(map(_share_of_values, islice(grid.rows.values(), HEADER_SEARCH_ROWS)))

    def has_values(grid: Grid) -> bool:
        return any(map(_share_of_values, grid.rows.values()))

    candidates = list(filter(has_values, grids))
    if not candidates:
        raise grids[0].error("found no matrix: rows of two or more cells, holding numbers")
    if len(candidates) > 1 and candidates[0].separator is None:
        raise grids[0].error(f"{len(candidates)} sheets have numbers; save the one you mean alone")
    return max(candidates, key=score)


def _width(grid: Grid) -> int:
    """The usual length of a row of values, less any columns at the end that are wholly empty."""
    usual = median_high(len(row) for row in grid.rows.values() if _share_of_values(row))
    return min(usual, max(map(filled_width, grid.rows.values())))


def _find_header(grid: Grid, width: int) -> tuple[list[str] | None, int]:
    """The header, if the layout shows one, and the number of the first row below it."""
    headers: list[list[str]] = []
    rows_are_named = not _is_value(grid.rows[max(grid.rows)][0])
    for number, row in grid.rows.items():
        share, length = _share_of_values(row), filled_width(row)
        skips_corner = (len(row) == width - 1 and rows_are_named) or (
            length == width and not row[0]
        )
        if skips_corner and not headers and _distinct_whole_numbers(pd.Series(row[1:length])):
            headers.append(row[:length])
        elif share > 0.5 or is_number(row[0]) or (share and len(row) == width):
            break
        elif length in {width - 1, width} and (length > 1 or len(row) == 1):
            if headers and len(headers[-1]) == width == length and grid.separator != " ":
                raise grid.error("a second row of text; a matrix has one header row", number)
            headers.append(row[:length])
    return (headers[-1] if headers else None), number


def _distinct_whole_numbers(cells: pd.Series) -> bool:
    return cells.is_unique and all(re.fullmatch(WHOLE, cell) for cell in cells)


def _numbers_are_names(
    grid: Grid, edge: pd.Series, rest: pd.DataFrame, where: str, expected: bool = False
) -> bool:
    """Whether the first row or column holds names that are numbers: R counts its rows."""
    if not _distinct_whole_numbers(edge) or rest.empty:
        return False
    if expected:
        return True
    steps = edge.map(int).diff().dropna()
    counts_up = int(edge.iloc[0]) <= 1 and bool((steps == 1).all())
    among_decimals = flatten(rest).str.contains("[.,]").mean() > 0.5
    if counts_up and among_decimals:
        return True
    if among_decimals or (counts_up and len(edge) >= 5):
        raise grid.error(
            f"the {where} ({', '.join(edge[:3])}, ...) may be names or values; start each name "
            "with a letter, or write one value with a decimal mark"
        )
    return False


def _row_names(grid: Grid, names: pd.Series) -> pd.Index:
    cells = flatten(names.to_frame("row names"))
    refuse_first(grid, cells, cells == "", "is a missing row name")
    refuse_first(grid, cells, cells.duplicated(), "names an earlier row too")
    return pd.Index(names.tolist())
