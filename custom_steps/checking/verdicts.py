"""The outcome of `cs.check`, as a table and a plot."""

import textwrap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.stats import binom

from custom_steps.checking.ranks import RIVALS
from custom_steps.symbolic.expressions import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PASSES, FAILS, UNTESTED = "passes", "fails", "untested"


@dataclass(frozen=True)
class Verdict:
    """What was found for one variable of one step, and the ranks that came out worst."""

    variable: str
    step: str
    verdict: str
    note: str = ""
    p_value: float = np.nan
    statistic: str = ""
    ranks: Array | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        note = f": {self.note}" if self.note else ""
        return f"{self.verdict:8}  {self.variable} by {self.step}{note}"


@dataclass(frozen=True, repr=False)
class Check:
    """A verdict for each variable of each step. It is true only if all of them pass."""

    verdicts: list[Verdict]
    false_alarm_rate: float

    @property
    def passed(self) -> bool:
        return all(x.verdict == PASSES for x in self.verdicts)

    def __bool__(self) -> bool:
        return self.passed

    def table(self) -> pd.DataFrame:
        """The p-values are adjusted for the number of statistics that each step was tested on."""
        columns = ["variable", "step", "verdict", "p_value", "note"]
        return pd.DataFrame([vars(x) for x in self.verdicts], columns=columns)

    def plot(self) -> Figure:
        """Each variable's least uniform ranks. A slope shows a shift, and a U too much spread."""
        from custom_steps.figures import COLOURS, EXACT, finish, panels, style

        colours = {PASSES: COLOURS[0], FAILS: COLOURS[5], UNTESTED: COLOURS[-1]}
        with style():
            figure, grid = panels([f"{x.step}({x.variable}): {x.verdict}" for x in self.verdicts])
            for axes, x in zip(grid, self.verdicts, strict=True):
                if x.ranks is None:
                    axes.text(0.5, 0.5, textwrap.fill(x.note, 40), ha="center", va="center")
                    axes.set_axis_off()
                    continue
                count, share = len(x.ranks), 1 / (RIVALS + 1)
                heights = np.bincount(x.ranks, minlength=RIVALS + 1) / count
                axes.bar(range(RIVALS + 1), heights, color=colours[x.verdict])
                band = np.array(binom.interval(0.99, count, share)) / count
                axes.axhspan(
                    *band, color=EXACT, alpha=0.2, lw=0, label="99% of a right step's bars"
                )
                axes.set(xticks=range(RIVALS + 1), xlabel=f"rank of {x.statistic}")
            if len(grid) == 1:
                return finish(figure, grid[0].get_xlabel(), "share of replicates")
            return finish(figure, y="share of replicates")

    @property
    def _method(self) -> str:
        return (
            "Rank test against reference draws, with the data held fixed. Right steps raise a "
            f"false alarm in at most 1 check in {1 / self.false_alarm_rate:,.0f}."
        )

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.verdicts), self._method])

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            table = self.table().to_html(index=False, na_rep="", float_format="{:.2g}".format)
        return f"{table}<p>{self._method}</p>"
