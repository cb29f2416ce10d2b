"""Learn a block's mean and covariance from its draws during tuning."""

import math

from custom_steps.kernels import linalg, loop
from custom_steps.kernels.frames import Integers, Reals
from custom_steps.kernels.jit import kernel


@kernel
def learn(
    position: Reals, moved: float, sums: Reals, window: Integers, centre: Reals, factor: Reals
) -> bool:
    """Estimate over windows that double in length, so that early draws are forgotten.

    `window` holds the present window's draws, its moves and its length. True when it has given a
    new `centre` and Cholesky `factor`.
    """
    n = position.size
    mean, work, scatter = sums[:n], sums[n : 2 * n], sums[2 * n :]
    if window[0] == 0:
        window[1] = 0
        for k in range(sums.size):
            sums[k] = 0.0
    window[0] += 1
    window[1] += moved != 0
    seen = window[0]
    for i in range(n):
        for j in range(i + 1):
            scatter[i * n + j] += (
                (position[i] - mean[i]) * (position[j] - mean[j]) * (seen - 1) / seen
            )
    for i in range(n):
        mean[i] += (position[i] - mean[i]) / seen
    if seen < window[2]:
        return False
    # A few moves span a subspace, which the chain would never leave if it trusted them.
    trust = 1 - 1e-9 if window[1] >= 5 * n else window[1] / (5 * n)
    for i in range(n):
        for j in range(i + 1):
            scatter[i * n + j] *= (1 if i == j else trust) / seen
    linalg.cholesky_stack(scatter, n, scatter)
    usable = 0 < scatter[n * n - 1] < math.inf
    # An ellipse that the window does not contradict is likely to be the better of the two.
    noise = n * (n + 3) / seen
    usable = usable and not _divergence(mean, scatter, centre, factor, work) < noise
    if usable:
        loop.copy(factor, scatter)
        loop.copy(centre, mean)
    window[0], window[2] = 0, 2 * window[2]
    return usable


@kernel
def _divergence(mean: Reals, found: Reals, centre: Reals, factor: Reals, work: Reals) -> float:
    """Twice the Kullback-Leibler divergence of two normals, given by their Cholesky factors."""
    n = mean.size
    for i in range(n):
        work[i] = mean[i] - centre[i]
    total = linalg.whiten(work, factor, work) - n
    for j in range(n):
        for i in range(n):
            work[i] = found[i * n + j]
        total += linalg.whiten(work, factor, work)
        total -= 2 * math.log(found[j * n + j] / factor[j * n + j])
    return total
