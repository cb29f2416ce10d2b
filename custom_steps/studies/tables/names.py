"""Whether the numbers along the top or the side of a matrix are names, such as years or ids."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from .grid import Grid
from .numbers import NUMBER, is_missing

NAMES_HEADING = re.compile(
    r"(?i:(.*[\W_])?(id|name)|gene|probe|sample|subject|patient|site|species|country)"
    r"|.*[a-z]I[Dd]"
)
YEARS = (1800, 2100)
ROWS_COMPARED = 100
# A number with a sign or a unit, such as 5%, <0.1, $3 or 12 kg, but no name such as 1007_at or 3b.
QUANTITY = re.compile(
    rf"[<>≤≥~($€£]? ?(?:{NUMBER.pattern})(?: ?[%‰$€£)]| ?°[CF]?| [a-zµμ/]{{1,5}})?"
)


@dataclass(frozen=True)
class Edge:
    """The first row of a matrix, or its first column seen as a row."""

    option: Literal["header", "row_names"]  # the argument of `read_matrix` that decides
    cells: pd.Series
    rest: pd.DataFrame
    heading: str | None = None  # the cell before `cells`, if there is one
    other_headings: Sequence[str] = ()

    @cached_property
    def numbers(self) -> np.ndarray:
        return _roughly(self.cells.to_numpy())

    @cached_property
    def other_numbers(self) -> np.ndarray:
        return _roughly(self.rest.to_numpy())


def are_names(grid: Grid, edge: Edge) -> bool:
    """True or False if the file shows which, and else an error that asks."""
    if edge.rest.empty:
        return False
    is_whole = edge.cells.str.fullmatch("[0-9]+").all()
    if edge.heading and NAMES_HEADING.fullmatch(edge.heading):
        return bool(is_whole or edge.option == "header")
    steps = np.diff(edge.numbers)
    is_scale = edge.option == "header" and ((steps > 0).all() or (steps < 0).all())  # as of doses
    set_apart = is_scale and _precision_stands_out(edge)
    if not (edge.cells.is_unique if is_whole else set_apart or (is_scale and len(steps) > 1)):
        return False

    counts_up = is_whole and edge.numbers[0] <= 1 and (steps == 1).all()  # as in R and pandas
    among_decimals = is_whole and (edge.other_numbers % 1 > 0).mean() > 0.5
    if counts_up and among_decimals:
        return True
    if edge.heading == "":
        # An empty corner may also be a missing value, or come from a title taken for the header.
        if edge.option == "header":
            is_clear = _stands_out(edge) or edge.cells.tolist() == ["0"]
        else:
            is_clear = grid.separator != " " or grid.quoted or counts_up
        if is_clear or among_decimals:
            return True
    elif not (among_decimals or set_apart or _stands_out(edge) or _heading_stands_out(edge)):
        return False

    line, other = ("row", "header") if edge.option == "header" else ("column", "first column")
    raise grid.error(
        f"the first {line} ({', '.join(edge.cells[:3])}, ...) may be names or values; pass "
        f"{edge.option}=True or {edge.option}=False, or give the file a {other} of names that "
        "start with a letter"
    )


def refuse_quantities(grid: Grid, edge: Edge) -> None:
    """Ask about a first column such as 5%, 7%, unless its heading shows that it holds names."""
    if edge.heading == "" or NAMES_HEADING.fullmatch(edge.heading or ""):
        return
    if all(QUANTITY.fullmatch(cell) or is_missing(cell) for cell in edge.cells):
        raise grid.error(
            f"the first column ({', '.join(edge.cells[:3])}, ...) may be names or values; write "
            "values as plain numbers, and for names pass row_names=True or head the column 'name'"
        )


def _stands_out(edge: Edge) -> bool:
    """Whether the edge has a pattern that names often have, and that the next line lacks."""
    first, rest = edge.numbers, edge.other_numbers
    if len(first) < 2:
        return False
    from_zero = np.array_equal(first, np.arange(len(first)))
    far_above = first.min() > 2 * np.nanmax(abs(rest), initial=0)
    return bool(from_zero or far_above or _patterns(first) - _patterns(rest[0]))


def _patterns(line: np.ndarray) -> set[str]:
    steps = np.diff(line)
    doses = line[line != 0]  # A dilution series may start with a control.
    ratios = doses[1:] / doses[:-1]
    found = {
        "years": ((YEARS[0] <= line) & (line <= YEARS[1]) & (line % 1 == 0)).all(),
        "even steps": len(line) >= 3 and np.allclose(steps, steps[0]),
        "even ratios": len(doses) >= 3 and np.allclose(ratios, ratios[0]),
        "ascending": len(line) >= 5 and (steps > 0).all(),
    }
    return {pattern for pattern, holds in found.items() if holds}


def _precision_stands_out(edge: Edge) -> bool:
    """Whether a titled edge has half the decimal places of the rest, or twice as many."""
    if not edge.heading or len(edge.cells) < 2:
        return False
    fewer, more = sorted(
        np.mean([len(cell.replace(",", ".").partition(".")[2]) for cell in cells.flat])
        for cells in (edge.cells.to_numpy(), edge.rest.head(ROWS_COMPARED).to_numpy())
    )
    return bool(more > 0 and fewer <= more / 2)


def _heading_stands_out(edge: Edge) -> bool:
    """As "rat" does before week1, week2 and week3."""
    if not re.fullmatch(r"[^\W\d]\D*", edge.heading or "") or len(edge.other_headings) < 2:
        return False
    own, *others = (re.sub("[0-9]+", "", x) for x in (edge.heading or "", *edge.other_headings))
    return len(set(others)) == 1 and own != others[0]


def _roughly(cells: np.ndarray) -> np.ndarray:
    """The numbers, taking either mark for a decimal one, and NaN for whatever else there is."""
    text = pd.Series(cells.ravel(), dtype=str).str.replace(",", ".")
    numbers = pd.to_numeric(text, errors="coerce").to_numpy(float)
    return np.where(np.isfinite(numbers), numbers, np.nan).reshape(cells.shape)
