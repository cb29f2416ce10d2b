"""What is kept of a chain, and whether two chains agree."""

from typing import TypedDict

import numpy as np
from arviz_stats.base import array_stats
from scipy import stats

_FALSE_ALARMS = 1e-3  # The chance that two right chains are said to disagree.
_FREEDOM = 100  # A standard error is itself an estimate, good to about 7%.


class Summary(TypedDict):
    """The means, then the standard deviations, of the watched elements; and their MCSE."""

    estimates: list[float]
    mcse: list[float]


def smallest_ess(draws: np.ndarray) -> float:
    """The smallest bulk ESS over the columns. ArviZ gives a stuck column full marks; we, none."""
    if not np.isfinite(draws).all() or (draws == draws[0]).all(axis=0).any():
        return 0.0
    return float(array_stats.ess(draws.T[:, None], method="bulk").min())


def summarise(draws: np.ndarray) -> Summary:
    # A precision's tail can be too heavy for its moments to settle; arcsinh tames it as log would.
    values = np.arcsinh(draws.T[:, None])
    estimates = [values.mean(axis=(1, 2)), values.std(axis=(1, 2))]
    mcse = [array_stats.mcse(values, method=method) for method in ("mean", "sd")]
    return {"estimates": np.hstack(estimates).tolist(), "mcse": np.hstack(mcse).tolist()}


def gap_in_mcse(first: Summary, second: Summary) -> float:
    """The largest difference between two chains' estimates, in their joint standard errors."""
    difference = np.subtract(first["estimates"], second["estimates"])
    return float(np.max(abs(difference) / np.hypot(first["mcse"], second["mcse"])))


def agree(first: Summary, second: Summary) -> bool:
    """Within 5 standard errors, or more where so many are compared that chance could give 5."""
    by_chance = stats.t.isf(_FALSE_ALARMS / (2 * len(first["estimates"])), _FREEDOM)
    return gap_in_mcse(first, second) <= max(5.0, by_chance)
