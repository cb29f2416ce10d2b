"""Draws of discrete values from tables of log weights."""

import math

from custom_steps.kernels import faults, random, simd
from custom_steps.kernels.frames import Handle, Integers, Reals, call, select
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.random import Rng, Words


@inlined
def usable(log_weight: float) -> float:
    return select(log_weight < math.inf, log_weight, -math.inf)


@inlined
def pick(rng: Rng, status: Integers, log_weights: Reals) -> int:
    """An index drawn from log weights, which are overwritten."""
    largest = -math.inf
    for k in range(log_weights.size):
        log_weights[k] = usable(log_weights[k])
        largest = log_weights[k] if log_weights[k] > largest else largest
    for k in range(log_weights.size):
        log_weights[k] = simd.exp(log_weights[k] - largest)
    chosen = random.choice(rng, log_weights, 0, log_weights.size)
    if chosen < 0:
        faults.report(status, faults.NO_POSSIBLE_VALUE)
    return max(chosen, 0)


@inlined
def pick_of_two(rng: Rng, status: Integers, first: float, second: float) -> int:
    log_odds = usable(second) - usable(first)
    if math.isnan(log_odds):
        faults.report(status, faults.NO_POSSIBLE_VALUE)
    return int(random.uniform(rng) * (1 + math.exp(-log_odds)) < 1)


@kernel
def pick_columns(
    rng: Rng,
    status: Integers,
    chosen: Reals,
    lowest: float,
    table: Reals,
    work: Reals,
    words: Words,
) -> None:
    """Draw independent elements from the columns of a (values x elements) table of log weights.

    Each pass runs along a row, so that it can use vector instructions.
    """
    n = chosen.size
    values = table.size // n
    largest, threshold = work[:n], work[n:]
    for i in range(n):
        largest[i], threshold[i] = -math.inf, 0.0
    for k in range(values):
        row = table[k * n : (k + 1) * n]
        for i in range(n):
            row[i] = usable(row[i])
            largest[i] = select(row[i] > largest[i], row[i], largest[i])
    for k in range(values):
        row = table[k * n : (k + 1) * n]
        for i in range(n):
            threshold[i] += simd.exp(row[i] - largest[i])
            row[i] = threshold[i]
    random.fill_bits(rng, words)
    possible = True
    for i in range(n):
        possible &= largest[i] > -math.inf
        threshold[i] *= random.as_uniform(words[i])
        chosen[i] = lowest
    for k in range(values - 1):
        row = table[k * n : (k + 1) * n]
        for i in range(n):
            chosen[i] += select(row[i] <= threshold[i], 1.0, 0.0)
    if not possible:
        faults.report(status, faults.NO_POSSIBLE_VALUE)


@kernel
def pick_pairs(
    rng: Rng, status: Integers, chosen: Reals, lowest: float, table: Reals, words: Words
) -> None:
    """The same for a table of two rows, with one exponential for each element."""
    n = chosen.size
    first, second = table[:n], table[n:]
    random.fill_bits(rng, words)
    possible = True
    for i in range(n):
        log_odds = usable(second[i]) - usable(first[i])
        possible &= log_odds == log_odds
        is_second = random.as_uniform(words[i]) * (1 + simd.exp(-log_odds)) < 1
        chosen[i] = lowest + select(is_second, 1.0, 0.0)
    if not possible:
        faults.report(status, faults.NO_POSSIBLE_VALUE)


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
    """Change two elements by a few units each, which keeps their sum or their difference."""
    for k in range(position.size):
        proposal[k] = position[k]
    i, j = random.below(rng, position.size), random.below(rng, position.size)
    amount = math.floor(math.exp(random.exponential(rng)))
    amount *= 1 - 2 * random.below(rng, 2)
    proposal[i] += amount
    proposal[j] += amount if random.uniform(rng) < 0.3 else -amount
