"""Learn a block's mean and covariance during tuning, and propose from them afterwards."""

import math

from custom_steps.kernels import draws, linalg, loop, metropolis
from custom_steps.kernels.frames import Handle, Integers, Reals, call
from custom_steps.kernels.jit import kernel
from custom_steps.kernels.random import Rng

_FREEDOM = 7.0  # Of the t proposals, whose tails should be heavier than the target's.


@kernel
def learn(
    position: Reals, moved: float, sums: Reals, window: Integers, centre: Reals, factor: Reals
) -> bool:
    """Estimate over windows that double in length, so that early draws are forgotten.

    `window` holds the present window's draws, its moves and its length. True when it has given a
    new `centre` and Cholesky `factor`.
    """
    n = position.size
    mean, scatter = sums[:n], sums[n:]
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
    if usable:
        loop.copy(factor, scatter)
        loop.copy(centre, mean)
    for k in range(n * n):
        scatter[k] = 0.0
    window[0], window[1], window[2] = 0, 0, 2 * window[2]
    return usable


@kernel
def _log_t(position: Reals, centre: Reals, factor: Reals, work: Reals) -> float:
    for i in range(position.size):
        work[i] = position[i] - centre[i]
    return (
        -0.5 * (_FREEDOM + position.size) * math.log1p(linalg.whiten(work, factor, work) / _FREEDOM)
    )


@kernel
def leap(
    rng: Rng,
    status: Integers,
    density: Handle,
    position: Reals,
    centre: Reals,
    factor: Reals,
    work: Reals,
    count: int,
) -> float:
    """Make `count` independence proposals from a multivariate t. Returns the share accepted."""
    n = position.size
    kept, whitened = work[:n], work[n:]
    here, accepted = call(density, 0, 0.0) - _log_t(position, centre, factor, whitened), 0
    for _ in range(count):
        loop.copy(kept, position)
        draws.correlated(
            rng,
            position,
            centre,
            factor,
            math.sqrt(draws.invgamma(rng, _FREEDOM / 2, _FREEDOM / 2)),
        )
        there = call(density, 0, 0.0) - _log_t(position, centre, factor, whitened)
        if metropolis.decide(rng, status, here, there, 0.0):
            here, accepted = there, accepted + 1
        else:
            loop.copy(position, kept)
    call(density, metropolis.STORE_ONLY, 0.0)
    return accepted / count
