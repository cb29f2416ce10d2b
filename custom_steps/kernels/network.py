"""An exact joint draw from a network of discrete tables: eliminate forwards, then draw backwards.

`structure.networks.Schedule` describes the integer arrays. Tables are multiplied as scaled
probabilities, and again as logarithms if any product comes near underflow.
"""

import math

from numba import int64, uint32

from custom_steps.kernels import discrete, faults, random, special
from custom_steps.kernels.frames import Integers, Reals
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.random import Rng
from custom_steps.kernels.sparse import Indices

_SMALL = 1e-150
_LOG_SMALL = math.log(_SMALL)
_BUCKET = 6


@kernel
def _rescale(logs: Reals, segments: Indices, out: Reals) -> bool:
    """Shift each table to a maximum of zero. True if no possible entry is then near underflow."""
    safe = True
    for s in range(segments.size - 1):
        largest = -1e308
        for i in range(segments[s], segments[s + 1]):
            out[i] = discrete.usable(logs[i])
            largest = out[i] if out[i] > largest else largest
        for i in range(segments[s], segments[s + 1]):
            out[i] -= largest
            safe &= (out[i] > _LOG_SMALL) | (out[i] == -math.inf)
    return safe


@inlined
def _eliminate(
    work: Reals, buckets: Indices, inputs: Indices, patterns: Indices, in_logs: bool
) -> bool:
    """False if a product of probabilities came near underflow."""
    safe, next_input = True, 0
    for b in range(0, buckets.size, _BUCKET):
        values, entries, start, tables = (
            buckets[b + 1],
            buckets[b + 2],
            buckets[b + 3],
            buckets[b + 4],
        )
        own = inputs[next_input : next_input + 2 * tables]
        next_input += 2 * tables
        message = start + entries
        whole, end = 0.0, message
        for first in range(0, entries, values):
            total = -math.inf if in_logs else 0.0
            for e in range(first, first + values):
                product = 0.0 if in_logs else 1.0
                for t in range(0, own.size, 2):
                    entry = work[own[t] + patterns[own[t + 1] + e]]
                    product = product + entry if in_logs else product * entry
                    safe &= (product > _SMALL) | (product == 0)
                work[start + e] = product
                total = special.logaddexp(total, product) if in_logs else total + product
            work[end] = total
            whole, end = whole + total, end + uint32(1)
        if not in_logs and (0 < whole < 1e-20 or whole > 1e20):
            for i in range(message, end):
                work[i] /= whole
    return safe


@kernel
def draw(
    rng: Rng,
    status: Integers,
    chosen: Reals,
    logs: Reals,
    segments: Indices,
    work: Reals,
    buckets: Indices,
    inputs: Indices,
    scopes: Indices,
    patterns: Indices,
) -> None:
    """Set `chosen` to the index of each free node's value."""
    safe = _rescale(logs, segments, work)
    if safe:
        for i in range(logs.size):
            work[i] = special.exp(work[i])
        safe = _eliminate(work, buckets, inputs, patterns, False)
    if not safe:
        _rescale(logs, segments, work)
        _eliminate(work, buckets, inputs, patterns, True)
    scope = scopes.size
    for b in range(buckets.size - _BUCKET, -1, -_BUCKET):
        node, values, start = buckets[b], buckets[b + 1], int64(buckets[b + 3])
        for _ in range(buckets[b + 5]):
            scope -= 2
            start += int(chosen[scopes[scope]]) * scopes[scope + 1] * values
        weights = work[start : start + values]
        index = random.choice(rng, weights) if safe else discrete.pick(rng, status, weights)
        if index < 0:
            faults.report(status, faults.NO_POSSIBLE_VALUE)
        chosen[node] = max(index, 0)
