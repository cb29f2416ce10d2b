"""A first ellipse for a block: the normal at its mode, by Newton's method on finite differences.

Differences span about one standard deviation, so rounding and small kinks do not disturb them.
"""

import math

from custom_steps.kernels import draws, linalg, loop, metropolis
from custom_steps.kernels.frames import Handle, Reals, call
from custom_steps.kernels.jit import kernel
from custom_steps.kernels.random import Rng

_MOST_ROUNDS = 30
_MOST_RESCALINGS = 30
_PROBES = 60


@kernel
def _height(
    density: Handle, position: Reals, origin: Reals, axes: Reals, i: int, j: int, length: float
) -> float:
    """The log density at `length` times the sum of axes i and j from the origin."""
    n = position.size
    for k in range(n):
        position[k] = origin[k] + length * (axes[i * n + k] + axes[j * n + k])
    return call(density, 0, 0.0)


@kernel
def _measure(
    density: Handle, position: Reals, origin: Reals, axes: Reals, slope: Reals, curvature: Reals
) -> float:
    """Scale the axes to a curvature near one, measure along them, and return the height."""
    n = position.size
    top = _height(density, position, origin, axes, 0, 0, 0.0)
    for i in range(n):
        for _ in range(_MOST_RESCALINGS):
            up = _height(density, position, origin, axes, i, i, 0.5)
            down = _height(density, position, origin, axes, i, i, -0.5)
            slope[i], curvature[i * n + i] = (up - down) / 2, 2 * top - up - down
            own = abs(curvature[i * n + i])
            if 0.3 < own < 3:
                break
            scale = max(0.1, 1 / math.sqrt(max(own, 0.1))) if math.isfinite(own) else 0.1
            for k in range(n):
                axes[i * n + k] *= scale
        for j in range(i):
            both = 2 * top - _height(density, position, origin, axes, i, j, 1.0)
            both -= _height(density, position, origin, axes, i, j, -1.0)
            curvature[i * n + j] = (both - curvature[i * n + i] - curvature[j * n + j]) / 2
    return top


@kernel
def _factorise(curvature: Reals, n: int, spare: Reals) -> float:
    """Factorise in place, with the least damping that allows it. Returns that damping."""
    for damping in (0.0, 0.01, 0.1, 0.5, 1.5, 4.0, 12.0, 100.0):
        loop.copy(spare, curvature)
        for i in range(n):
            spare[i * n + i] += damping
        linalg.cholesky_stack(spare, n, spare)
        if 0 < spare[n * n - 1] < math.inf:
            loop.copy(curvature, spare)
            return damping
    return math.nan


@kernel
def _whiten_axes(axes: Reals, n: int, root: Reals) -> None:
    for i in range(n):
        for k in range(n):
            for j in range(i):
                axes[i * n + k] -= root[i * n + j] * axes[j * n + k]
            axes[i * n + k] /= root[i * n + i]


@kernel
def _climb(
    density: Handle, position: Reals, origin: Reals, axes: Reals, step: Reals, top: float
) -> None:
    """Move the origin to the highest of some multiples of a step."""
    n, best = position.size, 0.0

    def go(length: float) -> None:
        for k in range(n):
            position[k] = origin[k]
            for i in range(n):
                position[k] += length * step[i] * axes[i * n + k]

    for power in range(6, -12, -1):
        go(2.0**power)
        height = call(density, 0, 0.0)
        if top < height < math.inf:
            top, best = height, 2.0**power
        elif best:
            break
    go(best)
    loop.copy(origin, position)


@kernel
def _misses_mass(
    rng: Rng,
    density: Handle,
    position: Reals,
    old: tuple[Reals, Reals],
    new: tuple[Reals, Reals],
    top: float,
) -> bool:
    """Whether the old ellipse reaches high ground, such as another mode, outside the new one."""
    for _ in range(_PROBES):
        draws.correlated(rng, position, old[0], old[1], 1.5)
        fall = top - call(density, 0, 0.0)
        for i in range(position.size):
            position[i] -= new[0][i]
        if fall < 6 + position.size and linalg.whiten(position, new[1], position) > 2 * fall + 50:
            return True
    return False


@kernel
def fit(
    rng: Rng, density: Handle, position: Reals, centre: Reals, factor: Reals, work: Reals
) -> bool:
    """Set `centre` and the Cholesky `factor` if the fit is sound. The position stays as it is."""
    n = position.size
    kept, origin, slope, matrices = work[:n], work[n : 2 * n], work[2 * n : 3 * n], work[3 * n :]
    axes, curvature, spare = matrices[: n * n], matrices[n * n : 2 * n * n], matrices[2 * n * n :]
    loop.copy(kept, position)
    loop.copy(origin, position)
    for k in range(n * n):
        axes[k], curvature[k] = factor[(k % n) * n + k // n], 0.0
    settled, top = False, 0.0
    for round_number in range(_MOST_ROUNDS):
        top = _measure(density, position, origin, axes, slope, curvature)
        damping = _factorise(curvature, n, spare)
        if math.isnan(damping):
            break
        _whiten_axes(axes, n, curvature)
        distance = linalg.whiten(slope, curvature, slope)
        _climb(density, position, origin, axes, slope, top)
        if round_number and damping == 0 and distance < 0.1 * n:
            settled = True
            break
    for k in range(n * n):
        spare[k] = 0.0
        for i in range(n):
            spare[k] += axes[i * n + k // n] * axes[i * n + k % n]
    linalg.cholesky_stack(spare, n, spare)
    settled = settled and 0 < spare[n * n - 1] < math.inf
    settled = settled and not _misses_mass(
        rng, density, position, (centre, factor), (origin, spare), top
    )
    if settled:
        loop.copy(centre, origin)
        loop.copy(factor, spare)
    loop.copy(position, kept)
    call(density, metropolis.STORE_ONLY, 0.0)
    return settled
