"""Metropolis-Hastings for a block that is nearly normal, steered by its gradient.

`density()` returns the log density at `position` and writes its `gradient`. `metric(way)` turns
`vector` from a gradient into whitened coordinates, or from those into a displacement. One step is
a Newton step plus noise. Several smaller ones follow Hamilton's equations for a quarter of a turn,
with an integrator that is exact for a normal. `record` holds the steps to take, the tuning sweeps
since the last climb, the curvatures averaged, and the log density at the last position. `last`
holds that position and its gradient.
"""

import math

from custom_steps.kernels import loop, metropolis, random
from custom_steps.kernels.frames import Handle, Integers, Reals, call, select
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.random import Rng

WHITEN, DISPLACE = 0, 1
_STEPS, _SWEEPS, _MEASURED, _HEIGHT = range(4)
NO_RECORD = 1.0, 0.0, 0.0, math.nan
_MOST_STEPS = 32
_ACCEPTANCE = 0.85
_SHORT_SHARE = 0.08  # Short moves escape the tails.
_SETTLING_SWEEPS, _SWEEPS_REMEMBERED = 16, 500
# A path whose energy varies by more, up or down, has reached values where rounding rules.
_DIVERGENCE = 1000.0


@kernel
def _pull(metric: Handle, gradient: Reals, vector: Reals) -> float:
    """Whiten the gradient, and return its squared length. Any force is valid, so NaN is none."""
    for i in range(vector.size):
        vector[i] = select(math.isfinite(gradient[i]), gradient[i], 0.0)
    call(metric, WHITEN, 0.0)
    return _squares(vector)


@inlined
def _squares(values: Reals) -> float:
    total = 0.0
    for i in range(values.size):
        total += values[i] ** 2
    return total


@kernel
def _add(out: Reals, origin: Reals, multiple: float, values: Reals) -> None:
    for i in range(out.size):
        out[i] = origin[i] + multiple * values[i]


@kernel
def _climb(
    density: Handle, metric: Handle, position: Reals, gradient: Reals, vector: Reals, origin: Reals
) -> bool:
    """Far from the bulk, where proposals would be refused, search along the Newton step."""
    best, best_length = call(density, 0, 0.0), 0.0
    if not _pull(metric, gradient, vector) > 30 + 4 * position.size:
        return False
    call(metric, DISPLACE, 0.0)
    loop.copy(origin, position)
    # Where the density is nearly flat, the step may be too long by many orders of magnitude.
    for power in range(10, -400, -1):
        _add(position, origin, 2.0**power, vector)
        height = call(density, 0, 0.0)
        if best < height < math.inf:
            best, best_length = height, 2.0**power
        elif best_length:
            break
    if best_length:
        _add(position, origin, best_length, vector)
    else:
        loop.copy(position, origin)
    return best_length > 0


@kernel
def tune(
    density: Handle,
    metric: Handle,
    position: Reals,
    gradient: Reals,
    vector: Reals,
    record: Reals,
    work: Reals,
    measure: Handle,
    interval: int,
    climbs: int,
) -> None:
    """`measure(share)` blends that share of the present curvature into the metric.

    It runs at sweeps 0, 1, 2, 4, 8 and 16 after a climb, and then at each `interval`.
    """
    seen = int(record[_SWEEPS])
    record[_SWEEPS] += 1
    is_settling = seen <= _SETTLING_SWEEPS
    if seen & (seen - 1) if is_settling else (seen - _SETTLING_SWEEPS) % interval:
        return
    # What was measured on the way to the bulk is forgotten.
    record[_MEASURED] = 1 if climbs and is_settling else record[_MEASURED] + 1
    call(measure, 0, max(1 / record[_MEASURED], interval / _SWEEPS_REMEMBERED))
    if climbs and _climb(density, metric, position, gradient, vector, work):
        record[_STEPS], record[_SWEEPS] = 1.0, 0.0


@kernel
def update(
    rng: Rng,
    status: Integers,
    density: Handle,
    metric: Handle,
    position: Reals,
    gradient: Reals,
    vector: Reals,
    record: Reals,
    work: Reals,
    last: Reals,
    is_fixed: int,
    tuning: int,
) -> bool:
    """One proposal. If the density `is_fixed`, what is known of the last position still holds."""
    n = position.size
    velocity, origin, slopes = work, last[:n], last[n:]
    if is_fixed and not tuning and metropolis.is_unmoved(position, origin):
        old = record[_HEIGHT]
    else:
        old = record[_HEIGHT] = call(density, 0, 0.0)
        loop.copy(origin, position)
        loop.copy(slopes, gradient)
    steps = int(record[_STEPS] + random.uniform(rng))
    angle, is_short = 0.5 * math.pi / steps, random.uniform(rng) < _SHORT_SHARE
    if is_short:
        steps, angle = 1, angle * math.exp(-0.75 * random.exponential(rng))
    kick, drift = math.tan(angle / 2), math.sin(angle)
    for i in range(n):
        velocity[i] = random.normal(rng)
    new, log_ratio, kinetic = old, 0.0, 0.5 * _squares(velocity)
    highest = lowest = 0.0
    _pull(metric, slopes, vector)
    for _ in range(steps):
        _add(velocity, velocity, kick, vector)
        loop.copy(vector, velocity)
        call(metric, DISPLACE, 0.0)
        _add(position, position, drift, vector)
        new = call(density, 0, 0.0)
        if not math.isfinite(new):
            break
        _pull(metric, gradient, vector)
        _add(velocity, velocity, kick, vector)
        log_ratio = kinetic - 0.5 * _squares(velocity)
        highest, lowest = max(highest, new - old + log_ratio), min(lowest, new - old + log_ratio)
        if not highest - lowest < _DIVERGENCE:
            new = -math.inf
            break
    accepted = metropolis.decide(rng, status, old, new, log_ratio)
    if accepted:
        record[_HEIGHT] = new
        loop.copy(origin, position)
        loop.copy(slopes, gradient)
    else:
        loop.copy(position, origin)
        call(density, metropolis.STORE_ONLY, 0.0)
    if tuning and not is_short:
        gain = max(0.02, min(0.3, 10 / record[_SWEEPS])) if record[_SWEEPS] else 0.0
        record[_STEPS] *= math.exp(gain * (_ACCEPTANCE - accepted))
        record[_STEPS] = max(1.0, min(record[_STEPS], _MOST_STEPS))
    return accepted
