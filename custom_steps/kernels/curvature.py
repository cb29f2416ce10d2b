"""A dense metric for `newton`: the Cholesky `factor` of a block's average curvature."""

import math

from custom_steps.kernels import linalg, loop, newton
from custom_steps.kernels.frames import Handle, Reals, call
from custom_steps.kernels.jit import kernel, vectorised


@vectorised
def apply(vector: Reals, factor: Reals, way: int) -> None:
    n = vector.size
    if way == newton.WHITEN:
        linalg.whiten(vector, factor, vector)
        return
    for i in range(n - 1, -1, -1):
        row = factor[i * n :]
        vector[i] = solved = vector[i] / row[i]
        for j in range(i):
            vector[j] -= row[j] * solved


@kernel
def measure(
    density: Handle,
    position: Reals,
    gradient: Reals,
    factor: Reals,
    curvature: Reals,
    trial: Reals,
    share: float,
) -> None:
    """Blend a `share` of the present curvature, by central differences, into the average."""
    n = position.size
    for j in range(n):
        centre = position[j]
        known = curvature[j * n + j]
        h = min(1e-4 / math.sqrt(known), 1e-3) if known > 0 else 1e-6
        h += 1e-12 * abs(centre)
        for i in range(n):
            trial[j * n + i] = (1 - share) * curvature[j * n + i]
        for side in (-1.0, 1.0):
            position[j] = centre + side * h
            weight = share * side / (2 * h) if math.isfinite(call(density, 0, 0.0)) else math.nan
            for i in range(n):
                trial[j * n + i] -= weight * gradient[i]
        position[j] = centre
    for k in range(n * n):
        if not math.isfinite(trial[k]):
            return
    loop.copy(curvature, trial)
    # Rounding can make a curvature indefinite, and so can a density that is not concave.
    for damping in (1e-12, 1e-9, 1e-6, 1e-4, 1e-2, 0.1, 1.0, 10.0, 1e3):
        if _factorise(trial, curvature, n, damping):
            if damping > 1e-6:
                _factorise(trial, curvature, n, 3 * damping)
            loop.copy(factor, trial)
            return


@kernel
def _factorise(out: Reals, curvature: Reals, n: int, damping: float) -> bool:
    loop.copy(out, curvature)
    for k in range(0, n * n, n + 1):
        out[k] = abs(out[k]) * (1 + damping) + 1e-16
    linalg.cholesky_stack(out, n, out)
    return out[n * n - 1] > 0
