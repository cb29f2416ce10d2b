"""A proper density to take the place of a prior in the reference."""

from contextlib import suppress

import numpy as np

from custom_steps.graphs.priors import is_improper, is_normalised
from custom_steps.kernels.packing import LARGEST_INTEGER
from custom_steps.structure import factors as fac
from custom_steps.structure.factors import Factor
from custom_steps.structure.model import Structure
from custom_steps.structure.states import density_at
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Axis, Const, Flat, Read

# The least scale of a stand-in for an improper or custom prior. A ladder's length grows only as the
# logarithm of a scale that is too wide, but one that is too narrow hides modes.
_WIDE = 1000.0
_DISTANCES = np.logspace(0, 12, 25).round()
_NEGLIGIBLE = 3.0  # The log of a ratio of masses.


class StandIn:
    """Independent elements: uniform between two bounds, exponential beyond one, or else normal.

    These keep the usual conditionals in their families.
    """

    def __init__(self, whole: Structure, name: str) -> None:
        self.x = x = whole.variables[name]
        self._below, self._above = x.lower > -LARGEST_INTEGER, x.upper < LARGEST_INTEGER
        self._ends = np.where(self._below, x.lower, np.where(self._above, x.upper, 0))
        rv = whole.graphs.rvs[name]
        least = 1 + abs(self._ends).max() + (0 if is_normalised(rv) else _WIDE)
        telling = whole.blanket(x) if is_improper(rv) else fac.prior_of(x, whole.factors)
        self.scale = max(least, self._reach(whole, fac.Density.of(telling)))
        self._slopes = (1.0 * self._above - self._below) / self.scale

    def _reach(self, whole: Structure, density: fac.Density) -> float:
        """How far out a density still has mass, as all elements without two bounds move at once."""
        is_open, state = ~(self._below & self._above), whole.probes()[0]

        def log_mass(distance: float, sign: int) -> float:
            signs = np.where(self._below, 1, np.where(self._above, -1, sign))
            value = np.where(is_open, self._ends + signs * distance, state[self.x.name].ravel())
            with suppress(IndexError, ValueError):  # The model may not allow it.
                at = state | {self.x.name: value.reshape(self.x.shape)}
                return density_at(density, whole.variables, at) / is_open.sum() + np.log(distance)
            return -np.inf

        if not is_open.any():
            return 0.0
        masses = np.array([[log_mass(x, sign) for sign in (-1, 1)] for x in _DISTANCES])
        masses = np.where(np.isfinite(masses), masses, -np.inf).max(axis=1)
        return _DISTANCES[masses > masses.max() - _NEGLIGIBLE].max(initial=0)

    def factors(self) -> list[Factor]:
        each = Axis(self.x.size)
        value, curvatures = Read(self.x, each.index), ~(self._below | self._above) / self.scale**2
        density = alg.add(
            alg.mul(Const(self._slopes, [each]), value),
            alg.mul(Const(-0.5 * curvatures, [each]), alg.power(value, 2)),
        )
        parts = fac.split(self.x.name, Flat(each, density, self.x.shape))
        return [factor for factor in parts if factor.value.variables]

    def log_integral(self) -> float:
        x, scale = self.x, self.scale
        tail = -1 / np.expm1(-1 / scale) if x.discrete else scale
        sizes = np.select(
            [self._below & self._above, self._below | self._above],
            [x.upper - x.lower + x.discrete, tail],
            np.sqrt(2 * np.pi) * scale,
        )
        return float((np.log(sizes) + self._slopes * self._ends).sum())
