"""A file as rows of text cells, before anything is known of their meaning."""

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from custom_steps import read_text

from .errors import DataError, DataWarning

# Where two separators fit equally well the earlier wins: the later ones also occur inside cells.
SEPARATORS = ("\t", ";", "|", ",", " ")
HEADER_SEARCH_ROWS = 100
DITTO_MARKS = ('"', "''", '-"-', "„", "“", "”", "〃")
DITTO_REMEDY = "write out what it stands for"
# A line whose only comma may be the decimal mark of its last number.
DECIMAL_COMMA = re.compile(r"([^,]*\s)?[^\w,]?(\d+|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?")

type Rows = dict[int, list[str]]


@dataclass(frozen=True)
class Grid:
    """One way to see a file: a sheet of a workbook, or text split at one separator."""

    path: Path
    rows: Rows  # by row number, as an editor or a spreadsheet shows it; blank rows are left out
    separator: str | None = None
    fault: str | None = None  # why the split stopped before the end of the file
    quoted_rows: frozenset[int] = frozenset()
    doubt: str | None = None  # why the separator may be a decimal mark instead

    @property
    def quoted(self) -> bool:
        """Whether the last row starts with a quote, as R's row names do."""
        return max(self.rows) in self.quoted_rows

    def error(self, cause: str, row: int | None = None, column: Hashable = None) -> DataError:
        return DataError(f"{self._place(row, column)}: {cause}")

    def warn(self, message: str, column: Hashable = None) -> None:
        warnings.warn(
            f"{self._place(None, column)}: {message}",
            DataWarning,
            skip_file_prefixes=(str(Path(__file__).parent),),
        )

    def _place(self, row: int | None, column: Hashable) -> str:
        place = str(self.path)
        place += "" if column is None else f", column {column!r}"
        return place + ("" if row is None else f", row {row}")

    def body(self, first_row: int, width: int) -> pd.DataFrame:
        """The cells from `first_row` on, indexed by row number; each row must have `width`."""
        if cause := self.fault or self.doubt:
            raise self.error(cause)
        rows = {number: row for number, row in self.rows.items() if number >= first_row}
        if not rows:
            raise self.error("there are no rows of data below the header")
        for number, row in rows.items():
            if len(row) < width or any(row[width:]):
                raise self.error(
                    f"expected {width} cells but found {len(row)}; {self._remedy(number, width)}",
                    number,
                )
        return pd.DataFrame([row[:width] for row in rows.values()], index=list(rows), dtype=str)

    def _remedy(self, number: int, width: int) -> str:
        rest = [row for other, row in self.rows.items() if other >= number]
        if all(len(row) < width for row in rest):
            return (
                "write NA for a missing value, or if the data end above it, delete it "
                f"or pass footer={len(rest)}"
            )
        thousands = "remove spaces between thousands, " if self.separator == " " else ""
        return (
            f"write NA for a missing value, {thousands}quote text that holds the separator, "
            "and remove notes"
        )


def filled_width(row: list[str]) -> int:
    """The length of a row without its trailing empty cells."""
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)


def read_grids(path: Path, decimal: str | None, footer: int | None) -> list[Grid]:
    """Every way to see the file that has content; the caller knows which makes sense."""
    if footer is not None and footer < 0:
        raise ValueError(f"footer must be a number of rows, not {footer}")
    try:
        if path.suffix.lower() in {".xlsx", ".xlsm"}:
            grids = list(_sheets(path))
        else:
            text = read_text(path)
            grids = [_split(path, text, separator, decimal) for separator in SEPARATORS]
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror or error}") from error
    except UnicodeError as error:
        raise DataError(f"{path}: {error}, or as .xlsx") from error
    if not any(grid.rows for grid in grids):
        raise DataError(f"{path}: {grids[0].fault or 'the file is empty'}")
    if footer:
        grids = [replace(grid, rows=dict(list(grid.rows.items())[:-footer])) for grid in grids]
        if not any(grid.rows for grid in grids):
            raise DataError(f"{path}: footer={footer} leaves no rows")
    return [grid for grid in grids if grid.rows]


def _sheets(path: Path) -> Iterator[Grid]:
    try:
        sheets = pd.read_excel(
            path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="openpyxl"
        )
    except (BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise DataError(f"{path}: is not a readable .xlsx workbook") from error
    for sheet in sheets.values():
        # Only a formula's error, such as #DIV/0!, arrives as NaN.
        rows = enumerate(sheet.fillna("#ERROR").to_numpy().tolist(), start=1)
        yield Grid(path, _without_blanks(dict(rows)))


def _split(path: Path, text: str, separator: str, decimal: str | None) -> Grid:
    lines = list(io.StringIO(text))
    # A no-break space is no separator: it joins the thousands of a number.
    source = [re.sub(r"[ \t]+", " ", line.strip()) for line in lines] if separator == " " else lines
    # pandas.read_csv pads a short row, which would turn a lost cell into a missing outcome.
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    rows: Rows = {}
    fault = None
    number = 1
    try:
        for row in reader:
            if _joined_by_dittos(source[number - 1 : reader.line_num], separator):
                fault = f'row {number} has a ditto mark ("); {DITTO_REMEDY}'
                break
            rows[number] = row
            number = reader.line_num + 1
    except csv.Error as error:
        fault = f"row {number} has a stray or unclosed quote ({error})"
    quoted = frozenset(number for number in rows if lines[number - 1].startswith('"'))
    doubt = _doubt_about_commas(lines, decimal) if separator == "," else None
    return Grid(path, _without_blanks(rows), separator, fault, quoted, doubt)


def _joined_by_dittos(lines: list[str], separator: str) -> bool:
    """Whether two lone quotes have made one row of several lines."""
    return len(lines) > 1 and all(
        '"' in map(str.strip, line.split(separator)) for line in (lines[0], lines[-1])
    )


def _doubt_about_commas(lines: list[str], decimal: str | None) -> str | None:
    """Why a split at commas may cut numbers in two, as in one column that Excel saved."""
    one_column = "to read one column, give read_table its whole heading"
    if decimal == ",":
        parts = "".join(lines).split('"')
        bare, quoted = (re.search(r"\d+,\d+", '"'.join(parts[start::2])) for start in (0, 1))
        if bare and not quoted:
            return f'with decimal=",", {bare[0]!r} is one number and not two cells; {one_column}'
    elif decimal is None:
        filled = [line.strip() for line in lines if line.strip()]
        # A comma before a space, as in "Weight, kg", is punctuation if the numbers' have none.
        split = [line for line in filled if re.search(",(?! )", line)]
        if split and all(map(DECIMAL_COMMA.fullmatch, split)):
            has_heading = filled[0] != split[0] and not re.match(r"\W?\d+, ", filled[0])
            if has_heading or any(re.search(r",0\d", line) for line in split):
                return (
                    f"{split[0][:40]!r} may have a decimal comma or two cells; {one_column}; "
                    'for two, pass decimal="." or write a header such as a,b with no space'
                )
    return None


def _without_blanks(rows: Rows) -> Rows:
    """The rows without padding, blank rows, or empty columns to the left of everything."""
    stripped = {
        number: [unicodedata.normalize("NFC", cell.strip()) for cell in row]
        for number, row in rows.items()
    }
    filled = {number: row for number, row in stripped.items() if any(row)}
    margin = min((list(map(bool, row)).index(True) for row in filled.values()), default=0)
    return {number: row[margin:] for number, row in filled.items()}
