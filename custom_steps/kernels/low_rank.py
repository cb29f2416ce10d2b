"""A metric of a scale for each element, corrected along a few directions.

It is the normal nearest to the density in Fisher's divergence (Seyboldt and others, 2026). Under a
perfect metric, a whitened draw and its gradient add up to zero. So the directions in which their
sum varies most are those to correct.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from custom_steps.kernels import linalg, loop, metric
from custom_steps.kernels.frames import Handle, Reals, call
from custom_steps.kernels.jit import kernel, vectorised
from custom_steps.kernels.metric import add_multiple, dot

_FIRST_WINDOW, _DRAWS_PER_DIRECTION = 10, 4
_LEAST_MISFIT = 2.0  # The variance of that sum, where a length is wrong by a factor of about two.
_POWER_ITERATIONS, _MEAN_ITERATIONS = 6, 25


@dataclass
class Window:
    """The draws that a metric is estimated from. Each window is half as long again."""

    length: float = _FIRST_WINDOW
    draws: float = 0
    rank: float = 0
    is_begun: float = 0


class LowRank(NamedTuple):
    scales: Reals
    directions: Reals  # Orthonormal rows.
    root: Reals  # A square root of the covariance along them.
    # Evenly spaced ones from the present window, as rows.
    draws: Reals
    gradients: Reals
    # Scratch: a number for each row, and three matrices like `root`.
    weights: Reals
    upper: Reals
    lower: Reals
    inverse: Reals


@vectorised
def _project(out: Reals, rows: Reals, vector: Reals) -> None:
    for k in range(out.size):
        row, total = rows[k * vector.size :], 0.0
        for i in range(vector.size):
            total += row[i] * vector[i]
        out[k] = total


@kernel
def _add_rows(vector: Reals, rows: Reals, weights: Reals, sign: float) -> None:
    for k in range(weights.size):
        row, weight = rows[k * vector.size :], sign * weights[k]
        for i in range(vector.size):
            vector[i] += weight * row[i]


@kernel
def apply(vector: Reals, m: LowRank, window: Window, way: int) -> None:
    rank, whitens = int(window.rank), way == metric.WHITEN
    for i in range(vector.size * whitens):
        vector[i] *= m.scales[i]
    along, change = m.weights[:rank], m.weights[rank : 2 * rank]
    _project(along, m.directions, vector)
    for j in range(rank):
        change[j] = -along[j]
        for k in range(rank):
            change[j] += m.root[k * rank + j if whitens else j * rank + k] * along[k]
    _add_rows(vector, m.directions, change, 1.0)
    for i in range(vector.size * (not whitens)):
        vector[i] *= m.scales[i]


@kernel
def _standardise(m: LowRank, count: int) -> None:
    """Each squared scale is sd(position) / sd(gradient). The rows are centred and rescaled."""
    n = m.scales.size
    for i in range(n):
        ratio = 1.0
        for values in (m.gradients[i : count * n : n], m.draws[i : count * n : n]):
            mean, squares = 0.0, 0.0
            for k in range(count):
                mean += (values[k] - mean) / (k + 1)
            for k in range(count):
                values[k] -= mean
                squares += values[k] ** 2
            ratio = squares / ratio
        m.scales[i] = ratio**0.25 if 0 < ratio < math.inf else m.scales[i]
        for k in range(i, count * n, n):
            m.draws[k] /= m.scales[i]
            m.gradients[k] *= m.scales[i]


@kernel
def _find_direction(m: LowRank, count: int, rank: int) -> float:
    """The power method, apart from the earlier directions. Returns the misfit along the new one."""
    n, weights, length = m.scales.size, m.weights[:count], 0.0
    direction, earlier = m.directions[rank * n : (rank + 1) * n], m.weights[count : count + rank]
    for k in range(count):
        weights[k] = math.cos((k + 0.5) * (rank + 1.0))
    for _ in range(_POWER_ITERATIONS):
        loop.clear(direction)
        _add_rows(direction, m.draws, weights, 1.0)
        for _ in range(2):  # Once leaves a rounding error that may be all there is.
            _project(earlier, m.directions, direction)
            _add_rows(direction, m.directions, earlier, -1.0)
        length = math.sqrt(dot(direction, direction))
        for i in range(n):
            direction[i] /= length
        _project(weights, m.draws, direction)
    return dot(weights, weights) / count


@kernel
def _covariance(out: Reals, m: LowRank, rows: Reals, count: int, rank: int) -> None:
    n, along = m.scales.size, m.weights[:rank]
    for k in range(rank * rank):
        out[k] = 1e-6 * (k % (rank + 1) == 0)
    for k in range(count):
        _project(along, m.directions, rows[k * n : (k + 1) * n])
        for j in range(rank * rank):
            out[j] += along[j // rank] * along[j % rank] / count


@kernel
def _correct(m: LowRank, count: int, rank: int) -> bool:
    """The geometric mean of the draws' covariance and the inverse of the gradients'.

    It is the limit of taking their arithmetic and harmonic means in turn.
    """
    size = rank * rank
    upper, lower, inverse, root = m.upper[:size], m.lower[:size], m.inverse[:size], m.root[:size]
    _covariance(upper, m, m.draws, count, rank)
    _covariance(lower, m, m.gradients, count, rank)  # It is kept as a precision.
    for _ in range(_MEAN_ITERATIONS):
        loop.copy(root, upper)
        linalg.inverse_stack(inverse, rank, root)
        loop.copy(root, lower)
        for k in range(size):
            lower[k] = (lower[k] + inverse[k]) / 2
        linalg.inverse_stack(inverse, rank, root)
        for k in range(size):
            upper[k] = (upper[k] + inverse[k]) / 2
    linalg.cholesky_stack(root, rank, upper)
    return 0 < root[size - 1] < math.inf


@kernel
def measure(
    density: Handle, position: Reals, gradient: Reals, m: LowRank, window: Window, way: int
) -> None:
    n = position.size
    if way == metric.AFRESH:
        window.length, window.draws, window.rank, window.is_begun = _FIRST_WINDOW, 0, 0, 0
    stride = 1 + int(window.length - 1) // (m.draws.size // n)
    count, phase = divmod(int(window.draws), stride)
    if phase == 0:
        call(density, 0, 0.0)
        loop.copy(m.draws[count * n :], position)
        loop.copy(m.gradients[count * n :], gradient)
    for i in range(n * (not window.is_begun)):
        m.scales[i] = min(abs(gradient[i]) ** -0.5, 1.0) if math.isfinite(gradient[i]) else 1.0
    window.draws, window.is_begun, count = window.draws + 1, 1, count + 1
    if window.draws < int(window.length):
        return
    window.draws, window.length, rank = 0, 1.5 * window.length, 0
    _standardise(m, count)
    most = min(m.directions.size // n, (count - 20) // _DRAWS_PER_DIRECTION)
    add_multiple(m.draws, m.draws, 1.0, m.gradients)
    # Chance alone gives a largest misfit of this many times the average (Marchenko and Pastur).
    chance = (1 + math.sqrt(n / count)) ** 2
    rest = dot(m.draws[: count * n], m.draws[: count * n]) / count
    while rank < most:
        misfit = _find_direction(m, count, rank)
        rest -= misfit
        if not misfit > _LEAST_MISFIT + chance * rest / n:
            break
        rank += 1
    add_multiple(m.draws, m.draws, -1.0, m.gradients)
    window.rank = rank if rank and _correct(m, count, rank) else 0
