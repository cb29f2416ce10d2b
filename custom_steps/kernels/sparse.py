"""Gaussian draws through a sparse factorisation L D L' of the precision.

`values` holds the lower triangle by columns, each with its diagonal first, then the linear term.
Factorising puts L there, with 1 / D in place of its unit diagonal.
"""

import math

from custom_steps.kernels import metric, random
from custom_steps.kernels.frames import Indices, Integers, Reals
from custom_steps.kernels.jit import kernel
from custom_steps.kernels.random import Rng

_CANCELLED = 1e-14
_TETHER = 1e-10


@kernel
def assemble(values: Reals, starts: Indices, sources: Indices, data: Reals, weights: Reals) -> None:
    for i in range(values.size):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total += data[k] * weights[sources[k]]
        values[i] = total


@kernel
def factorise(
    values: Reals,
    starts: Indices,
    rows: Indices,
    row_starts: Indices,
    row_entries: Indices,
    row_columns: Indices,
    work: Reals,
    diagonal: Reals,
) -> bool:
    """Factorise, and solve with L for the linear term. False if singular, or nearly so."""
    linear = values[rows.size :]
    definite = True
    for j in range(diagonal.size):
        before = values[starts[j]]
        if row_starts[j] < row_starts[j + 1]:
            for q in range(starts[j], starts[j + 1]):
                work[rows[q]] = values[q]
            solved = linear[j]
            for r in range(row_starts[j], row_starts[j + 1]):
                entry, k = row_entries[r], row_columns[r]
                if values[entry] != 0:
                    solved -= values[entry] * linear[k]
                    multiple = values[entry] * diagonal[k]
                    for q in range(entry, starts[k + 1]):
                        work[rows[q]] -= multiple * values[q]
            linear[j] = solved
            for q in range(starts[j], starts[j + 1]):
                values[q] = work[rows[q]]
        diagonal[j] = values[starts[j]]
        definite &= _CANCELLED * before < diagonal[j] < math.inf
        inverse = 1 / diagonal[j]
        for q in range(starts[j], starts[j + 1]):
            values[q] *= inverse
        values[starts[j]] = inverse
    return definite


@kernel
def tether(rng: Rng, values: Reals, starts: Indices, x: Reals) -> None:
    """Condition on a very noisy observation of `x`, drawn now, which makes the system regular.

    That is a Gibbs step like any other. It only slows the directions that rounding had lost.
    """
    linear = values[starts[x.size] :]
    for j in range(x.size):
        precision = _TETHER * values[starts[j]]
        values[starts[j]] += precision
        linear[j] += precision * x[j] + math.sqrt(precision) * random.normal(rng)


@kernel
def solve(
    rng: Rng, x: Reals, values: Reals, starts: Indices, rows: Indices, with_noise: int
) -> None:
    """The mean, or a draw."""
    linear = values[rows.size :]
    for j in range(x.size):
        x[j] = random.normal(rng) if with_noise else 0.0
    for j in range(x.size - 1, -1, -1):
        variance = values[starts[j]]
        value = linear[j] * variance + x[j] * math.sqrt(variance)
        for q in range(starts[j] + 1, starts[j + 1]):
            value -= values[q] * x[rows[q]]
        x[j] = value


@kernel
def apply_metric(
    vector: Reals,
    places: Indices,
    x: Reals,
    values: Reals,
    starts: Indices,
    rows: Indices,
    way: int,
) -> None:
    """Solve with a square root of the precision, or its transpose, as a `metric.Geometry` does.

    A pivot that rounding has made negative is taken as positive: any metric is valid.
    """
    if way == metric.WHITEN:
        for i in range(x.size):
            x[places[i]] = vector[i]
        for j in range(x.size):
            solved = x[j]
            for q in range(starts[j] + 1, starts[j + 1]):
                x[rows[q]] -= values[q] * solved
            vector[j] = solved * math.sqrt(abs(values[starts[j]]))
        return
    for j in range(x.size - 1, -1, -1):
        value = vector[j] * math.sqrt(abs(values[starts[j]]))
        for q in range(starts[j] + 1, starts[j + 1]):
            value -= values[q] * x[rows[q]]
        x[j] = value
    for i in range(x.size):
        vector[i] = x[places[i]]


@kernel
def log_product(positives: Reals) -> float:
    """The sum of the logarithms, taking few of them."""
    total, product = 0.0, 1.0
    for i in range(positives.size):
        if not 1e-150 < positives[i] < 1e150:
            total += math.log(positives[i])
        else:
            product *= positives[i]
            if not 1e-150 < product < 1e150:
                total, product = total + math.log(product), 1.0
    return total + math.log(product)


@kernel
def scatter(out: Reals, places: Integers, values: Reals) -> None:
    for i in range(values.size):
        out[places[i]] = values[i]


@kernel
def gather(out: Reals, places: Indices, values: Reals) -> None:
    for i in range(out.size):
        out[i] = values[places[i]]
