"""Exact answers, to hold a run against."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike


@dataclass(init=False)
class Marginal:
    """The exact posterior of a scalar, as weights on a grid.

    Parameters
    ----------
    values : array
        The grid, in any order and at any spacing.
    weights : array
        Proportional to the probability of each grid point: a density times its cell's width.
    """

    values: np.ndarray
    weights: np.ndarray

    def __init__(self, values: ArrayLike, weights: ArrayLike) -> None:
        order = np.argsort(values)
        self.values = np.asarray(values)[order]
        self.weights = np.asarray(weights)[order] / np.asarray(weights).sum()

    @property
    def mean(self) -> float:
        """The posterior mean."""
        return float(self.weights @ self.values)

    @property
    def sd(self) -> float:
        """The posterior standard deviation."""
        return float(np.sqrt(self.weights @ (self.values - self.mean) ** 2))

    @property
    def density(self) -> np.ndarray:
        """The density at each grid point."""
        return self.weights / np.gradient(self.values)

    @property
    def mode(self) -> float:
        """The grid point of highest density."""
        return self.values[self.density.argmax()].item()

    def quantile(self, probability: float) -> float:
        """Return the first grid point at which the distribution function reaches `probability`."""
        return self.values[np.searchsorted(self.weights.cumsum(), probability)].item()


def exact_mean(answer: Any, position: int) -> float:
    """Return one element's mean from an exact answer: a `Marginal`, a number or an array."""
    if answer is None:
        return np.nan
    return answer.mean if isinstance(answer, Marginal) else float(np.ravel(answer)[position])


def correlation(first: xr.DataArray, second: xr.DataArray) -> xr.DataArray:
    """Return draws whose mean is the correlation of two variables, and whose MCSE is its MCSE.

    They are the sample correlation plus its influence function. Their spread is not a posterior's.
    """
    sample = ("chain", "draw")
    x, y = ((draws - draws.mean(sample)) / draws.std(sample) for draws in (first, second))
    r = (x * y).mean(sample)
    return (r + x * y - r * (x**2 + y**2) / 2).assign_attrs(only_the_mean=1)
