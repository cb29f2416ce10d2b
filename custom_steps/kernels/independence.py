"""An independence sampler for a block, from a mixture of a normal and a t with one dense metric.

The normal suits most posteriors, and the t keeps a chain from sticking in their tails.
"""

import math
from dataclasses import dataclass

from custom_steps.kernels import dense, draws, loop, metric, metropolis, random, special
from custom_steps.kernels.frames import Integers, Reals, call
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.metric import Geometry, dot
from custom_steps.kernels.random import Rng

_FREEDOM = 5.0
_LEAST_SHARE, _MOST_SHARE = 0.25, 0.95
_LEAST_ACCEPTANCE = 0.15
_WIDE, _WIDE_WHILE_TUNING, _WIDE_SHARE = 5.0, 0.25, 0.02  # Proposals that look for other modes.
_PROBES = 60
_DEAR_SEARCH = 400  # The sweeps of extra effort to find other modes, where evaluations are dear.
_SLICE = 5  # The evaluations in one.


@dataclass
class Tuning:
    explores: float  # Whether it must find other modes itself, as no latent draws do so for it.
    typical_evaluations: float
    is_closed: float  # Whether the density never changes, so that its last value still holds.
    moves: float  # That it tries to make in each update.
    height: float = math.nan  # The log density at the last position.
    acceptance: float = 0
    t_share: float = 0.6  # Of the mixture. At first, heavy tails show how far the density reaches.
    sweeps: float = 0


@dataclass
class Report:
    accept: float
    effort: float


@inlined
def needs_a_fit(t: Tuning) -> bool:
    """Count a tuning sweep. A fit may fail far from the bulk, so it has several tries."""
    t.sweeps += 1
    return t.sweeps in (3.0, 10.0, 30.0, 150.0) and t.acceptance < 0.3


@kernel
def _draw(rng: Rng, g: Geometry, centre: Reals, axes: Reals, spread: float) -> float:
    """Set the position to a normal draw, and return the squared length of its noise."""
    random.fill_normal(rng, g.vector)
    squares = dot(g.vector, g.vector)
    dense.apply(g.vector, axes, metric.DISPLACE)
    metric.add_multiple(g.position, centre, spread, g.vector)
    return squares


@kernel
def _misses_mass(rng: Rng, g: Geometry, d: dense.Dense, centre: Reals, axes: Reals) -> bool:
    """Whether an old ellipse reaches high ground, such as another mode, outside the present one."""
    top = call(g.density, 0, 0.0)
    for _ in range(_PROBES):
        _draw(rng, g, centre, axes, 1.5)
        fall = top - call(g.density, 0, 0.0)
        dense.locate(g.vector, g.position, d)
        if fall < 6 + g.position.size and dot(g.vector, g.vector) > 2 * fall + 50:
            return True
    return False


@kernel
def fit(
    rng: Rng, g: Geometry, d: dense.Dense, window: metric.Window, t: Tuning, saved: Reals
) -> None:
    """Take Laplace's approximation as the metric, if it is sound. The position stays as it is."""
    n = g.position.size
    position, centre, axes = saved[:n], saved[n : 2 * n], saved[2 * n :]
    loop.copy(position, g.position)
    loop.copy(centre, d.centre)
    loop.copy(axes, d.axes)
    is_found = metric.find_mode(g)
    loop.copy(d.centre, g.position)
    if is_found and not _misses_mass(rng, g, d, centre, axes):
        t.acceptance, window.draws, window.moves = 0.5, 0, 0
    else:
        loop.copy(d.centre, centre)
        loop.copy(d.axes, axes)
    loop.copy(g.position, position)
    call(g.density, metropolis.STORE_ONLY, 0.0)


@inlined
def _log_parts(squares: float, n: int, odds: float) -> tuple[float, float]:
    """The proposal's log density, and the log odds that a point came from the t."""
    of_t = odds - 0.5 * (_FREEDOM + n) * math.log1p(squares / _FREEDOM)
    return special.logaddexp(of_t, -0.5 * squares), of_t + 0.5 * squares


@kernel
def update(
    rng: Rng,
    status: Integers,
    g: Geometry,
    d: dense.Dense,
    t: Tuning,
    last: Reals,
    report: Report,
    tuning: int,
) -> bool:
    """Make a few proposals. True if slices should follow, as they reach what proposals miss."""
    n, acceptance, share = g.position.size, t.acceptance, t.t_share
    is_poor, explores = acceptance < _LEAST_ACCEPTANCE, t.explores != 0
    searches = explores and (t.moves > 1 or t.sweeps < _DEAR_SEARCH)
    is_wide = explores and random.uniform(rng) < (_WIDE_WHILE_TUNING if tuning else _WIDE_SHARE)
    spread = _WIDE if is_wide else 1.0
    odds = math.log(share / (1 - share)) - 0.5 * n * math.log(_FREEDOM / 2)
    odds += special.gammaln(0.5 * (_FREEDOM + n)) - special.gammaln(0.5 * _FREEDOM)
    dense.locate(g.vector, g.position, d)
    proposal, from_t = _log_parts(dot(g.vector, g.vector) / spread**2, n, odds)
    if not (t.is_closed and metropolis.is_unmoved(g.position, last)):
        t.height = call(g.density, 0, 0.0)
    here, accepted = t.height - proposal, 0
    tries = int(t.moves / max(acceptance, 0.1) + 0.5)
    # Even poor proposals are worth a few tries, as they reach other modes.
    count = 1 + (searches or acceptance < 0.6) if tuning else n if is_poor else tries
    for _ in range(count):
        loop.copy(g.origin, g.position)
        is_t = random.uniform(rng) < share
        variance = draws.invgamma(rng, _FREEDOM / 2, _FREEDOM / 2) if is_t else 1.0
        squares = variance * _draw(rng, g, d.centre, d.axes, spread * math.sqrt(variance))
        proposal, new_from_t = _log_parts(squares, n, odds)
        height = call(g.density, 0, 0.0)
        there = height - proposal
        if metropolis.decide(rng, status, here, there, 0.0):
            here, from_t, accepted = there, new_from_t, accepted + 1
            t.height = height
        else:
            loop.copy(g.position, g.origin)
    call(g.density, metropolis.STORE_ONLY, 0.0)
    loop.copy(last, g.position)
    if tuning and not is_wide:
        t.acceptance += 0.02 * (accepted / count - acceptance)
        share += 0.03 * (special.sigmoid(from_t) - share)
        t.t_share = max(_LEAST_SHARE, min(_MOST_SHARE, share))
    missed = max(1 - acceptance, 0.1)
    rate = (0.2 if searches else 0.3 * missed**2) if tuning else 0.6 * missed / n
    slices = is_poor or random.uniform(rng) < rate
    # This is the effort after tuning, by which a trial should judge it.
    later = n * (1 + _SLICE) if is_poor else tries + 0.6 * missed * _SLICE
    report.accept = accepted / count
    report.effort = (1 - t.is_closed + later) / t.typical_evaluations
    return slices
