"""A Newton proposal for each of many independent elements, in passes that can be vectorised."""

import math

from custom_steps.kernels import random, simd
from custom_steps.kernels.frames import Handle, Reals, call, select
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.random import Rng, Words

# In standard deviations. A longer step from a tail has no way back, and is refused.
_LONGEST_DRIFT = 1.5


@inlined
def _drift(slope: float, root: float) -> float:
    """The Newton step, in units of the proposal's spread (Roberts and Tweedie, 1996)."""
    step = slope / root
    return select(abs(step) > _LONGEST_DRIFT, math.copysign(_LONGEST_DRIFT, step), step)


@kernel
def update(rng: Rng, expand: Handle, x: Reals, taylor: Reals, work: Reals, words: Words) -> float:
    """Returns the share accepted.

    `expand(at)` writes their log densities, slopes and curvatures to `taylor`, from index `at` on.
    """
    n = x.size
    old, noise = work[:n], work[n:]
    height, slope, curvature = taylor[:n], taylor[n : 2 * n], taylor[2 * n : 3 * n]
    new_height, new_slope, new_curvature = (
        taylor[3 * n : 4 * n],
        taylor[4 * n : 5 * n],
        taylor[5 * n :],
    )
    call(expand, 0, 0.0)
    for i in range(n):
        noise[i] = random.normal(rng)
    for i in range(n):
        old[i] = x[i]
        root = math.sqrt(curvature[i])
        x[i] += (_drift(slope[i], root) + noise[i]) / root
    call(expand, 3 * n, 0.0)
    random.fill_bits(rng, words)
    for i in range(n):
        root = math.sqrt(new_curvature[i])
        back = (old[i] - x[i]) * root - _drift(new_slope[i], root)
        noise[i] = new_height[i] - height[i] + 0.5 * (noise[i] ** 2 - back**2)
    for i in range(n):
        noise[i] = simd.exp(2 * noise[i]) * new_curvature[i] / curvature[i]
    accepted = 0
    for i in range(n):
        accept = random.as_uniform(words[i]) ** 2 < noise[i]
        x[i] = select(accept, x[i], old[i])
        accepted += accept
    return accepted / n
