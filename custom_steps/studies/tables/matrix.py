"""A block of numbers with optional row and column names, such as a row per gene."""

import re
from itertools import islice
from pathlib import Path
from statistics import median_high

import pandas as pd

from .errors import DataError
from .grid import DITTO_MARKS, DITTO_REMEDY, HEADER_SEARCH_ROWS, Grid, filled_width, read_grids
from .names import Edge, are_names, refuse_quantities
from .numbers import (
    flatten,
    is_missing,
    is_number,
    refuse_first,
    refuse_split_thousands,
    to_numbers,
    warn_of_missing,
)
from .summaries import (
    refuse_computed_column,
    refuse_computed_row,
    refuse_first_summary,
    refuse_named_summaries,
    refuse_summary_column,
)

# Such cells are values that are badly written, and not notes.
VALUE_LIKE = re.compile(r"\W*\d.*|#.*|true|false|yes|no|-?inf", re.IGNORECASE)


def read_matrix(
    path: str | Path,
    allow_missing: bool = True,
    *,
    header: bool | None = None,
    row_names: bool | None = None,
    decimal: str | None = None,
    footer: int | None = None,
) -> pd.DataFrame:
    """Read a matrix of numbers, with or without a header and row names.

    Parameters
    ----------
    path
        A CSV, TSV, whitespace-separated or .xlsx file, such as R's ``write.table`` writes.
    allow_missing
        Whether the values are outcomes, so that missing ones stay as NaN for PyMC to impute.
    header, row_names
        Whether the first row names the columns, and whether the first column names the rows.
    decimal, footer
        As for `read_table`.

    Returns
    -------
    DataFrame
        Floats. Rows and columns are labelled with text: the file's names, or else "1", "2", ...

    Raises
    ------
    DataError
        If the file is ambiguous or a value is not a number.

    Warns
    -----
    DataWarning
        If values are missing, or columns of text are left out.
    """
    grid = _choose(read_grids(Path(path), decimal, footer))
    width = _width(grid)
    heading, first_row = _find_header(grid, width, header)
    body = grid.body(first_row, width)
    if footer is None:
        refuse_named_summaries(grid, body)
    if row_names is None:
        _refuse_split_thousands(grid, body, header)
    notes = [column for column in body.columns[1:] if _is_text(body[column])]
    if heading is None and header is None:
        header = _first_row_is_names(grid, body.drop(columns=notes))
    if heading is None and header:
        heading, body = grid.rows[first_row][:width], grid.body(first_row + 1, width)

    cells, names = body.drop(columns=notes), None
    if _first_column_is_names(grid, cells, heading, width) if row_names is None else row_names:
        cells, names = cells.iloc[:, 1:], body[0]
    elif heading and len(heading) < width and not header:
        heading = None  # It was a title.
    elif row_names is None and notes and body[notes[0]].is_unique and all(body[notes[0]]):
        names = body[notes.pop(0)]
    headings = _padded(heading, width)
    cells.columns = _column_names(grid, cells.columns, headings)
    if notes:
        left_out = ", ".join(repr(headings[at]) if heading else str(at + 1) for at in notes)
        grid.warn(f"columns of text are left out: {left_out}")

    values = to_numbers(grid, cells, decimal)
    refuse_summary_column(grid, values)
    if footer is None:
        refuse_computed_row(grid, body, values)
    if footer != 0:
        refuse_first_summary(grid, body, values)
        if heading:
            refuse_computed_column(grid, values)
    if not allow_missing:
        flat = flatten(cells)
        refuse_first(grid, flat, flat.map(is_missing), "is a missing value; this model takes none")
    warn_of_missing(grid, values.isna())
    matrix = values.set_axis(_counted(len(body)) if names is None else _row_names(grid, names))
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
    def score(grid: Grid) -> tuple[float, bool, bool]:
        rows = list(islice(grid.rows.values(), HEADER_SEARCH_ROWS))
        # 1,5 200 is more likely 1.5 and 200 than 1 and 5200.
        has_spaces = any(" " in cell for cell in rows[-1][1:])
        return median_high(map(_share_of_values, rows)), not grid.doubt, not has_spaces

    def has_values(grid: Grid) -> bool:
        return any(map(_share_of_values, grid.rows.values()))

    candidates = list(filter(has_values, grids))
    if not candidates:
        raise grids[0].error(
            "found no matrix: rows of two or more cells, holding numbers; see also read_table"
        )
    if len(candidates) > 1 and candidates[0].separator is None:
        raise grids[0].error(f"{len(candidates)} sheets have numbers; save the one you mean alone")
    return max(candidates, key=score)


def _width(grid: Grid) -> int:
    """The usual length of a row of values, less any columns at the end that are wholly empty."""
    usual = median_high(len(row) for row in grid.rows.values() if _share_of_values(row))
    return min(usual, max(map(filled_width, grid.rows.values())))


def _find_header(grid: Grid, width: int, header: bool | None) -> tuple[list[str] | None, int]:
    """The header, if the layout shows one, and the number of the first row below it."""
    headers: list[list[str]] = []
    rows_are_named = not _is_value(grid.rows[max(grid.rows)][0]) or (
        grid.quoted and grid.separator == " "
    )
    for number, row in grid.rows.items():
        share, length = _share_of_values(row), filled_width(row)
        skips_corner = len(row) == width - 1 or (length == width and not row[0])
        may_be_names = rows_are_named and _is_value(row[0]) and len(set(row)) == len(row)
        expected = may_be_names if header is None else header
        if skips_corner and expected and share and not headers:
            headers.append(row[:width])
        elif share > 0.5 or is_number(row[0]) or (share and len(row) == width):
            break
        elif length in {width - 1, width} and (length > 1 or len(row) == 1) and header is not False:
            if headers and len(headers[-1]) == width == length and grid.separator != " ":
                cause = "a second row of text, such as units; a matrix has one header row"
                raise grid.error(cause, number)
            headers.append(row[:length])
    return (headers[-1] if headers else None), number


def _refuse_split_thousands(grid: Grid, body: pd.DataFrame, header: bool | None) -> None:
    above = grid.rows.get(body.index[0] - 1) if header is not False else None
    surplus = body.shape[1] - len(above) if above else 0
    refuse_split_thousands(grid, body, surplus, "if they are two, pass row_names=True or False")


def _is_text(cells: pd.Series) -> bool:
    """Whether a column holds notes or names, and nothing that was meant as a number."""
    if any(map(is_number, cells)):
        return False
    filled = [cell for cell in cells if not is_missing(cell)]
    return sum(bool(VALUE_LIKE.fullmatch(cell)) for cell in filled) < len(filled) / 2


def _first_row_is_names(grid: Grid, body: pd.DataFrame) -> bool:
    corner, *others = body[0]
    if corner and _is_value(corner):
        return are_names(grid, Edge("header", body.iloc[0], body.iloc[1:]))
    return are_names(grid, Edge("header", body.iloc[0, 1:], body.iloc[1:, 1:], corner, others))


def _first_column_is_names(
    grid: Grid, body: pd.DataFrame, header: list[str] | None, width: int
) -> bool:
    corner, *others = (_padded(header, width)[at] for at in body.columns)
    edge = Edge("row_names", body[0], body.iloc[:, 1:].T, corner if header else None, others)
    if body[0].map(_is_value).mean() <= 0.5:
        refuse_quantities(grid, edge)
        return True
    return are_names(grid, edge)


def _padded(header: list[str] | None, width: int) -> list[str]:
    """A heading for each column. R gives none to the first."""
    return ([""] * width + (header or []))[-width:]


def _column_names(grid: Grid, positions: pd.Index, headings: list[str]) -> pd.Index:
    if positions.empty:
        raise grid.error("found no column of numbers")
    names = [headings[at] for at in positions]
    if not any(names):
        return _counted(len(positions))
    if "" in names:
        raise grid.error(
            f"column {positions[names.index('')] + 1} has no name, though others have; name it if "
            "it holds values, or put it first and pass row_names=True"
        )
    return pd.Index(names)


def _row_names(grid: Grid, names: pd.Series) -> pd.Index:
    cells = flatten(names.to_frame("row names"))
    refuse_first(grid, cells, cells == "", "is a missing row name")
    refuse_first(grid, cells, cells.isin(DITTO_MARKS), f"is a ditto mark; {DITTO_REMEDY}")
    refuse_first(
        grid,
        cells,
        cells.duplicated(),
        "names an earlier row too; rename it, or pass row_names=False if these are values",
    )
    return pd.Index(names.tolist())
