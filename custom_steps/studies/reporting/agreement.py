"""How far a run lies from the exact answers, or from another run, in Monte Carlo errors."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import ceil
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.stats import rankdata

from .run import Run, tolerance

MOST_PAIRED = 8  # scalars whose dependence on each other is compared
MOST_DRAWS = 10_000  # of each chain


class Gap(NamedTuple):
    """The largest of some gaps, in MCSE, and the most that chance should give."""

    what: str
    size: float
    limit: float

    @property
    def is_real(self) -> bool:
        """Whether it is more than chance."""
        return self.size > self.limit


def from_exact(run: Run) -> Gap | None:
    """Hold the tabulated means against their exact values, if any are known."""
    errors = run.tabulate(run.listed)["error"].dropna()
    return _largest({f"the mean of {label}": x for label, x in errors.items()}, run.ess)


def between(run: Run, other: Run) -> Gap | None:
    """Compare the location and the spread of the scalars that both have, and their dependence.

    All three are taken of ranks, whose Monte Carlo error can be trusted under any tails.
    """
    shared = [element for element in run.listed if element.name in other.posterior]
    ranks = {
        element.label(run.posterior): _ranks([element.select(r.posterior) for r in (run, other)])
        for element in shared
    }

    def statistics() -> Iterator[tuple[str, list[np.ndarray]]]:
        for label, both in ranks.items():
            yield f"the location of {label}", both
            yield f"the spread of {label}", [x**2 for x in both]
        for a, b in combinations(list(ranks)[:MOST_PAIRED], 2):
            yield (
                f"the dependence of {a} and {b}",
                list(map(np.multiply, ranks[a], ranks[b], strict=True)),
            )

    gaps = {what: _difference(both) for what, both in statistics()}
    return _largest({k: x for k, x in gaps.items() if np.isfinite(x)}, min(run.ess, other.ess))


def _largest(gaps: dict[str, float], ess: float) -> Gap | None:
    if not gaps:
        return None
    what = max(gaps, key=lambda what: abs(gaps[what]))
    return Gap(what, abs(gaps[what]), tolerance(len(gaps), ess))


def _ranks(both: Sequence[np.typing.ArrayLike]) -> list[np.ndarray]:
    """Rank two runs' draws together, from -1/2 to 1/2."""
    first, second = (x[:, :: ceil(x.shape[1] / MOST_DRAWS) | 1] for x in map(np.asarray, both))
    ranks = (rankdata(np.append(first, second)) - 0.5) / (first.size + second.size) - 0.5
    return [ranks[: first.size].reshape(first.shape), ranks[first.size :].reshape(second.shape)]


def _difference(both: list[np.ndarray]) -> float:
    """Return the difference of two runs' means, in MCSE, or NaN if neither run varies."""
    efficiencies = [array_stats.ess(x, method="mean") / x.size if np.ptp(x) else None for x in both]
    if not (known := list(filter(None, efficiencies))):
        return np.nan
    # A run that seldom met a rare value understates its own variance.
    pooled = np.append(*both).var()
    variances = (
        max(x.var(), pooled) / (x.size * (efficiency or known[0]))
        for x, efficiency in zip(both, efficiencies, strict=True)
    )
    return float((both[0].mean() - both[1].mean()) / np.sqrt(sum(variances)))
