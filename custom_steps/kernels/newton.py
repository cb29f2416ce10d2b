"""A Newton proposal for each of many independent elements, in passes that can be vectorised."""

import math

from custom_steps.kernels import random, simd
from custom_steps.kernels.frames import Handle, Reals, call, select
from custom_steps.kernels.jit import kernel
from custom_steps.kernels.random import Rng, Words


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
        x[i] += (slope[i] + noise[i] * math.sqrt(curvature[i])) / curvature[i]
    call(expand, 3 * n, 0.0)
    random.fill_bits(rng, words)
    for i in range(n):
        back = (old[i] - x[i]) * new_curvature[i] - new_slope[i]
        noise[i] = new_height[i] - height[i] + 0.5 * (noise[i] ** 2 - back**2 / new_curvature[i])
    for i in range(n):
        noise[i] = simd.exp(2 * noise[i]) * new_curvature[i] / curvature[i]
    accepted = 0
    for i in range(n):
        accept = random.as_uniform(words[i]) ** 2 < noise[i]
        x[i] = select(accept, x[i], old[i])
        accepted += accept
    return accepted / n
