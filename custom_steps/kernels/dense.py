"""A dense metric: the `axes` of an ellipse, as the rows of a lower triangular matrix.

All that is learnt, from curvature or from draws, is a precision matrix in the present whitened
coordinates. So each measurement refines the last, and no scale or correlation is too extreme.
"""

import math
from typing import NamedTuple

from numba import int64

from custom_steps.kernels import linalg, loop, metric
from custom_steps.kernels.frames import Handle, Reals, call
from custom_steps.kernels.jit import kernel, vectorised

_MOST_RESCALINGS = 30


class Dense(NamedTuple):
    axes: Reals
    centre: Reals
    # Scratch: two matrices and three vectors.
    precision: Reals
    root: Reals
    origin: Reals
    spans: Reals
    slope: Reals
    # Of the whitened draws in the present window.
    mean: Reals
    scatter: Reals


@vectorised
def apply(vector: Reals, axes: Reals, way: int) -> None:
    n = vector.size
    if way == metric.WHITEN:
        for i in range(n - 1, -1, -1):
            axis, total = axes[i * n :], 0.0
            for k in range(i + 1):
                total += axis[k] * vector[k]
            vector[i] = total
        return
    for i in range(n):
        axis, length = axes[i * n :], vector[i]
        vector[i] = 0.0
        for k in range(i + 1):
            vector[k] += length * axis[k]


@vectorised
def locate(out: Reals, position: Reals, d: Dense) -> None:
    """The whitened coordinates of a position, measured from the centre."""
    n = out.size
    for i in range(n):
        out[i] = position[i] - d.centre[i]
    for i in range(n - 1, -1, -1):
        axis = d.axes[i * n :]
        out[i] = length = out[i] / axis[i]
        for k in range(i):
            out[k] -= length * axis[k]


@kernel
def _factorise(d: Dense, damping: float) -> bool:
    n = d.centre.size
    loop.copy(d.root, d.precision)
    for k in range(0, n * n, n + 1):
        d.root[k] = abs(d.root[k]) * (1 + damping)
    linalg.cholesky_stack(d.root, n, d.root)
    return 0 < d.root[n * n - 1] < math.inf


@vectorised
def _reshape(d: Dense) -> bool:
    """Turn the axes so that `precision` becomes the unit matrix. False if it had to be damped.

    Rounding can make it indefinite, and so can a density that is not concave.
    """
    n = d.centre.size
    for damping in (0.0, 1e-6, 1e-4, 1e-2, 0.1, 1.0, 10.0, 1e3):
        if _factorise(d, damping) and (damping == 0 or _factorise(d, 3 * damping)):
            is_sound = damping == 0
            for i in range(n):
                axis = d.axes[i * n :]
                for j in range(i):
                    other, multiple = d.axes[j * n :], d.root[i * n + j]
                    for k in range(j + 1):
                        axis[k] -= multiple * other[k]
                for k in range(i + 1):
                    axis[k] /= d.root[i * n + i]
                is_sound &= d.precision[i * n + i] > 0
            linalg.whiten(d.slope, d.root, d.slope)
            return is_sound
    return False


@kernel
def _height(density: Handle, position: Reals, d: Dense, i: int, j: int, share: float) -> float:
    """The log density at a share of the spans of axes i and j from the origin."""
    n = position.size
    for k in range(n):
        along = d.spans[i] * d.axes[i * n + k] + d.spans[j] * d.axes[j * n + k]
        position[k] = d.origin[k] + share * along
    return call(density, 0, 0.0)


@kernel
def _measure_axis(
    density: Handle, position: Reals, gradient: Reals, d: Dense, i: int, top: float
) -> float:
    """Find a span of about one standard deviation, and return the second difference over it.

    Rounding and small kinks do not disturb so wide a difference. The gradient's goes to `root`.
    """
    n, has_met_a_wall, bend = position.size, False, math.nan
    change, d.spans[i] = d.root[i * n : i * n + gradient.size], 1.0
    for _ in range(_MOST_RESCALINGS):
        up = _height(density, position, d, i, i, 0.5)
        loop.copy(change, gradient)
        down = _height(density, position, d, i, i, -0.5)
        bend, d.slope[i] = 2 * top - up - down, (up - down) / (2 * d.spans[i])
        if abs(bend) < 3 and (abs(bend) > 0.3 or has_met_a_wall):
            break
        has_met_a_wall |= not math.isfinite(bend)
        d.spans[i] *= max(0.1, max(abs(bend), 0.1) ** -0.5) if math.isfinite(bend) else 0.1
    metric.add_multiple(change, gradient, -1.0, change)
    apply(change, d.axes, int64(metric.WHITEN))
    return bend


@kernel
def measure(
    density: Handle, position: Reals, gradient: Reals, vector: Reals, d: Dense, share: float
) -> bool:
    """The curvature, from differences of the gradient if there is one, or else of the density."""
    n, p = position.size, d.precision
    loop.copy(d.origin, position)
    top = call(density, 0, 0.0)
    for i in range(n):
        p[i * n + i] = _measure_axis(density, position, gradient, d, i, top)
        for j in range(i):
            if gradient.size:
                p[i * n + j] = (d.root[i * n + j] * d.spans[j] + d.root[j * n + i] * d.spans[i]) / 4
            else:
                both = 2 * top - _height(density, position, d, i, j, 1.0)
                both -= _height(density, position, d, i, j, -1.0)
                p[i * n + j] = (both - p[i * n + i] - p[j * n + j]) / 2
    loop.copy(position, d.origin)
    for i in range(n):
        own = d.root[i * n + i] * d.spans[i] / 2 if gradient.size else p[i * n + i]
        p[i * n + i] = 0.01 if abs(own) < 0.01 else own  # A flat axis must keep a finite length.
        for j in range(i + 1):
            p[i * n + j] *= share / (d.spans[i] * d.spans[j])
        p[i * n + i] += 1 - share
    is_sound = _reshape(d)
    loop.copy(vector, d.slope)
    return is_sound


@kernel
def learn_from_draws(position: Reals, moved: float, d: Dense, window: metric.Window) -> bool:
    """Count in a draw. True when a window's mean and covariance have become the metric."""
    n, z, seen = position.size, d.slope, window.draws + 1
    window.draws, window.moves = seen, window.moves + (moved != 0)
    locate(z, position, d)
    metric.add_multiple(z, z, -1.0, d.mean)
    for i in range(n):
        for j in range(i + 1):
            before = d.scatter[i * n + j] if seen > 1 else 0.0
            d.scatter[i * n + j] = before + z[i] * z[j] * (seen - 1) / seen
    metric.add_multiple(d.mean, d.mean, 1 / seen, z)
    # A few moves span a subspace, which the chain would never leave if it trusted them.
    trust = min(1 - 1e-9, window.moves / (5 * n))
    if not metric.is_complete(window):
        return False
    # This is twice the Kullback-Leibler divergence between the window's normal and the metric's.
    divergence = metric.dot(d.mean, d.mean) - n
    for i in range(n):
        for j in range(i + 1):
            covariance = d.scatter[i * n + j] * (1 if i == j else trust) / seen
            d.scatter[i * n + j] = d.scatter[j * n + i] = covariance
    linalg.cholesky_stack(d.root, n, d.scatter)
    for k in range(0, n * n, n + 1):
        divergence += d.scatter[k] - 2 * math.log(d.root[k])
    # As for James and Stein, the metric keeps the share of the gap that chance could explain.
    share = 1 - n * (n + 3) / seen / divergence
    if not 0 < share <= 1 or divergence == math.inf:
        return False
    for k in range(n * n):
        d.scatter[k] = share * d.scatter[k] + (1 - share) * (k % (n + 1) == 0)
    apply(d.mean, d.axes, int64(metric.DISPLACE))
    metric.add_multiple(d.centre, d.centre, share, d.mean)
    linalg.inverse_stack(d.precision, n, d.scatter)
    _reshape(d)
    for i in range(n):
        d.mean[i] = 0.0
    return True


@kernel
def typical_step(axes: Reals, scale: Reals, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += axes[i * n + i]
    return scale[0] * total / n
