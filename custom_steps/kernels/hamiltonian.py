"""Hamiltonian Monte Carlo, with a step size and a path length that tuning learns.

The integrator is exact for the normal that the metric stands for, on which a quarter of a turn
gives an independent draw. If the density is near that normal, one step makes the quarter turn, and
the move is a Newton step plus noise (Gamerman, 1997). Otherwise steps shrink until enough paths are
accepted, and paths grow with the time that trial ones take to turn back (Wu, Stoehr and Robert,
2018). A path that diverges is tried again in finer steps (Modi, Barnett and Carpenter, 2024).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from numba import boolean

from custom_steps.kernels import loop, metric, metropolis, random, scheduling
from custom_steps.kernels.frames import Integers, Reals, call
from custom_steps.kernels.jit import kernel
from custom_steps.kernels.metric import Geometry, add_multiple, dot
from custom_steps.kernels.random import Rng

_SHORT_SHARE = 0.08  # Short moves escape the tails.
_SCOUTING_SHARE = 0.1  # Of tuning sweeps, in which a trial path measures the time to turn back.
_DIVERGENCE = 1000.0  # The range of a path's energy.
_REFINEMENT = 4
_CALM, _MOST_FAILURES = 0.2, 8
# Paths are stretched until the slowest element needs so few. In a funnel, no length would do that.
_WATCHED_SWEEPS, _SLOWEST_TIME, _MOST_STRETCH = 140, 3.5, 2.5
_LONGEST_MEMORY = 200  # In sweeps. The step size must follow a metric that is still being learnt.


@dataclass
class Tuning:
    acceptance: float  # The rate to aim for.
    typical_steps: float
    most_steps: float
    is_closed: float  # Whether the density never changes, so that its last value still holds.
    quarter_steps: float = 1  # The steps in a quarter of a turn.
    return_time: float = math.pi  # After which a path starts to come back.
    adaptations: float = 0  # Since the metric last changed greatly.
    height: float = math.nan  # The log density at the last position.
    is_measured: float = 0
    stretch: float = 1  # Of every path, for the sake of elements that are slower than the rest.
    watched: float = 0
    # The latest paths in a row that had almost no error, and that diverged.
    calm: float = 0
    failed: float = 0


@dataclass
class Report:
    accept: float
    steps: float
    diverging: float
    effort: float


class Point(NamedTuple):
    position: Reals
    gradient: Reals
    velocity: Reals


class Path(NamedTuple):
    start: Point
    end: Point
    velocity: Reals
    travelled: Reals  # In whitened coordinates.


@kernel
def _integrate(
    g: Geometry, path: Path, start: Point, height: float, angle: float, steps: int, scouts: bool
) -> tuple[float, float, int, bool]:
    """The last log density, the last finite gain in energy, the steps made, and divergence."""
    kick, drift, velocity = math.tan(angle / 2), math.sin(angle), path.velocity
    loop.copy(g.position, start.position)
    loop.copy(velocity, start.velocity)
    first = height - 0.5 * dot(velocity, velocity)
    gain, highest, lowest = -math.inf, 0.0, 0.0
    metric.whiten(g, start.gradient)
    for made in range(1, steps + 1):
        add_multiple(velocity, velocity, kick, g.vector)
        if scouts and made == 1:
            loop.copy(path.travelled, velocity)
        elif scouts:
            add_multiple(path.travelled, path.travelled, 1.0, velocity)
        loop.copy(g.vector, velocity)
        call(g.apply, metric.DISPLACE, 0.0)
        add_multiple(g.position, g.position, drift, g.vector)
        height = call(g.density, 0, 0.0)
        if not math.isfinite(height):
            return -math.inf, gain, made, False
        metric.whiten(g, g.gradient)
        add_multiple(velocity, velocity, kick, g.vector)
        gain = height - 0.5 * dot(velocity, velocity) - first
        highest, lowest = max(highest, gain), min(lowest, gain)
        if not highest - lowest < _DIVERGENCE:
            return -math.inf, -math.inf, made, True
        if scouts and dot(path.travelled, velocity) < 0:
            return height, gain, made, False
    return height, gain, steps, False


@kernel
def _retry(
    g: Geometry, path: Path, start_height: float, angle: float, steps: int, report: Report
) -> tuple[float, float]:
    """Delayed rejection. The reverse move exists only if the coarse path back diverges too."""
    fine = angle / _REFINEMENT, _REFINEMENT * steps
    height, gain, _, report.diverging = _integrate(
        g, path, path.start, start_height, fine[0], fine[1], boolean(False)
    )
    if height == -math.inf:
        return height, gain
    loop.copy(path.end.position, g.position)
    loop.copy(path.end.gradient, g.gradient)
    add_multiple(path.end.velocity, path.velocity, -2.0, path.velocity)
    is_reversible = _integrate(g, path, path.end, height, angle, steps, boolean(False))[3]
    loop.copy(g.position, path.end.position)
    return call(g.density, 0, 0.0) if is_reversible else -math.inf, gain


@kernel
def _scout(rng: Rng, g: Geometry, path: Path, t: Tuning, angle: float) -> None:
    random.fill_normal(rng, path.start.velocity)
    most = int(2 * t.most_steps)
    height, _, made, _ = _integrate(g, path, path.start, t.height, angle, most, boolean(True))
    if height > -math.inf:
        t.return_time += 0.1 * ((made - 0.5) * angle - t.return_time)


@kernel
def _adapt_step(t: Tuning, gain: float) -> None:
    t.adaptations = min(t.adaptations + 1, _LONGEST_MEMORY)
    shortfall = t.acceptance - math.exp(min(gain, 0.0))
    t.quarter_steps *= math.exp(2 * shortfall / (2 + t.adaptations) ** 0.6)
    # Acceptance cannot pass 1, so it is slow to show that a better metric allows far longer steps.
    t.calm = t.calm + 1 if abs(gain) < _CALM * (1 - t.acceptance) else 0
    t.quarter_steps = max(1.0, min(t.quarter_steps * (0.7 if t.calm >= 4 else 1.0), 1e9))


@kernel
def adapt_stretch(w: scheduling.Watch, t: Tuning) -> None:
    """An element that diffuses needs a quarter of the draws if paths are twice as long."""
    t.watched += 1
    scheduling.count_in(w, t.watched)
    if t.watched == _WATCHED_SWEEPS:
        shortfall = scheduling.correlation_time(w, t.watched) / _SLOWEST_TIME
        t.stretch, t.watched = (
            max(1.0, min(t.stretch * min(shortfall, 9) ** 0.5, _MOST_STRETCH)),
            0,
        )


@kernel
def update(
    rng: Rng,
    status: Integers,
    g: Geometry,
    learner: metric.Learner,
    path: Path,
    t: Tuning,
    report: Report,
    tuning: int,
) -> None:
    start = path.start
    if tuning and t.failed >= _MOST_FAILURES:
        t.failed = t.adaptations = 0
        metric.escape(g, learner)
    if tuning or not t.is_measured:
        t.adaptations = 0 if metric.learn(g, learner) else t.adaptations
    if tuning or not (t.is_closed and metropolis.is_unmoved(g.position, start.position)):
        t.height, t.is_measured = call(g.density, 0, 0.0), 1
        loop.copy(start.position, g.position)
        loop.copy(start.gradient, g.gradient)
    quarter = int(t.quarter_steps + random.uniform(rng))
    angle = 0.5 * math.pi / quarter
    if tuning and random.uniform(rng) < _SCOUTING_SHARE:
        _scout(rng, g, path, t, angle)
    # The metric's normal turns back after half a turn. Lengths vary, so that none resonates.
    mean = t.stretch * (1 + 1.5 * max(t.return_time / math.pi - 1.1, 0))
    quarters = 1 + 2 * random.uniform(rng) * (mean - 1)
    steps = int(min(quarter * quarters + random.uniform(rng), t.most_steps))
    is_short = random.uniform(rng) < _SHORT_SHARE
    if is_short:
        steps, angle = 1, angle * math.exp(-0.75 * random.exponential(rng))
    random.fill_normal(rng, start.velocity)
    height, gain, report.steps, diverged = _integrate(
        g, path, start, t.height, angle, steps, boolean(False)
    )
    # A wall is met whatever the step size, so only the error before it counts.
    if tuning and not is_short:
        _adapt_step(t, gain)
    report.diverging, report.effort = 0, report.steps / t.typical_steps
    if diverged:
        height, gain = _retry(g, path, t.height, angle, steps, report)
    t.failed = t.failed + 1 if height == -math.inf else 0
    report.accept = metropolis.decide(rng, status, t.height, height, gain + t.height - height)
    if report.accept:
        t.height = height
        loop.copy(start.position, g.position)
        loop.copy(start.gradient, g.gradient)
    else:
        loop.copy(g.position, start.position)
        call(g.density, metropolis.STORE_ONLY, 0.0)
