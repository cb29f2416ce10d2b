"""The forward-backward recursions in logarithms, and what they give: EM and the exact posterior.

Everything is computed for a whole array of values of tau at once. Its prior is Gamma(1, 1).
A missing observation is NaN, and says nothing.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

import custom_steps as cs

log_sum = np.logaddexp.reduce


@dataclass(frozen=True)
class Chain:
    """The hidden chain's levels, and its fixed probabilities."""

    levels: np.ndarray
    initial: np.ndarray
    transition: np.ndarray

    def log_density(self, y, tau):
        """Return log p(y, tau), with the path summed out."""
        (last,) = deque(self._forward(y, tau), maxlen=1)
        return log_sum(last, axis=-1) - tau

    def posterior(self, y):
        """Return the posterior of tau, on a grid that covers its conditional given any path."""
        squares = (y[~np.isnan(y), None] - self.levels) ** 2
        unit = stats.gamma(1 + len(squares) / 2)
        low = unit.ppf(1e-12) / (1 + squares.max(axis=1).sum() / 2)
        high = unit.isf(1e-12) / (1 + squares.min(axis=1).sum() / 2)
        tau = np.geomspace(low, high, 1000)
        return cs.Marginal(tau, special.softmax(self.log_density(y, tau)) * tau)

    def smooth(self, y, tau):
        """Return P(state at i | y, tau), with axes for time, tau and the state."""
        backward = [np.zeros((len(tau), len(self.levels)))]
        for value in y[:0:-1]:
            later = backward[-1] + self._emission(value, tau)
            backward.append(log_sum(np.log(self.transition) + later[..., None, :], axis=-1))
        return special.softmax(np.add(list(self._forward(y, tau)), backward[::-1]), axis=-1)

    def em(self, y, starts, most_steps=1000):
        """Return the iterates from each start, a row for each step, until none moves."""
        path = [np.asarray(starts, dtype=float)]
        seen = ~np.isnan(y)
        squares = (y[seen, None] - self.levels) ** 2
        for _ in range(most_steps):
            expected = np.einsum("isk,ik->s", self.smooth(y, path[-1])[seen], squares)
            path.append(seen.sum() / (2 + expected))
            if np.allclose(path[-1], path[-2], rtol=1e-9, atol=0):
                break
        return np.array(path)

    def _emission(self, value, tau):
        tau = np.asarray(tau)[..., None]
        density = (np.log(tau / (2 * np.pi)) - tau * (value - self.levels) ** 2) / 2
        return np.zeros_like(density) if np.isnan(value) else density

    def _forward(self, y, tau):
        predicted = np.log(self.initial)
        for value in y:
            yield (joint := predicted + self._emission(value, tau))
            predicted = log_sum(joint[..., None] + np.log(self.transition), axis=-2)
