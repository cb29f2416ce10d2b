"""Text cells as dates, with one order of day and month for a whole column."""

from itertools import product

import pandas as pd

from .grid import Grid
from .numbers import flatten, is_missing, refuse_first

ISO = r"[0-9]{4}-[0-9]{2}-[0-9]{2}.*|[0-9]{8}"
NUMERIC = r"[0-9]{1,4}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{2,4}(?:[ T].*)?"
MONTH_NAMED = r"(?:[0-9]{1,2}[-. ]*[A-Za-z]{3,9}|[A-Za-z]{3,9}\.? [0-9]{1,2})[-,. ]+[0-9]{2,4}"
SHORT_YEAR = r"[0-9]{1,2}[-/. ]+(?:[0-9]{1,2}|[A-Za-z]+)[-/. ]+[0-9]{2}(?: .*)?"

# These are matched after punctuation between the day, the month and the year has become spaces.
PLAIN = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d%b%Y")
DAY_FIRST, MONTH_FIRST = "%d %m %Y", "%m %d %Y"
TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def to_dates(grid: Grid, text: pd.Series, date_format: str | None) -> pd.Series:
    """Dates without a time zone. A time that names its zone is given in UTC."""
    cells = flatten(text.to_frame())
    refuse_first(grid, cells, cells.map(is_missing), "is a missing date")
    # A workbook's dates reach us in ISO form, whatever its owner sees.
    dates = _parse(cells.where(cells.str.fullmatch(ISO)), "ISO8601")
    if date_format:
        dates = _parse(cells, date_format).fillna(dates)
        refuse_first(grid, cells, dates.isna(), f"is not a date of the form {date_format}")
    else:
        dates = dates.fillna(_recognise(grid, cells[dates.isna()]))
    return dates.set_axis(text.index)


def refuse_dates(grid: Grid, table: pd.DataFrame) -> None:
    """Say so if a column that should hold numbers holds dates."""
    cells = flatten(table)
    is_date = cells.str.fullmatch(f"{NUMERIC}|{MONTH_NAMED}")
    refuse_first(grid, cells, is_date, 'is a date, not a number; dates need the kind "date"')


def _recognise(grid: Grid, cells: pd.Series) -> pd.Series:
    cause = 'has a year of two digits; write four, or pass a date_format such as "%d/%m/%y"'
    refuse_first(grid, cells, cells.str.fullmatch(SHORT_YEAR), cause)
    cause = "is a number, perhaps a spreadsheet's count of days; format its cells as dates"
    refuse_first(grid, cells, cells.str.fullmatch(r"[0-9]{5}(?:[.,][0-9]+)?"), cause)

    spaced = cells.str.replace(r"[-/.,\s]+", " ", regex=True)
    plain = _parse_any(spaced, *PLAIN)
    by_day = plain.fillna(_parse_any(spaced, DAY_FIRST))
    # Nobody who writes 01.02.2024 means January.
    by_month = plain.fillna(_parse_any(spaced.mask(cells.str.match(r"[0-9]+\.")), MONTH_FIRST))
    cause = "is not a date such as 2024-01-31; correct it, or pass its date_format"
    refuse_first(grid, cells, by_day.isna() & by_month.isna(), cause)

    if by_day.hasnans and by_month.hasnans:
        cause = (
            f"has its month first, and {cells[by_month.isna()].iloc[0]!r} its day; use one order"
        )
        refuse_first(grid, cells, by_day.isna(), cause)
    if not by_day.hasnans and not by_month.hasnans:
        cause = (
            "may have its day or its month first; write dates as 2024-01-31, or pass a "
            'date_format such as "%d/%m/%Y" or "%m/%d/%Y"'
        )
        refuse_first(grid, cells, by_day != by_month, cause)
    return by_month if by_day.hasnans else by_day


def _parse_any(cells: pd.Series, *formats: str) -> pd.Series:
    dates = pd.Series(pd.NaT, cells.index, "datetime64[us]")
    for time, day in product(TIMES, formats):
        if dates.hasnans:
            dates = dates.fillna(_parse(cells[dates.isna()], day + time))
    return dates


def _parse(cells: pd.Series, form: str) -> pd.Series:
    cells = cells.mask(cells.isin(["now", "today"]))  # which pandas would read from the clock
    dates = pd.to_datetime(cells, format=form, errors="coerce", utc=True)
    return dates.dt.tz_localize(None).dt.as_unit("us")
