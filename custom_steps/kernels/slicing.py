"""Slice sampling (Neal, 2003) of one element, on a scale that opens up its bounds.

An integer k stands for the interval from k to k + 1. `prepare` and `density` are as in
`metropolis`, and an element for which `prepare` returns true is left alone. Values are packed as
`kind` says, and bounds are natural.
"""

import math

import numpy as np
from numba import boolean, int64

from custom_steps.kernels import faults, packing, random
from custom_steps.kernels.frames import Handle, Integers, Reals, call
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.packing import BELOW_ONE, LOG_LARGEST, PLAIN, SMALLEST, UNIT
from custom_steps.kernels.random import Rng

_FAR = 1e6  # Measuring from a bound beyond this would cost precision.
_MOST_STEPS = 32
_MOST_SHRINKS = 2000
_STEP_OUT_SHARE = 0.2  # A tuned interval seldom needs it, and it takes two evaluations.
_WIDE_SHARE, _WIDE = 0.05, 30.0  # Now and then, a bracket wide enough to hold other modes.
_WIDTH_PER_JUMP = 6.0


@inlined
def _distance(y: float, bound: float) -> float:
    """A variable's bounds lie one float inside the true ones."""
    return max(abs(y - bound), 1e-16 * abs(bound), 1e-300)


@kernel
def _opened(s: float, lower: float, upper: float, kind: int) -> float:
    y = packing.natural(s, kind)
    if abs(lower) >= _FAR:
        return -math.log(_distance(y, upper)) if abs(upper) < _FAR else y
    if kind != PLAIN and not packing.is_ordinary(s, kind):
        from_zero = lower == SMALLEST or y == packing.LARGEST
        below = packing.log_of(s, kind) if from_zero else math.log(_distance(y, lower))
        if kind == UNIT and upper == BELOW_ONE:
            return below - packing.log_gap_of(s)
        return below - math.log(_distance(y, upper)) if abs(upper) < _FAR else below
    distance = _distance(y, lower)
    return math.log(distance / _distance(y, upper) if abs(upper) < _FAR else distance)


@kernel
def _closed(u: float, lower: float, upper: float, kind: int) -> tuple[float, float]:
    """The inverse of `_opened`, and its log Jacobian up to a constant."""
    from_zero = kind != PLAIN and lower == SMALLEST
    if abs(lower) < _FAR and abs(upper) < _FAR:
        tail = math.exp(-abs(u))
        distance = (upper - lower) * tail / (1 + tail)
        y = lower + distance if u < 0 else upper - distance
        if u < 0 and from_zero and distance < 1e-280:
            y = packing.from_log(math.log(upper) + u)
        elif u > 0 and kind == UNIT and upper == BELOW_ONE and distance < packing.SMALL_GAP:
            y = packing.from_log(u + math.log1p(tail) - math.log1p(-lower))
        return y, -abs(u) - 2 * math.log(1 + tail)
    if abs(lower) < _FAR:
        is_extreme = (from_zero and u < -600) or (kind != PLAIN and u > LOG_LARGEST)
        return packing.from_log(u) if is_extreme else lower + math.exp(u), u
    return (upper - math.exp(-u), -u) if abs(upper) < _FAR else (u, 0.0)


@kernel
def update_site(
    rng: Rng,
    status: Integers,
    prepare: Handle,
    density: Handle,
    x: Reals,
    i: int,
    lower: float,
    upper: float,
    discrete: int,
    kind: int,
    width: float,
    step_out: bool,
) -> float:
    """Update `x[i]`, and return how far it moved on the opened scale."""
    current = x[i]
    if call(prepare, i, 0.0):
        return 0.0
    upper += discrete

    def height(u: float) -> float:
        y, log_jacobian = _closed(u, lower, upper, kind)
        return call(density, i, np.floor(y) if discrete else y) + log_jacobian

    start = _opened(current + random.uniform(rng) if discrete else current, lower, upper, kind)
    level = (
        call(density, i, current) + _closed(start, lower, upper, kind)[1] - random.exponential(rng)
    )
    if not math.isfinite(level):
        faults.report(status, faults.NO_POSSIBLE_VALUE)
        return 0.0
    left = start - width * random.uniform(rng)
    right = left + width
    if step_out:
        steps = random.below(rng, _MOST_STEPS)
        for _ in range(steps):
            if not height(left) > level:
                break
            left -= width
        for _ in range(_MOST_STEPS - 1 - steps):
            if not height(right) > level:
                break
            right += width
    for _ in range(_MOST_SHRINKS):
        u = left + (right - left) * random.uniform(rng)
        if u == start or status[0]:
            break
        if level < height(u) < math.inf:
            return abs(u - start)
        left, right = (u, right) if u < start else (left, u)
    call(density, i, current)
    return 0.0


@kernel
def update_one(
    rng: Rng,
    status: Integers,
    prepare: Handle,
    density: Handle,
    x: Reals,
    i: int,
    lower: Reals,
    upper: Reals,
    kind: int,
) -> None:
    """Update one real element, with no tuning."""
    update_site(
        rng, status, prepare, density, x, i, lower[i], upper[i], int64(0), kind, 2.0, boolean(True)
    )


@kernel
def update_sites(
    rng: Rng,
    status: Integers,
    prepare: Handle,
    density: Handle,
    x: Reals,
    lower: Reals,
    upper: Reals,
    discrete: int,
    kind: int,
    width: Reals,
    tuning: int,
    count: Integers,
) -> None:
    count[0] += tuning != 0
    # Widths that were never tuned need stepping out every time.
    always = tuning or count[0] < 50
    for i in range(x.size):
        if lower[i] < upper[i]:
            u = random.uniform(rng)
            step_out, wide = always or u < _STEP_OUT_SHARE, u > 1 - _WIDE_SHARE
            bracket = width[i] * _WIDE if wide else width[i]
            jump = update_site(
                rng,
                status,
                prepare,
                density,
                x,
                i,
                lower[i],
                upper[i],
                discrete,
                kind,
                bracket,
                step_out != 0,
            )
            if tuning:
                memory = min(0.5, 0.02 + 4 / count[0])
                width[i] += memory * (min(_WIDTH_PER_JUMP * jump, 1e150) - width[i])


@kernel
def move_along(position: Reals, origin: Reals, axes: Reals, axis: int, distance: float) -> None:
    n = position.size
    for i in range(n):
        position[i] = origin[i] + distance * axes[axis * n + i]
