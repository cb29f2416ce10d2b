"""Draws of discrete values from tables of log weights."""

import math

from custom_steps.kernels import faults, random, simd
from custom_steps.kernels.frames import Handle, Integers, Reals, call, select
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.random import Rng

_NEGLIGIBLE = -55.0  # A million such log weights together are finer than a uniform draw.


@inlined
def usable(log_weight: float) -> float:
    return select(log_weight < math.inf, log_weight, -math.inf)


@inlined
def pick(uniform: float, status: Integers, log_weights: Reals) -> int:
    """The index at which a uniform draw falls, given log weights, which are overwritten."""
    largest = -math.inf
    for k in range(log_weights.size):
        largest = max(largest, usable(log_weights[k]))
    if largest == -math.inf:
        faults.report(status, faults.NO_POSSIBLE_VALUE)
        return 0
    first, last = 0, log_weights.size - 1
    while usable(log_weights[first]) - largest < _NEGLIGIBLE:
        first += 1
    while usable(log_weights[last]) - largest < _NEGLIGIBLE:
        last -= 1
    weights = log_weights[first : last + 1]
    for k in range(weights.size):
        weights[k] = simd.exp(usable(weights[k]) - largest)
    return first + random.choice(uniform, weights)


@inlined
def pick_of_two(uniform: float, status: Integers, first: float, second: float) -> int:
    log_odds = usable(second) - usable(first)
    if math.isnan(log_odds):
        faults.report(status, faults.NO_POSSIBLE_VALUE)
    return int(uniform * (1 + math.exp(log_odds)) >= 1)


@inlined
def flip(rng: Rng, x: Reals, i: int, prepare: Handle, density: Handle) -> bool:
    """A Metropolis flip of one binary element."""
    current = x[i]
    call(prepare, i, 0.0)
    old = call(density, i, current)
    new = call(density, i, 1 - current)
    accepted = new < math.inf and random.uniform(rng) < math.exp(new - old)
    x[i] = 1 - current if accepted else current
    return accepted


@kernel
def heat_bath(
    rng: Rng, status: Integers, x: Reals, lower: Reals, upper: Reals, density: Handle, work: Reals
) -> None:
    """Draw elements in turn, given a costly `density(element, value)` of the whole variable."""
    here = call(density, 0, x[0])
    for i in range(x.size):
        count, current = int(upper[i] - lower[i]) + 1, x[i]
        heights, weights = work[:count], work[count : 2 * count]
        for k in range(count):
            is_known = lower[i] + k == current
            heights[k] = weights[k] = here if is_known else call(density, i, lower[i] + k)
        u = random.uniform(rng)
        chosen = (
            pick_of_two(u, status, work[0], work[1]) if count == 2 else pick(u, status, weights)
        )
        x[i], here = lower[i] + chosen, heights[chosen]


@kernel
def propose_exchange(
    rng: Rng, proposal: Reals, position: Reals, sizes: Reals, groups: Integers, i: int
) -> None:
    """Change element `i` and another of its group, so as to keep their sum or their difference.

    Large counts vary most, so the partner and the amount follow the elements' typical `sizes`.
    `groups` gives each element's group.
    """
    total = 0.0
    for k in range(position.size):
        proposal[k] = position[k]
        total += sizes[k] * (groups[k] == groups[i] and k != i)
    threshold, j = total * random.uniform(rng), i
    for k in range(position.size):
        if threshold > 0 and groups[k] == groups[i] and k != i:
            threshold, j = threshold - sizes[k], k
    reach = max(1.0, math.sqrt(min(sizes[i], sizes[j])) * random.uniform(rng))
    amount = math.floor(reach * math.exp(0.7 * random.exponential(rng)))
    amount *= 1 - 2 * random.below(rng, 2)
    proposal[i] += amount
    if j != i:
        proposal[j] += amount if random.uniform(rng) < 0.2 else -amount


@kernel
def track_sizes(sizes: Reals, position: Reals, lower: Reals) -> None:
    """Average each count's distance from its lower bound, or from zero if that is nearer."""
    for k in range(sizes.size):
        sizes[k] += 0.02 * (1 + min(position[k] - lower[k], abs(position[k])) - sizes[k])
