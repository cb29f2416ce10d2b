"""Totals and means that people add to a sheet, and that would be counted as data."""

import re
from itertools import dropwhile, takewhile

import numpy as np
import pandas as pd

from .grid import Grid


def _titles(words: str) -> re.Pattern[str]:
    return re.compile(rf"(grand |overall )?({words})\.?( ?\(.*\))?:?", re.IGNORECASE)


SUMMARY = _titles(
    r"(sub)?totals?|sum|mean|average|avg|median|variance|std|(st|std|standard)\.? ?(dev|err)\w*"
    "|summe|gesamt|mittelwert|somme|moyenne|totale|totaal|suma|promedio"
)
# One of these alone may well be data: SD is a state, SE a region, and MAX a gene.
ABBREVIATION = _titles(
    r"s\.?d|s\.?e|s\.?e\.?m|cv ?%?|var|n|count|min(imum)?|max(imum)?|range|iqr|q[13]"
    "|[0-9]+ ?%( ci)?"
)
MOST_EXTRA_ROWS = 20
CENTRES = ["sum", "mean", "median"]
SPREADS = ["std", "sem", "var", "count", "min", "max"]
ROUNDING = 0.05  # A sheet saves its summaries as it shows them, perhaps to two digits.


def refuse_named_summaries(grid: Grid, body: pd.DataFrame) -> None:
    """Refuse last rows with titles such as Mean and SD, in any column."""
    for column in body:
        titles = _last_titles(body, column)
        if any(SUMMARY.fullmatch(title) and (body[column] == title).sum() == 1 for title in titles):
            _refuse(
                grid, body, len(titles), f"{titles[0]!r} looks like a summary of the rows above"
            )


def refuse_computed_row(grid: Grid, body: pd.DataFrame, values: pd.DataFrame) -> None:
    """Refuse a row near the end whose title leaves doubt, if it follows from the rows above."""

    def is_computed(position: int, statistics: list[str], tolerance: float, columns: int) -> bool:
        given = values.iloc[position].notna().to_numpy()
        own, above = values.iloc[position, given], values.iloc[:position, given]
        # With fewer terms or columns, a match could easily be chance.
        if (above.fillna(0).ne(0).sum() >= 3).sum() < columns:
            return False
        return bool(np.isclose(above.agg(statistics), own, tolerance, 0).all(axis=1).any())

    for count in range(min(len(body), MOST_EXTRA_ROWS), 0, -1):
        for column, title in body.iloc[-count].items():
            if not _is_title(title) or (body[column] == title).sum() > 1:
                continue
            # A title such as N or 10% among the data means nothing.
            is_telling = SUMMARY.fullmatch(title) or count == len(_last_titles(body, column))
            statistics = CENTRES + SPREADS if SUMMARY.fullmatch(title) else SPREADS
            if is_telling and is_computed(-count, statistics, ROUNDING, 1):
                _refuse(grid, body, count, f"{title!r} looks like a summary of the rows above")

    lacks_a_cell = (body.iloc[-1].eq("") & body.iloc[:-1].ne("").all()).any()
    if is_computed(-1, ["sum"], 1e-5, 1 if lacks_a_cell else 2):
        _refuse(grid, body, 1, "its numbers are the totals of the rows above")


def refuse_summary_column(grid: Grid, values: pd.DataFrame) -> None:
    """Refuse a column such as Total or Mean that is computed from those before it."""
    for position, name in enumerate(values.columns[2:], start=2):
        if SUMMARY.fullmatch(name):
            before, own = values.iloc[:, :position], values.iloc[:, position]
            summaries = before.sum(axis=1), before.mean(axis=1), before.median(axis=1)
            if any(
                (own - summary).abs().sum() <= ROUNDING * own.abs().sum() for summary in summaries
            ):
                cause = "it looks like a summary of the columns before it; delete or rename it"
                raise grid.error(cause, column=name)


def _is_title(cell: str) -> bool:
    return bool(SUMMARY.fullmatch(cell) or ABBREVIATION.fullmatch(cell))


def _last_titles(body: pd.DataFrame, column: int) -> list[str]:
    """A column's cells from the first of the titles that end it, with any notes among them."""

    def is_extra(row: np.ndarray) -> bool:
        return _is_title(row[column]) or np.count_nonzero(row) == 1 < len(row)

    extras = [
        row[column] for row in takewhile(is_extra, body.tail(MOST_EXTRA_ROWS).to_numpy()[::-1])
    ]
    return list(dropwhile(lambda cell: not _is_title(cell), reversed(extras)))


def _refuse(grid: Grid, body: pd.DataFrame, count: int, cause: str) -> None:
    remedy = f"delete from here on, or pass footer={count} to skip that or footer=0 to keep it"
    raise grid.error(f"{cause}; {remedy}", body.index[-count])
