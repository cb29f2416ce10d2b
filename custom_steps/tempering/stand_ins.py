"""A proper density to take the place of a prior in the reference."""

import numpy as np

from custom_steps.kernels.packing import LARGEST_INTEGER
from custom_steps.structure import factors as fac
from custom_steps.structure.factors import Factor
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Axis, Const, Flat, Read, Variable

# The scale of a stand-in for a variable that nothing is known of. A ladder's length grows only as
# the logarithm of a scale that is too wide, but as a power of one that is too narrow.
_WIDE = 1000.0


class StandIn:
    """Independent elements: uniform between two bounds, exponential beyond one, or else normal.

    These keep the usual conditionals in their families.
    """

    def __init__(self, x: Variable, *, is_narrowed: bool) -> None:
        self.x = x
        self._below, self._above = x.lower > -LARGEST_INTEGER, x.upper < LARGEST_INTEGER
        self._ends = np.where(self._below, x.lower, np.where(self._above, x.upper, 0))
        self._scale = 1 + abs(self._ends).max(initial=0) + (0 if is_narrowed else _WIDE)
        self._slopes = (1.0 * self._above - self._below) / self._scale

    def factors(self) -> list[Factor]:
        each = Axis(self.x.size)
        value, curvatures = Read(self.x, each.index), ~(self._below | self._above) / self._scale**2
        density = alg.add(
            alg.mul(Const(self._slopes, [each]), value),
            alg.mul(Const(-0.5 * curvatures, [each]), alg.power(value, 2)),
        )
        parts = fac.split(self.x.name, Flat(each, density, self.x.shape))
        return [factor for factor in parts if factor.value.variables]

    def log_integral(self) -> float:
        x, scale = self.x, self._scale
        tail = -1 / np.expm1(-1 / scale) if x.discrete else scale
        sizes = np.select(
            [self._below & self._above, self._below | self._above],
            [x.upper - x.lower + x.discrete, tail],
            np.sqrt(2 * np.pi) * scale,
        )
        return float((np.log(sizes) + self._slopes * self._ends).sum())
