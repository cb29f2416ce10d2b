"""Draw many independent elements from the columns of a (values x elements) table of log weights."""

import math

from numba import uint64

from custom_steps.kernels import discrete, faults, random, simd
from custom_steps.kernels.frames import Indices, Integers, Reals, select
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.random import Rng, Words

_MARGIN = 2.5 * simd.ROUGHNESS


@inlined
def _largest(table: Reals, column: int, columns: int, values: int) -> float:
    largest = -math.inf
    for k in range(values):
        entry = table[uint64(k * columns + column)]
        largest = select(entry > largest, entry, largest)
    return largest


@inlined
def pick_roughly(
    rng: Rng, chosen: Reals, lowest: float, table: Reals, words: Words, values: int
) -> None:
    """Draw with rough weights. A draw within their error of a boundary is left as NaN.

    With a literal number of `values`, the loop over elements can use vector instructions.
    """
    n = chosen.size
    random.fill_bits(rng, words)
    for i in range(n):
        largest, total = _largest(table, i, n, values), 0.0
        for k in range(values):
            total += simd.rough_exp(table[uint64(k * n + i)] - largest)
        gap, nearest, value = random.as_uniform(words[i]) * total, total, lowest
        for k in range(values - 1):
            gap -= simd.rough_exp(table[uint64(k * n + i)] - largest)
            value += select(gap > 0, 1.0, 0.0)
            nearest = select(abs(gap) < nearest, abs(gap), nearest)
        # The last term leaves a column with no finite maximum undecided.
        chosen[i] = select(nearest > _MARGIN * total + 1e-20, value, math.nan)


@kernel
def settle(
    status: Integers, chosen: Reals, lowest: float, table: Reals, words: Words, column: Reals
) -> None:
    """Finish the draws that rough weights left open, with the same random numbers."""
    for i in range(chosen.size):
        if math.isnan(chosen[i]):
            for k in range(column.size):
                column[k] = table[k * chosen.size + i]
            chosen[i] = lowest + discrete.pick(random.as_uniform(words[i]), status, column)


@kernel
def pick_alike(
    rng: Rng,
    status: Integers,
    chosen: Reals,
    lowest: float,
    table: Reals,
    words: Words,
    columns: Indices,
    work: Reals,
) -> None:
    """For elements that share a few `columns`, whose exact weights then cost little."""
    n = work.size // 2
    largest, total = work[:n], work[n:]
    for j in range(table.size):
        table[j] = discrete.usable(table[j])
    for j in range(n):
        largest[j], total[j] = _largest(table, j, n, table.size // n), 0.0
        if largest[j] == -math.inf:
            faults.report(status, faults.NO_POSSIBLE_VALUE)
    for start in range(0, table.size, n):
        row = table[start:]
        for j in range(n):
            total[j] = row[j] = total[j] + simd.exp(row[j] - largest[j])
    random.fill_bits(rng, words)
    for i in range(chosen.size):
        chosen[i] = lowest
    for start in range(0, table.size - n, n):
        row = table[start:]
        for j in range(n):
            row[j] /= total[j]
        for i in range(chosen.size):
            chosen[i] += row[columns[i]] <= random.as_uniform(words[i])
