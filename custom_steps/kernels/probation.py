"""Watch, early in tuning, whether some values mix slowly enough to need a costlier move."""

import math

from custom_steps.kernels.frames import Integers, Reals
from custom_steps.kernels.jit import kernel

_FIRST, _LAST = 50, 250  # The sweeps to watch.
_SLOW = 0.8  # A lag-one autocorrelation, worth about a ninth of an independent draw.


@kernel
def watch(x: Reals, positive: Integers, sums: Reals, verdict: Integers) -> None:
    """`verdict` holds the sweeps seen, and whether some element was slow."""
    verdict[0] += 1
    seen = verdict[0] - _FIRST
    if 0 < seen <= _LAST - _FIRST:
        for i in range(x.size):
            value = math.log(x[i]) if positive[i] else x[i]
            last, jumps, mean, squares = (
                sums[4 * i],
                sums[4 * i + 1],
                sums[4 * i + 2],
                sums[4 * i + 3],
            )
            jumps += (value - last) ** 2 if seen > 1 else 0.0
            squares += (value - mean) ** 2 * (seen - 1) / seen
            sums[4 * i], sums[4 * i + 1] = value, jumps
            sums[4 * i + 2], sums[4 * i + 3] = mean + (value - mean) / seen, squares
            if verdict[0] == _LAST and jumps < 2 * (1 - _SLOW) * squares:
                verdict[1] = 1
