"""Compiled code cannot raise, so it leaves a number in the chain's `status` for Python to word."""

import math

from custom_steps.kernels import packing
from custom_steps.kernels.frames import Integers, Reals
from custom_steps.kernels.jit import inlined, kernel

NOT_A_NUMBER = 1
OUTSIDE_SUPPORT = 2
BAD_INDEX = 3
NO_POSSIBLE_VALUE = 4
IMPROPER = 5
USER_EXCEPTION = 6
PYTHON_EXCEPTION = 7
WRONG_SHAPE = 8
BEYOND_LIMIT = 9
ROUNDED = 10
BAD_PROPOSAL = 11

LIMITS = packing.LARGEST, packing.LARGEST_INTEGER, -packing.LOWEST_STORED, packing.HIGHEST_STORED


@inlined
def report(status: Integers, fault: int) -> None:
    if status[0] == 0:
        status[0] = fault


@inlined
def checked_index(status: Integers, index: float, size: int) -> int:
    if not -size <= index < size:
        report(status, BAD_INDEX)
        return 0
    return int(index) + size if index < 0 else int(index)


@inlined
def excuse_index(status: Integers, log_density: float) -> None:
    """A trial value that is impossible anyway may be out of range as an index."""
    if status[0] == BAD_INDEX and not log_density > -math.inf:
        status[0] = 0


@inlined
def settled(status: Integers, value: float, lower: float, upper: float) -> float:
    """A drawn value, moved inside its bounds if rounding put it on or just past one."""
    if lower <= value <= upper:
        return value
    nearest = upper if value > upper else lower
    if abs(nearest) in LIMITS and not (math.isnan(value) or abs(value) == packing.TOO_HIGH):
        report(status, BEYOND_LIMIT)
    elif not abs(value - nearest) <= 1e-12 * (1 + abs(nearest)):
        report(status, OUTSIDE_SUPPORT if abs(value) <= 1e308 else NOT_A_NUMBER)
    return nearest


@kernel
def commit(
    status: Integers, x: Reals, new: Reals, lower: Reals, upper: Reals, discrete: int, kind: int
) -> None:
    for i in range(x.size):
        x[i] = settled(status, packing.from_natural(new[i], kind), lower[i], upper[i])
        if discrete and x[i] % 1 != 0:
            report(status, OUTSIDE_SUPPORT)


@kernel
def require_whole(status: Integers, new: Reals, discrete: Integers) -> None:
    for i in range(new.size):
        if discrete[i] and new[i] % 1 != 0:
            report(status, BAD_PROPOSAL)


@kernel
def require_natural(status: Integers, x: Reals, kind: int) -> None:
    """For values that have passed, or are about to pass, through their natural form."""
    top = packing.BELOW_ONE if kind == packing.UNIT else packing.LARGEST
    for i in range(x.size):
        if not packing.SMALLEST < packing.natural(x[i], kind) < top:
            report(status, ROUNDED)
