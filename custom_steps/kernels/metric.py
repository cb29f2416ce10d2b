"""Learn a block's metric during tuning: the shape of a normal that resembles its density.

A metric gives whitened coordinates, in which that normal is a standard one. Each kind of metric
supplies two routines, and this module decides when to measure, and climbs from far starts.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from custom_steps.kernels import loop
from custom_steps.kernels.frames import Handle, Reals, call, select
from custom_steps.kernels.jit import inlined, kernel

WHITEN, DISPLACE = 0, 1
AFRESH = 1  # Tells `measure` to forget the draws so far.
_SETTLING_SWEEPS, _SWEEPS_REMEMBERED = 16, 500
_MOST_NEWTON_STEPS = 30


class Geometry(NamedTuple):
    density: Handle  # Returns the log density at `position`, and writes its `gradient`.
    position: Reals
    gradient: Reals  # Empty if there is none. `measure` then leaves a whitened slope in `vector`.
    # `apply(WHITEN)` takes `vector` from a gradient to whitened coordinates, and
    # `apply(DISPLACE)` takes it from those to a change of position.
    apply: Handle
    vector: Reals
    # `measure(share)` blends that share of what it finds at `position` into the metric. It
    # returns whether that could be taken as it was.
    measure: Handle
    origin: Reals  # Where a search began.


@dataclass
class Learner:
    interval: float  # The sweeps between measurements.
    climbs: float  # Whether it may move towards the mode. In a hierarchy, that leads down a funnel.
    sweeps: float = 0  # Since the last climb.
    measurements: float = 0  # That the metric is the average of.


@dataclass
class Window:
    """The draws that a metric is estimated from. Each window is half as long again."""

    length: float
    draws: float = 0
    moves: float = 0


@kernel
def add_multiple(out: Reals, origin: Reals, multiple: float, values: Reals) -> None:
    for i in range(out.size):
        out[i] = origin[i] + multiple * values[i]


@inlined
def dot(a: Reals, b: Reals) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@kernel
def whiten(g: Geometry, gradient: Reals) -> None:
    """Any force keeps a proposal valid, so one that is no number counts as none."""
    for i in range(g.vector.size):
        g.vector[i] = select(math.isfinite(gradient[i]), gradient[i], 0.0)
    call(g.apply, WHITEN, 0.0)


@kernel
def _line_search(g: Geometry, beyond: float) -> float:
    """Move along the Newton step if its squared length, which is returned, is `beyond` a limit."""
    best, best_length = call(g.density, 0, 0.0), 0.0
    if g.gradient.size:
        whiten(g, g.gradient)
    distance, length = dot(g.vector, g.vector), 1024.0
    if not beyond < distance < math.inf:
        return distance
    call(g.apply, DISPLACE, 0.0)
    loop.copy(g.origin, g.position)
    while length * distance > 1e-3:  # A shorter step could gain nothing.
        add_multiple(g.position, g.origin, length, g.vector)
        height = call(g.density, 0, 0.0)
        if best < height < math.inf:
            best, best_length = height, length
        elif best_length:
            break
        length /= 2
    add_multiple(g.position, g.origin, best_length, g.vector)
    return distance if best_length else 0.0


@kernel
def find_mode(g: Geometry) -> bool:
    """Newton's method, which leaves the metric as the curvature at the mode. False if it fails."""
    for count in range(_MOST_NEWTON_STEPS):
        is_sound = call(g.measure, 0, 1.0)
        if _line_search(g, 0.0) < 0.1 * g.position.size and is_sound and count:
            return True
    return False


@kernel
def learn(g: Geometry, learner: Learner) -> bool:
    """Count a tuning sweep. True if the metric may have changed greatly.

    It is measured afresh at sweeps 0, 1, 2, 4, 8 and 16 after a climb, and averaged from then on.
    """
    seen = int(learner.sweeps)
    learner.sweeps += 1
    is_settling = seen <= _SETTLING_SWEEPS
    if seen & (seen - 1) if is_settling else (seen - _SETTLING_SWEEPS) % learner.interval:
        return False
    learner.measurements = 1 if is_settling else learner.measurements + 1
    call(g.measure, 0, max(1 / learner.measurements, learner.interval / _SWEEPS_REMEMBERED))
    # A draw's whitened gradient has a squared length near the block's size.
    far = 30.0 + 4 * g.position.size
    if learner.climbs and _line_search(g, far) > far:
        learner.sweeps = 0
    return learner.sweeps <= _SETTLING_SWEEPS + 1


@kernel
def escape(g: Geometry, learner: Learner) -> None:
    """Climb off a slope so steep that every path fails, as where a start overflows."""
    call(g.measure, AFRESH, 1.0)
    _line_search(g, 0.0)
    call(g.measure, AFRESH, 1.0)
    learner.sweeps = 0


@inlined
def is_complete(window: Window) -> bool:
    """Whether the window has all of its draws, in which case the next one begins."""
    if window.draws < window.length:
        return False
    window.draws, window.moves, window.length = 0, 0, 1.5 * window.length
    return True
