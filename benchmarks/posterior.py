"""What is kept of a chain, and whether two chains agree."""

from typing import TypedDict

import numpy as np
from arviz_stats.base import array_stats

# The largest gap among up to 2,000 comparisons, with standard errors that are only estimates.
AGREEMENT_IN_MCSE = 5.0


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
