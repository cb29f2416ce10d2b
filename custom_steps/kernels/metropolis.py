"""Metropolis-Hastings: proposals, the decision, and adaptation, each apart from the others.

A site's `density(element, value)` stores the value and returns its conditional log density, once
`prepare(element)` has run. A block's `density()` does the same for the whole of `position`.
"""

import math

import numpy as np

from custom_steps.kernels import dense, draws, faults, metric, packing, random, special
from custom_steps.kernels.frames import Handle, Integers, Reals, call
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.random import Rng

# Passed to a block's density to store the position without evaluating anything.
STORE_ONLY = 1


@kernel
def propose_walk(
    rng: Rng, proposal: Reals, x: Reals, scale: Reals, discrete: Integers, kind: int
) -> None:
    for i in range(x.size):
        moved = packing.natural(x[i], kind) + scale[i] * random.normal(rng)
        proposal[i] = (
            moved if packing.is_ordinary(moved, kind) else packing.from_natural(moved, kind)
        )
    round_where(proposal, discrete)


@kernel
def propose_block_walk(
    rng: Rng, proposal: Reals, position: Reals, axes: Reals, scale: Reals, discrete: Integers
) -> None:
    random.fill_normal(rng, proposal)
    dense.apply(proposal, axes, metric.DISPLACE)
    metric.add_multiple(proposal, position, scale[0], proposal)
    round_where(proposal, discrete)


@kernel
def round_where(proposal: Reals, discrete: Integers) -> None:
    for i in range(proposal.size):
        if discrete[i]:
            proposal[i] = np.rint(proposal[i])


@kernel
def propose_multiple(
    rng: Rng, proposal: Reals, log_ratio: Reals, x: Reals, log_a: Reals, kind: int
) -> None:
    for i in range(x.size):
        a = math.exp(log_a[i])
        u = draws.uniform(rng, 1 / a, a)
        proposal[i], log_ratio[i] = packing.scaled(x[i], u, kind), -math.log(u)


@inlined
def _logit(y: float, lower: float, upper: float) -> float:
    return math.log((y - lower + 0.5) / (upper + 0.5 - y))


@kernel
def log_cell_probability(
    start: float, end: float, scale: float, lower: float, upper: float
) -> float:
    """log q(end | start) for the logit walk on the integers from `lower` to `upper`."""
    centre = _logit(start, lower, upper)
    below, above = _logit(end - 0.5, lower, upper), _logit(end + 0.5, lower, upper)
    return special.log_normal_mass((below - centre) / scale, (above - centre) / scale)


@kernel
def propose_logit_walk(
    rng: Rng, proposal: Reals, log_ratio: Reals, x: Reals, scale: Reals, lower: Reals, upper: Reals
) -> None:
    for i in range(x.size):
        low, high = lower[i], upper[i]
        start = min(max(x[i], low), high)
        share = special.sigmoid(_logit(start, low, high) + scale[i] * random.normal(rng))
        proposal[i] = end = min(low + np.floor(share * (high - low + 1)), high)
        back = log_cell_probability(end, start, scale[i], low, high)
        log_ratio[i] = back - log_cell_probability(start, end, scale[i], low, high)
        if start != x[i]:  # A chain that starts outside the given range enters it at once.
            log_ratio[i] = math.inf


@inlined
def decide(rng: Rng, status: Integers, old: float, new: float, log_ratio: float) -> bool:
    """Whether to accept. A proposal whose density is NaN or infinite is refused."""
    if not math.isfinite(old):
        faults.report(status, faults.NO_POSSIBLE_VALUE)
    log_odds = new - old + log_ratio
    return math.isfinite(new) and (log_odds >= 0 or random.uniform(rng) < math.exp(log_odds))


@kernel
def accept_sites(
    rng: Rng,
    status: Integers,
    prepare: Handle,
    density: Handle,
    x: Reals,
    proposal: Reals,
    log_ratio: Reals,
    accepted: Reals,
) -> None:
    for i in range(x.size):
        if math.isnan(proposal[i]):
            faults.report(status, faults.NOT_A_NUMBER)
        current = x[i]
        call(prepare, i, 0.0)
        old = call(density, i, current)
        accepted[i] = decide(rng, status, old, call(density, i, proposal[i]), log_ratio[i])
        x[i] = proposal[i] if accepted[i] else current


@inlined
def _swap(a: Reals, b: Reals) -> None:
    for i in range(a.size):
        a[i], b[i] = b[i], a[i]


@kernel
def accept_block(
    rng: Rng,
    status: Integers,
    density: Handle,
    proposal_density: Handle,
    position: Reals,
    proposal: Reals,
    log_ratio: float,
) -> float:
    """The log Hastings ratio is given, or `proposal_density()` is log q(proposal | variables)."""
    for i in range(proposal.size):
        if math.isnan(proposal[i]):
            faults.report(status, faults.NOT_A_NUMBER)
    if not log_ratio < math.inf:
        faults.report(status, faults.BAD_PROPOSAL)
    old = call(density, 0, 0.0)
    forward = call(proposal_density, 0, 0.0) if proposal_density else 0.0
    _swap(position, proposal)
    new = call(density, 0, 0.0)
    back = call(proposal_density, 0, 0.0) if proposal_density and math.isfinite(new) else 0.0
    log_ratio += back - forward
    if math.isfinite(forward) and decide(rng, status, old, new, log_ratio):
        return 1.0
    _swap(position, proposal)
    call(density, STORE_ONLY, 0.0)
    return 0.0


@kernel
def adapt_scales(
    scale: Reals, most: Reals, accepted: Reals, target: float, count: Integers
) -> None:
    """A Robbins-Monro step on each log scale, large enough at first to cross many decades."""
    count[0] += 1
    gain = min(1.0, 3 / count[0] ** 0.6)
    up, down = math.exp(gain * (1 - target)), math.exp(-gain * target)
    for i in range(scale.size):
        scale[i] = min(max(scale[i] * (up if accepted[i] else down), 1e-150), most[i])


@inlined
def average(values: Reals) -> float:
    total = 0.0
    for i in range(values.size):
        total += values[i]
    return total / values.size


@kernel
def within(x: Reals, lower: Reals, upper: Reals) -> bool:
    inside = True
    for i in range(x.size):
        inside &= lower[i] <= x[i] <= upper[i]
    return inside


@kernel
def is_unmoved(x: Reals, last: Reals) -> bool:
    """Whether a position is the last one, but for the rounding in a transform and its inverse."""
    same = True
    for i in range(x.size):
        same &= abs(x[i] - last[i]) <= 1e-14 * abs(last[i])
    return same
