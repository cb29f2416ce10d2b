"""A table with named columns, each of a declared kind."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

import pandas as pd

from .dates import refuse_dates, to_dates
from .grid import DITTO_MARKS, DITTO_REMEDY, HEADER_SEARCH_ROWS, Grid, filled_width, read_grids
from .numbers import (
    flatten,
    is_counted,
    is_number,
    refuse_first,
    refuse_split_thousands,
    to_numbers,
    warn_of_missing,
)
from .summaries import refuse_computed_row, refuse_first_summary, refuse_named_summaries


@dataclass(frozen=True)
class Domain:
    """The numbers that a column may hold."""

    description: str
    contains: Callable[[pd.Series], pd.Series]
    dtype: type = float


REAL = Domain("a number", lambda x: x.notna())
POSITIVE = Domain("above zero", lambda x: x > 0)
COUNT = Domain("a count (0, 1, 2, ...)", lambda x: (x >= 0) & (x % 1 == 0), int)
BINARY = Domain("0 or 1", lambda x: x.isin([0, 1]), int)

COMPLETE = {"number": REAL, "positive": POSITIVE, "count": COUNT, "binary": BINARY}
OUTCOMES = {
    "outcome": REAL,
    "positive outcome": POSITIVE,
    "count outcome": COUNT,
    "binary outcome": BINARY,
}
DOMAINS = COMPLETE | OUTCOMES


def read_table(
    path: str | Path,
    columns: Mapping[str, str],
    *,
    decimal: str | None = None,
    date_format: str | None = None,
    row_names: bool | None = None,
    footer: int | None = None,
) -> pd.DataFrame:
    """Read the named columns of a CSV, TSV, whitespace-separated or .xlsx file.

    Parameters
    ----------
    path
        The file. Its separator, decimal mark and header row are found from its content.
    columns
        The kind of each column wanted; other columns are ignored. ``"number"``, ``"positive"``,
        ``"count"`` and ``"binary"`` must be complete. ``"outcome"``, ``"positive outcome"``,
        ``"count outcome"`` and ``"binary outcome"`` may have missing values, which stay as NaN
        for PyMC to impute. ``"label"`` is text, returned as a categorical in order of first
        appearance: ``.cat.categories`` are the coords and ``.cat.codes`` the indices.
        ``"date"`` is a date, with or without a time.
    decimal
        ``"."`` or ``","``. The other mark may then group thousands.
    date_format
        How the dates are written, in the codes of ``strptime``, such as ``"%d/%m/%Y"``.
    row_names
        Whether each row starts with a name that the header skips, as from R's ``write.table``.
    footer
        How many rows at the end are not data, such as totals and notes. Blank rows do not count.
        With 0, rows that look like totals are kept, at either end.

    Raises
    ------
    DataError
        If the file is ambiguous, or a value is impossible for its kind.

    Warns
    -----
    DataWarning
        If outcomes are missing, or labels differ only in case or spacing.
    """
    kinds = [*DOMAINS, "label", "date"]
    if not columns or any(kind not in kinds for kind in columns.values()):
        raise ValueError(f"columns must map each name to one of {kinds}, not {columns}")
    grid, header_row = _find_header(read_grids(Path(path), decimal, footer), columns, row_names)
    body, positions = _body(grid, header_row, columns, row_names)
    if footer is None:
        refuse_named_summaries(grid, body)
    cells = body[positions].set_axis(list(columns), axis=1)
    numeric = cells[[name for name in columns if columns[name] in DOMAINS]]
    refuse_dates(grid, numeric)
    counts = [name for name in numeric if DOMAINS[columns[name]] is COUNT]
    numbers = to_numbers(grid, numeric, decimal, counts)
    if footer is None:
        refuse_computed_row(grid, body, numbers)
    if footer != 0:
        refuse_first_summary(grid, body, numbers)

    def column(name: str) -> pd.Series:
        match columns[name]:
            case "label":
                return _labels(grid, cells[name])
            case "date":
                return to_dates(grid, cells[name], date_format)
            case kind:
                return _checked(grid, cells[name], numbers[name], kind)

    return pd.DataFrame({name: column(name) for name in columns}).reset_index(drop=True)


def _loosely(name: str) -> str:
    """A name without what people vary freely: Body weight, body_weight and R's Body.weight."""
    name = unicodedata.normalize("NFC", name).strip().casefold()
    # Marks do matter between digits, as in dose 1.5, and as a last minus, as in CD4-.
    name = re.sub(r"(?<=\d)[\s._#-]+(?=\d)|-$", "\0", name)
    return re.sub(r"[\s._#-]+", "", name)


def _find_header(
    grids: list[Grid], names: Collection[str], row_names: bool | None
) -> tuple[Grid, int]:
    """The grid and the row that name most of the wanted columns."""
    wanted = {_loosely(name) for name in names}

    def rank(candidate: tuple[Grid, int, int]) -> tuple[int, bool, bool, bool]:
        grid, number, next_number = candidate
        row, below = grid.rows[number], grid.rows[next_number]
        # A title may mention the columns too, but the row below does not line up with it.
        lines_up = len(below) - len(row) in ({1} if row_names else {0, 1})
        return len(wanted & set(map(_loosely, row))), not grid.fault, lines_up, len(row) > 1

    candidates = [
        (grid, *pair)
        for grid in grids
        for pair in pairwise([*islice(grid.rows, HEADER_SEARCH_ROWS), max(grid.rows)])
    ]
    grid, number, _ = max(candidates, key=rank)
    sheets = {id(c[0]) for c in candidates if c[0].separator is None and rank(c)[0] == len(wanted)}
    if len(sheets) > 1:
        raise grid.error(f"{len(sheets)} sheets have these columns; save the one you mean alone")
    return grid, number


def _body(
    grid: Grid, header_row: int, names: Collection[str], row_names: bool | None
) -> tuple[pd.DataFrame, list[int]]:
    """All the cells below the header, and the position of each name's column among them."""
    header = grid.rows[header_row]
    header = header[: filled_width(header)]
    positions = [_position(grid, header, name, names) for name in names]
    below = [row for number, row in grid.rows.items() if number > header_row]
    named = _has_unnamed_row_names(grid, below, len(header)) if row_names is None else row_names
    cells = grid.body(header_row + 1, len(header) + named)
    if named and row_names is None:
        refuse_split_thousands(grid, cells, 1, "pass row_names=True if each row starts with a name")
    if cells.shape[1] == 1:
        _refuse_gaps(grid, [header_row, *cells.index], *names)
    return cells, [position + named for position in positions]


def _position(grid: Grid, header: list[str], name: str, names: Collection[str]) -> int:
    exact = [i for i, cell in enumerate(header) if cell == name]
    loose = [
        i for i, cell in enumerate(header) if _loosely(cell) == _loosely(name) and cell not in names
    ]
    matches = exact or loose
    if len(matches) > 1:
        raise grid.error("the header has it more than once", column=name)
    if not matches:
        found = ", ".join(repr(cell[:40]) for cell in header[:12])
        cause = f"not found; the file needs a header with {', '.join(names)}, and has {found}"
        raise grid.error(cause, column=name)
    return matches[0]


def _has_unnamed_row_names(grid: Grid, rows: list[list[str]], header_width: int) -> bool:
    """Whether each row starts with a name that the header skips, as R's write.table has it."""
    if not rows or max(map(filled_width, rows)) != header_width + 1:
        return False
    names = [row[0] for row in rows]
    if min(map(len, rows)) <= header_width or len(set(names)) < len(names):
        return False
    # Decimal commas among commas, or an unnamed last column, also give each row a cell too many.
    if grid.separator in {",", None}:
        return grid.quoted
    return grid.quoted or is_counted(pd.Series(names)) or not any(map(is_number, names))


def _refuse_gaps(grid: Grid, rows: list[int], name: str) -> None:
    """In a file of one column, a blank row is also how a spreadsheet saves an empty cell."""
    for above, below in pairwise(rows):
        if below > above + 1:
            cause = "a blank row may be a missing value; write NA there, or delete the row"
            raise grid.error(cause, above + 1, name)


def _checked(grid: Grid, text: pd.Series, values: pd.Series, kind: str) -> pd.Series:
    domain = DOMAINS[kind]
    cells = flatten(text.to_frame())
    flat = values.set_axis(cells.index)
    refuse_first(grid, cells, flat.notna() & ~domain.contains(flat), f"is not {domain.description}")
    if domain is COUNT:  # From 2**53 on, a float cannot tell a whole number from the next.
        cause = 'is too large to read exactly; use the kind "label" for ids, or else "number"'
        refuse_first(grid, cells, flat >= 2**53, cause)
    if kind in COMPLETE:
        refuse_first(grid, cells, flat.isna(), "is a missing value, which only an outcome may have")
    warn_of_missing(grid, values.isna().to_frame())
    return values if values.hasnans else values.astype(domain.dtype)


def _labels(grid: Grid, text: pd.Series) -> pd.Series:
    cells = flatten(text.to_frame())
    refuse_first(grid, cells, cells.isin(["", "NA", "#N/A"]), "is a missing label")
    refuse_first(grid, cells, cells.isin(DITTO_MARKS), f"is a ditto mark; {DITTO_REMEDY}")
    labels = text.drop_duplicates()
    alike = labels[labels.str.casefold().str.replace(" ", "").duplicated(keep=False)]
    if not alike.empty:
        grid.warn(f"{alike.tolist()[:10]} differ in case or spacing, and stay apart", text.name)
    return text.astype(pd.CategoricalDtype(labels.tolist()))
