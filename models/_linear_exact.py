"""Exact posteriors of y ~ N(X b, 1 / tau) with b ~ N(0, variance * I).

Given tau, b integrates out in closed form. That leaves a sum over a grid in log tau.
"""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

import custom_steps as cs


class Mixture(NamedTuple):
    """A grid of precisions with their weights, and the coefficients' moments at each."""

    tau: np.ndarray
    log_weight: np.ndarray
    mean: np.ndarray
    sd: np.ndarray

    @property
    def weight(self):
        return special.softmax(self.log_weight)

    def coefficient(self, j):
        """The marginal posterior of b[j]."""
        centre = self.weight @ self.mean[:, j]
        spread = np.sqrt(self.weight @ (self.sd[:, j] ** 2 + (self.mean[:, j] - centre) ** 2))
        grid = centre + spread * np.sinh(np.linspace(-5, 5, 801)) / 2
        density = stats.norm.pdf(grid[:, None], self.mean[:, j], self.sd[:, j]) @ self.weight
        return cs.Marginal(grid, density * np.gradient(grid))

    def chance_positive(self, j):
        return self.weight @ special.ndtr(self.mean[:, j] / self.sd[:, j])


def posterior(design, y, variance, shape, rate):
    """Under tau ~ Gamma(shape, rate). The weights sum to the evidence, up to a constant."""
    design, y = design[~np.isnan(y)], y[~np.isnan(y)]
    n = len(y)
    lowest, highest = 1e-8 / (1 + y @ y), (40 + 3 * shape + 2 * n) / rate
    tau = np.exp(np.arange(np.log(lowest), np.log(highest), min(0.04, 1 / np.sqrt(n + 1))))

    # Along the design's singular vectors the coefficients are independent.
    left, singular, right = np.linalg.svd(design, full_matrices=False)
    projected = left.T @ y
    squares = np.sum((y - left @ projected) ** 2)
    inflation = 1 + variance * singular**2 * tau[:, None]
    log_weight = (shape + n / 2) * np.log(tau) - (rate + squares / 2) * tau
    log_weight -= (np.log(inflation) + tau[:, None] * projected**2 / inflation).sum(axis=1) / 2
    mean = (variance * singular * projected * tau[:, None] / inflation) @ right
    unseen = variance * np.round(1 - (right**2).sum(axis=0), 12)  # with fewer values than b has
    return Mixture(tau, log_weight, mean, np.sqrt(variance / inflation @ right**2 + unseen))


def one_gene(x, y):
    """The posterior of a microarray gene taken alone: a regression on 1 and +-1."""
    sign = np.repeat([1.0, -1.0], [len(x), len(y)])
    return posterior(np.column_stack([sign**2, sign]), np.r_[x, y], 100, 0.01, 0.01)
