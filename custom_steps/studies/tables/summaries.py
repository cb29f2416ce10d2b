"""Totals and means that people add to a sheet, and that would be counted as data."""

import re
from itertools import dropwhile, takewhile

import numpy as np
import pandas as pd

from .grid import Grid
from .numbers import is_number


def _titles(words: str) -> re.Pattern[str]:
    return re.compile(rf"(grand |overall )?({words})\.?( ?\(.*\))?:?", re.IGNORECASE)


SUMMARY = _titles(
    r"(sub)?totals?|sum|mean|average|avg|median|variance|std|(st|std|standard)\.? ?(dev|err)\w*"
    "|overall|summe|(ins)?gesamt(ergebnis|summe)?|mittelwert|durchschnitt"
    "|somme|moyenne|totale|totaal|suma|promedio"
)
# One of these alone may well be data: SD is a state, SE a region, and MAX a gene.
ABBREVIATION = _titles(
    r"s\.?d|s\.?e|s\.?e\.?m|cv ?%?|var|n|count|min(imum)?|max(imum)?|range|iqr|q[13]"
    "|[0-9]+ ?%( ci)?"
)
MARGIN = _titles("all|alle")  # as pandas names its totals, but ALL is a leukaemia too
MOST_EXTRA_ROWS = 20
UNLIKELY = 1e-3  # Data that match a sum or a mean less often than this are taken for one.
CENTRES = ["sum", "mean", "median"]
SPREADS = ["std", "sem", "var", "count", "min", "max"]
ROUNDING = 0.05  # A sheet saves its summaries as it shows them, perhaps to two digits.
DELETE_OR_KEEP = "delete it, or pass footer=0 to keep it"


def refuse_named_summaries(grid: Grid, body: pd.DataFrame) -> None:
    """Refuse last rows with titles such as Mean and SD, in any column."""
    for column in body:
        titles = _last_titles(body, column)
        if any(SUMMARY.fullmatch(title) and (body[column] == title).sum() == 1 for title in titles):
            _refuse(grid, body, len(titles), _looks_like(titles[0], "rows above"))


def refuse_computed_row(grid: Grid, body: pd.DataFrame, values: pd.DataFrame) -> None:
    """Refuse a row near the end whose title leaves doubt, if it follows from the rows above."""
    for count in range(min(len(body), MOST_EXTRA_ROWS), 0, -1):
        own, above = values.iloc[-count], values.iloc[:-count]
        for column, title in _labels(body, -count).items():
            # A title such as N or 10% among the data means nothing.
            is_telling = SUMMARY.fullmatch(title) or (
                _is_title(title) and count == len(_last_titles(body, column))
            )
            statistics = CENTRES + SPREADS if SUMMARY.fullmatch(title) else SPREADS
            if (is_telling and _is_computed(own, above, statistics)) or _is_margin(
                title, own, above, depth=count
            ):
                _refuse(grid, body, count, _looks_like(title, "rows above"))

    lacks_a_cell = (body.iloc[-1].eq("") & body.iloc[:-1].ne("").all()).any()
    if _is_computed(values.iloc[-1], values.iloc[:-1], ["sum"], 1e-5, 1 if lacks_a_cell else 2):
        _refuse(grid, body, 1, "its numbers are the totals of the rows above")


def refuse_first_summary(grid: Grid, body: pd.DataFrame, values: pd.DataFrame) -> None:
    """Refuse a first row that follows from the rows below."""
    own, below = values.iloc[0], values.iloc[1:]
    for title in _labels(body, 0).values():
        is_titled_so = SUMMARY.fullmatch(title) and _is_computed(own, below, CENTRES)
        if is_titled_so or _is_margin(title, own, below):
            cause = f"{_looks_like(title, 'rows below')}; {DELETE_OR_KEEP}"
            raise grid.error(cause, body.index[0])


def refuse_computed_column(grid: Grid, values: pd.DataFrame) -> None:
    """Refuse a first or last column that is the sum or the mean of the others."""
    lines = values.T
    for at, others in (-1, lines.iloc[:-1]), (0, lines.iloc[1:]):
        if _is_margin(name := lines.index[at], lines.iloc[at], others):
            cause = f"it looks like a summary of the other columns; {DELETE_OR_KEEP}"
            raise grid.error(cause, column=name)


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


def _labels(body: pd.DataFrame, position: int) -> dict[int, str]:
    """By column, the cells of text that set a row apart from all others."""
    return {
        column: cell
        for column, cell in body.iloc[position].items()
        if not is_number(cell) and (body[column] == cell).sum() == 1
    }


def _is_computed(
    own: pd.Series,
    others: pd.DataFrame,
    statistics: list[str],
    tolerance: float = ROUNDING,
    columns: int = 1,
) -> bool:
    """Whether a row is close to one of these statistics of the others."""
    given = own.notna().to_numpy()
    own, others = own[given], others.loc[:, given]
    # With fewer terms or columns, a match could easily be chance.
    if (others.fillna(0).ne(0).sum() >= 3).sum() < columns:
        return False
    return bool(np.isclose(others.agg(statistics), own, tolerance, 0).all(axis=1).any())


def _is_margin(title: str, own: pd.Series, others: pd.DataFrame, depth: int = 1) -> bool:
    """Whether each number is the sum or mean of the others to its last digit, and not by chance.

    A familiar title needs less evidence, and a row at some `depth` from the edge needs more.
    """
    chance = 1.0
    for value, terms in zip(own, others.to_numpy().T, strict=True):
        terms = terms[~np.isnan(terms)]
        if np.isnan(value) or len(terms) < 2:
            continue
        unit = _last_digit(np.append(terms, value))
        is_sum, is_mean = np.isclose([terms.sum(), terms.mean()], value, 1e-9, 0.501 * unit)
        if not (is_sum or is_mean):
            return False
        if value not in terms:  # A repeated value, as of a dose, is no coincidence.
            # Data often fall near their mean, but ever more seldom as far out as their sum.
            reach = abs(value - terms.mean()) * len(terms) ** 2 if is_sum else 0
            chance *= unit / max(reach, terms.std(), unit)
    is_familiar = SUMMARY.fullmatch(title) or MARGIN.fullmatch(title)
    return chance < (1 if is_familiar else UNLIKELY) / depth**2


def _last_digit(numbers: np.ndarray) -> float:
    """The place of the last digit in use: 0.1 for 1.5 and 7, and 100 for 200 and 1500."""
    first = int(np.log10(abs(numbers).max() or 1))
    for place in range(first, first - 10, -1):
        if np.allclose(numbers, numbers.round(-place), 1e-12, 0):
            break
    return 10.0**place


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


def _looks_like(title: str, source: str) -> str:
    return f"{repr(title) if title else 'it'} looks like a summary of the {source}"


def _refuse(grid: Grid, body: pd.DataFrame, count: int, cause: str) -> None:
    remedy = f"delete from here on, or pass footer={count} to skip that or footer=0 to keep it"
    raise grid.error(f"{cause}; {remedy}", body.index[-count])
