"""An exact joint draw from a network of discrete tables: eliminate forwards, then draw backwards.

`structure.elimination.Schedule` describes the integer arrays. Tables are multiplied as scaled
probabilities, or as logarithms if a product comes near underflow. Where every node has the same
number of values, passing it as a literal `width` unrolls the inner loops; otherwise it is 0.
"""

import math

from numba import int64, uint64

from custom_steps.kernels import discrete, faults, random, simd, special
from custom_steps.kernels.frames import Indices, Integers, Reals, select
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.random import Rng, Words

_SMALL = 1e-150  # The product of two larger numbers cannot underflow.
_LOG_SMALL = math.log(_SMALL)
_SLOT, _OWN, _PRODUCT, _MESSAGE, _VALUES, _SUMS, _TABLES, _NEIGHBOURS, _COPIES, _BUCKET = range(10)


@inlined
def _shift(out: Reals, logs: Reals, start: int, length: int) -> float:
    """Shift a table to a maximum of zero, and return the old one."""
    largest = -1e300
    for k in range(length):
        entry = discrete.usable(logs[uint64(start + k)])
        largest = select(entry > largest, entry, largest)
    for k in range(length):
        out[uint64(start + k)] = discrete.usable(logs[uint64(start + k)]) - largest
    return largest


@inlined
def _shift_all(out: Reals, logs: Reals, starts: Indices, uses: Reals, width: int) -> float:
    log_scale = 0.0
    for s in range(uses.size):
        start, length = int64(starts[s]), int64(starts[s + 1] - starts[s])
        if length == width:
            log_scale += uses[s] * _shift(out, logs, start, width)
        else:
            log_scale += uses[s] * _shift(out, logs, start, length)
    return log_scale


@kernel
def _exponentiate(values: Reals) -> bool:
    """True if no possible entry is near underflow."""
    safe = True
    for i in range(values.size):
        safe &= (values[i] > _LOG_SMALL) | (values[i] == -math.inf)
        values[i] = simd.exp(values[i])
    return safe


@inlined
def _hand_out(work: Reals, start: int, own_entries: Indices) -> None:
    own = work[start:]
    for i in range(own_entries.size):
        own[i] = work[own_entries[i]]


@inlined
def _is_small(x: float) -> bool:
    return (x > 0) & (x < _SMALL)


@inlined
def _sum_bucket(
    work: Reals,
    bucket: Indices,
    inputs: Indices,
    patterns: Indices,
    counts: tuple[int, int, int, int],
    in_logs: bool,
) -> tuple[float, bool]:
    """Sum a node out. Returns the sum of its message, and whether anything is near underflow.

    Probabilities are left as running sums over the node's values, ready to be drawn from.
    """
    values, sums, tables, neighbours = counts
    whole, small = 0.0, False
    for c in range(sums):
        total = -math.inf if in_logs else 0.0
        for k in range(values):
            entry = work[uint64(bucket[_OWN] + k)]
            for t in range(tables):
                small |= (t > 0) & _is_small(entry)
                pattern = uint64(inputs[2 * t + 1] + c * values + k)
                other = work[inputs[2 * t] + patterns[pattern]]
                entry = entry + other if in_logs else entry * other
            total = special.logaddexp(total, entry) if in_logs else total + entry
            work[uint64(bucket[_PRODUCT] + c * values + k)] = entry if in_logs else total
        message, small = uint64(bucket[_MESSAGE] + c), small | _is_small(total)
        if neighbours == 1:
            total = total + work[message] if in_logs else total * work[message]
        work[message], small = total, small | _is_small(total)
        whole += total
    return whole, small


@inlined
def _counts(bucket: Indices, width: int) -> tuple[int, int, int, int]:
    values = width or int64(bucket[_VALUES])
    return values, int64(bucket[_SUMS]), int64(bucket[_TABLES]), int64(bucket[_NEIGHBOURS])


@inlined
def sum_out(
    work: Reals,
    logs: Reals,
    buckets: Indices,
    inputs: Indices,
    patterns: Indices,
    own_entries: Indices,
    starts: Indices,
    uses: Reals,
    width: int,
) -> float:
    """The log of the network's total weight, or NaN if a product came near underflow."""
    log_total = _shift_all(work, logs, starts, uses, width)
    if not _exponentiate(work[: logs.size]):
        return math.nan
    _hand_out(work, logs.size, own_entries)
    link = width, width, int64(1), int64(1)  # The counts along a chain.
    for b in range(0, buckets.size, _BUCKET):
        bucket = buckets[uint64(b) :]
        counts = _, sums, tables, neighbours = _counts(bucket, width)
        if width and tables == neighbours == 1:
            whole, small = _sum_bucket(work, bucket, inputs, patterns, link, False)
        else:
            whole, small = _sum_bucket(work, bucket, inputs, patterns, counts, False)
        inputs = inputs[uint64(2 * tables) :]
        if neighbours == 0 or not 1e-20 < whole < 1e20:
            log_total += bucket[_COPIES] * math.log(whole)
            for c in range(sums if whole > 0 else 0):
                work[uint64(bucket[_MESSAGE] + c)] /= whole
                small |= _is_small(work[uint64(bucket[_MESSAGE] + c)])
        if small:
            return math.nan
    return log_total


@kernel
def sum_out_in_logs(
    work: Reals,
    logs: Reals,
    buckets: Indices,
    inputs: Indices,
    patterns: Indices,
    own_entries: Indices,
    starts: Indices,
    uses: Reals,
) -> float:
    """The same, slowly and whatever the weights."""
    width = int64(0)
    log_total = _shift_all(work, logs, starts, uses, width)
    _hand_out(work, logs.size, own_entries)
    for b in range(0, buckets.size, _BUCKET):
        bucket = buckets[uint64(b) :]
        counts = values, sums, tables, neighbours = _counts(bucket, width)
        whole, _ = _sum_bucket(work, bucket, inputs, patterns, counts, True)
        inputs = inputs[uint64(2 * tables) :]
        log_total += bucket[_COPIES] * whole if neighbours == 0 else 0.0
        for start in range(bucket[_PRODUCT], bucket[_PRODUCT] + sums * values, values):
            _shift(work, work, start, values)
            _exponentiate(work[start : start + values])
            for k in range(start + 1, start + values):
                work[k] += work[k - 1]
    return log_total


@inlined
def _sums_start(
    chosen: Indices, bucket: Indices, scope: Indices, neighbours: int, copy: int
) -> int:
    """Where a node's running sums are, given the values of its neighbours."""
    start = uint64(bucket[_PRODUCT])
    for s in range(neighbours):
        start += chosen[scope[2 * s] + copy] * scope[2 * s + 1]
    return start


@inlined
def _draw_node(
    chosen: Indices,
    words: Words,
    work: Reals,
    bucket: Indices,
    scope: Indices,
    values: int,
    neighbours: int,
) -> bool:
    possible = True
    for copy in range(uint64(bucket[_COPIES])):
        start, slot = _sums_start(chosen, bucket, scope, neighbours, copy), bucket[_SLOT] + copy
        total = work[start + uint64(values - 1)]
        threshold, index = random.as_uniform(words[slot]) * total, 0
        for k in range(values - 1):
            index += work[start + uint64(k)] <= threshold
        chosen[slot] = index
        possible &= total > 0
    return possible


@inlined
def draw_back(
    rng: Rng,
    status: Integers,
    chosen: Indices,
    words: Words,
    work: Reals,
    buckets: Indices,
    scopes: Indices,
    width: int,
) -> None:
    """Once the nodes are summed out, set `chosen` to the index of each one's value."""
    random.fill_bits(rng, words)
    end, possible = scopes.size, True
    for b in range(buckets.size - _BUCKET, -1, -_BUCKET):
        bucket = buckets[uint64(b) :]
        values, _, _, neighbours = _counts(bucket, width)
        end -= 2 * neighbours
        scope = scopes[uint64(end) :]
        if neighbours == 1:
            possible &= _draw_node(chosen, words, work, bucket, scope, values, int64(1))
        else:
            possible &= _draw_node(chosen, words, work, bucket, scope, values, neighbours)
    if not possible:
        faults.report(status, faults.NO_POSSIBLE_VALUE)


@kernel
def log_chances(
    out: Reals, chosen: Indices, work: Reals, buckets: Indices, scopes: Indices
) -> None:
    """After `draw_back`, the log probability with which it drew each node's value."""
    for b in range(0, buckets.size, _BUCKET):
        bucket = buckets[b:]
        values, _, _, neighbours = _counts(bucket, 0)
        for copy in range(uint64(bucket[_COPIES])):
            sums = work[_sums_start(chosen, bucket, scopes, neighbours, copy) :]
            k = int64(chosen[bucket[_SLOT] + copy])
            chance = (sums[k] - (sums[k - 1] if k else 0.0)) / sums[values - 1]
            out[bucket[_SLOT] + copy] = math.log(chance)
        scopes = scopes[2 * neighbours :]


@kernel
def place(x: Reals, elements: Indices, slots: Indices, chosen: Indices, lowest: float) -> None:
    for i in range(elements.size):
        x[elements[i]] = lowest + chosen[slots[i]]
