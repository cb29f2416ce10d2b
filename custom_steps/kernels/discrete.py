"""Draws of discrete values from tables of log weights."""

import math

from custom_steps.kernels import faults, random, special
from custom_steps.kernels.frames import Handle, Integers, Reals, call
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.random import Rng


@inlined
def usable(log_weight: float) -> float:
    return log_weight if log_weight < math.inf else -math.inf


@inlined
def pick(rng: Rng, status: Integers, log_weights: Reals) -> int:
    """An index drawn from log weights, which are overwritten."""
    largest = -math.inf
    for k in range(log_weights.size):
        log_weights[k] = usable(log_weights[k])
        largest = max(largest, log_weights[k])
    for k in range(log_weights.size):
        log_weights[k] = special.exp(log_weights[k] - largest)
    chosen = random.choice(rng, log_weights)
    if chosen < 0:
        faults.report(status, faults.NO_POSSIBLE_VALUE)
    return max(chosen, 0)


@inlined
def pick_of_two(rng: Rng, status: Integers, first: float, second: float) -> int:
    log_odds = usable(second) - usable(first)
    if math.isnan(log_odds):
        faults.report(status, faults.NO_POSSIBLE_VALUE)
    return int(random.uniform(rng) * (1 + special.exp(-log_odds)) < 1)


@kernel
def pick_columns(
    rng: Rng,
    status: Integers,
    x: Reals,
    elements: Integers,
    lowest: float,
    table: Reals,
    work: Reals,
) -> None:
    """Draw independent elements from the columns of a (values x elements) table of log weights.

    Each pass runs along a row, so that it can use vector instructions.
    """
    n = elements.size
    values = table.size // n
    largest, threshold, chosen = work[:n], work[n : 2 * n], work[2 * n :]
    for i in range(n):
        largest[i], threshold[i], chosen[i] = -math.inf, 0.0, lowest
    for k in range(values):
        row = table[k * n : (k + 1) * n]
        for i in range(n):
            row[i] = usable(row[i])
            largest[i] = row[i] if row[i] > largest[i] else largest[i]
    for k in range(values):
        row = table[k * n : (k + 1) * n]
        for i in range(n):
            threshold[i] += special.exp(row[i] - largest[i])
            row[i] = threshold[i]
    for i in range(n):
        if largest[i] == -math.inf:
            faults.report(status, faults.NO_POSSIBLE_VALUE)
        threshold[i] *= random.uniform(rng)
    for k in range(values - 1):
        row = table[k * n : (k + 1) * n]
        for i in range(n):
            chosen[i] += row[i] <= threshold[i]
    for i in range(n):
        x[elements[i]] = chosen[i]


@inlined
def flip(rng: Rng, x: Reals, i: int, prepare: Handle, density: Handle) -> bool:
    """A Metropolis flip of one binary element."""
    current = x[i]
    call(prepare, i, 0.0)
    old = call(density, i, current)
    new = call(density, i, 1 - current)
    accepted = new < math.inf and random.uniform(rng) < special.exp(new - old)
    x[i] = 1 - current if accepted else current
    return accepted


@kernel
def heat_bath(rng: Rng, status: Integers, x: Reals, elements: Integers, density: Handle) -> None:
    """Draw binary elements in turn, given a `density(element, value)` of the whole variable."""
    here = call(density, 0, x[0])
    for i in elements:
        current = x[i]
        there = call(density, i, 1 - current)
        if pick_of_two(rng, status, here, there):
            here = there
        else:
            x[i] = current


@kernel
def propose_exchange(rng: Rng, proposal: Reals, position: Reals) -> None:
    """Move a few units from one element to another, which keeps their sum."""
    for k in range(position.size):
        proposal[k] = position[k]
    i, j = random.below(rng, position.size), random.below(rng, position.size)
    amount = math.floor(math.exp(random.exponential(rng)))
    proposal[i] -= amount
    proposal[j] += amount
