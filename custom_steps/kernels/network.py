"""An exact joint draw from a network of discrete tables: eliminate forwards, then draw backwards.

`structure.elimination.Schedule` describes the integer arrays. Tables are multiplied as scaled
probabilities, and again as logarithms if any product comes near underflow. Where every node has the
same number of values, passing it as a literal `width` unrolls the inner loops; otherwise it is 0.
"""

import math

from numba import int64, uint64

from custom_steps.kernels import discrete, faults, random, simd, special
from custom_steps.kernels.frames import Indices, Integers, Reals, select
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.random import Rng

_SMALL = 1e-150
_LOG_SMALL = math.log(_SMALL)
_NODE, _OWN, _PRODUCT, _MESSAGE, _VALUES, _SUMS, _TABLES, _NEIGHBOURS, _BUCKET = range(9)


@inlined
def _shift(out: Reals, logs: Reals, start: int, length: int) -> None:
    largest = -1e308
    for k in range(length):
        entry = discrete.usable(logs[uint64(start + k)])
        largest = select(entry > largest, entry, largest)
    for k in range(length):
        out[uint64(start + k)] = discrete.usable(logs[uint64(start + k)]) - largest


@inlined
def _rescale(out: Reals, logs: Reals, segments: Indices, nodes: int, width: int) -> None:
    """Shift each table to a maximum of zero."""
    for s in range(nodes if width else 0):
        _shift(out, logs, s * width, width)
    for s in range(nodes if width else 0, segments.size - 1):
        _shift(out, logs, int64(segments[s]), int64(segments[s + 1] - segments[s]))


@kernel
def _exponentiate(values: Reals) -> bool:
    """True if no possible entry is near underflow."""
    safe = True
    for i in range(values.size):
        safe &= (values[i] > _LOG_SMALL) | (values[i] == -math.inf)
        values[i] = simd.exp(values[i])
    return safe


@inlined
def _eliminate(
    work: Reals, buckets: Indices, inputs: Indices, patterns: Indices, width: int, in_logs: bool
) -> bool:
    """False if a product of probabilities came near underflow."""
    smallest, next_input = 1.0, 0
    for b in range(buckets.size // _BUCKET):
        bucket = buckets[uint64(b * _BUCKET) :]
        values, own, tables = (
            width or int64(bucket[_VALUES]),
            int64(bucket[_OWN]),
            int64(bucket[_TABLES]),
        )
        whole = 0.0
        for c in range(int64(bucket[_SUMS])):
            product, source = bucket[_PRODUCT] + c * values, own
            for t in range(next_input, next_input + 2 * tables, 2):
                table, pattern = inputs[uint64(t)], inputs[uint64(t + 1)] + c * values
                for k in range(values):
                    entry, so_far = (
                        work[table + patterns[uint64(pattern + k)]],
                        work[uint64(source + k)],
                    )
                    work[uint64(product + k)] = entry = (
                        so_far + entry if in_logs else so_far * entry
                    )
                    smallest = select((entry > 0) & (entry < smallest), entry, smallest)
                source = product
            total = -math.inf if in_logs else 0.0
            for k in range(values):
                work[uint64(product + k)] = entry = work[uint64(source + k)]
                total = special.logaddexp(total, entry) if in_logs else total + entry
            message = uint64(bucket[_MESSAGE] + c)
            if bucket[_NEIGHBOURS] == 1:
                total = total + work[message] if in_logs else total * work[message]
            work[message] = total
            smallest = select((total > 0) & (total < smallest), total, smallest)
            whole += total
        next_input += 2 * tables
        if not in_logs and whole > 0 and not 1e-20 < whole < 1e20:
            for c in range(int64(bucket[_SUMS])):
                work[uint64(bucket[_MESSAGE] + c)] /= whole
    return smallest > _SMALL


@kernel
def _eliminate_in_logs(
    work: Reals,
    logs: Reals,
    segments: Indices,
    buckets: Indices,
    inputs: Indices,
    patterns: Indices,
) -> None:
    """Leaves each node's conditionals as probabilities, as the other way does."""
    width = int64(0)
    _rescale(work, logs, segments, buckets.size // _BUCKET, width)
    _eliminate(work, buckets, inputs, patterns, width, True)
    for b in range(0, buckets.size, _BUCKET):
        values = int64(buckets[b + _VALUES])
        for c in range(int64(buckets[b + _SUMS])):
            start = buckets[b + _PRODUCT] + c * values
            _shift(work, work, start, values)
            _exponentiate(work[start : start + values])


@inlined
def draw(
    rng: Rng,
    status: Integers,
    chosen: Integers,
    logs: Reals,
    work: Reals,
    segments: Indices,
    buckets: Indices,
    inputs: Indices,
    scopes: Indices,
    patterns: Indices,
    width: int,
) -> None:
    """Set `chosen` to the index of each node's value."""
    _rescale(work, logs, segments, chosen.size, width)
    if not (
        _exponentiate(work[: logs.size])
        and _eliminate(work, buckets, inputs, patterns, width, False)
    ):
        _eliminate_in_logs(work, logs, segments, buckets, inputs, patterns)
    scope = scopes.size
    for b in range(chosen.size - 1, -1, -1):
        bucket = buckets[uint64(b * _BUCKET) :]
        start = int64(bucket[_PRODUCT])
        for _ in range(bucket[_NEIGHBOURS]):
            scope -= 2
            start += chosen[scopes[uint64(scope)]] * scopes[uint64(scope + 1)]
        index = random.choice(rng, work, start, width or int64(bucket[_VALUES]))
        if index < 0:
            faults.report(status, faults.NO_POSSIBLE_VALUE)
        chosen[bucket[_NODE]] = max(index, 0)
