"""Find values that a step never takes a variable across.

A step that stays on one side of such a barrier can keep the posterior invariant, so its ranks are
uniform. `references/reach.py` reads a proposal's density; a function has none, and must be watched.
A slow step is told from a barred one by how far it travels without crossing.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from custom_steps.checking.experiment import Experiment
from custom_steps.references.sweeps import CHAINS
from custom_steps.symbolic.expressions import Array

_DRAWS = 400  # So a part that holds a hundredth of the posterior is nearly always found.
_SUSPECTS = 2
_RUNS, _RUN_LENGTH = 10, 500
_TRAVEL = 10  # In widths of the gap. A random walk stays to one side for so long once in ten runs.


@dataclass(frozen=True)
class _Gap:
    """Two neighbouring draws of one quantity, such that no transition led across them."""

    ends: Array
    states: list[list[Array]]
    share: float  # Of the draws, below it.
    is_still: bool  # Whether the quantity never moved at all.

    @property
    def weight(self) -> float:
        return min(self.share, 1 - self.share)


def barrier(experiment: Experiment, transitions: int) -> str:
    """Words for a barrier that the step never crosses, or none if none is found."""
    quantities = _Quantities(experiment)
    surveys = [quantities.gaps(transitions) for _ in range(CHAINS)]
    found = {k: [gaps[k] for gaps in surveys if k in gaps] for k in set().union(*surveys)}
    suspects = sorted(found, key=lambda k: -sum(gap.weight for gap in found[k]))
    for k in suspects[:_SUSPECTS]:
        # A barrier that moves with the other variables does not confine the chain.
        for one, other in combinations(found[k], 2):
            overlap = max(one.ends[0], other.ends[0]) < min(one.ends[1], other.ends[1])
            if (
                (overlap or (one.is_still and other.is_still))
                and quantities.holds(k, one)
                and quantities.holds(k, other)
            ):
                return quantities.describe(k, one)
    return ""


class _Quantities:
    """A step's elements, and then the parity of those that are integers."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._labels = [label for label, _ in experiment.elements]
        self._is_whole = np.array([is_whole for _, is_whole in experiment.elements], bool)

    def gaps(self, transitions: int) -> dict[int, _Gap]:
        """At a new state of the other variables, each quantity's most central gap, if any."""
        states = self._experiment.reference_states(_DRAWS)
        paths = (self._path(state, transitions) for state in states)
        start, low, high = np.stack([(x[0], x.min(0), x.max(0)) for x in paths], axis=1)
        order = start.argsort(0)
        start, low, high = (np.take_along_axis(x, order, 0) for x in (start, low, high))
        is_uncrossed = np.maximum.accumulate(high)[:-1] < np.minimum.accumulate(low[::-1])[-2::-1]
        below = np.arange(1, _DRAWS)[:, None]
        weights = is_uncrossed * np.minimum(below, _DRAWS - below)
        # Among draws that are stuck, every gap is uncrossed. The barrier is at their edge.
        moved = low < high
        best = (weights + _DRAWS * (is_uncrossed & (moved[:-1] | moved[1:]))).argmax(0)

        def gap(k: int, i: int) -> _Gap:
            sides = [states[j] for j in order[i : i + 2, k]]
            return _Gap(start[i : i + 2, k], sides, (i + 1) / _DRAWS, not moved[:, k].any())

        return {k: gap(k, i) for k, i in enumerate(best) if weights[i, k]}

    def holds(self, k: int, gap: _Gap) -> bool:
        """Whether long runs from the two sides never meet, though those from one side go far."""
        travel, meeting = np.zeros((_RUNS, 2)), gap.ends.copy()
        for run in range(_RUNS):
            lower, upper = (self._path(state, _RUN_LENGTH)[:, k] for state in gap.states)
            meeting = np.array([max(meeting[0], lower.max()), min(meeting[1], upper.min())])
            if meeting[0] >= meeting[1]:
                return False
            travel[run] = np.ptp(lower), np.ptp(upper)
        is_whole = k >= len(self._labels) or self._is_whole[k]
        width = np.ptp(gap.ends) - is_whole
        return not travel.any() or bool(np.median(travel, axis=0).max() >= _TRAVEL * width)

    def describe(self, k: int, gap: _Gap) -> str:
        if (parity := k - len(self._labels)) >= 0:
            label = self._labels[np.flatnonzero(self._is_whole)[parity]]
            return f"it never takes {label} from an even value to an odd one, or back"
        if gap.is_still:
            return f"it never moves {self._labels[k]}"
        return (
            f"it never takes {self._labels[k]} from {gap.ends[0]:.3g} or below to "
            f"{gap.ends[1]:.3g} or above, or back, so it misses {gap.weight:.0%} of the posterior "
            "or more"
        )

    def _path(self, state: list[Array], transitions: int) -> Array:
        values = self._experiment.path(state, transitions)
        return np.hstack([values, values[:, self._is_whole] % 2])
