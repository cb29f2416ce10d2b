"""Metropolis-Hastings with a Newton step as the proposal's mean, for log-concave blocks.

`density()` returns the log density at `position` and writes its `gradient`. `factor` is the
Cholesky factor of the curvature, which is measured during tuning and then kept fixed.
"""

import math

from custom_steps.kernels import linalg, loop, metropolis, random, simd
from custom_steps.kernels.frames import Handle, Integers, Reals, call, select
from custom_steps.kernels.jit import kernel
from custom_steps.kernels.random import Rng, Words

_SETTLING_SWEEPS = 20  # After the last climb.
_SWEEPS_PER_MEASUREMENT = 50
_SHORT_STEP_SHARE = 0.15


@kernel
def _move(position: Reals, origin: Reals, factor: Reals, step: Reals, length: float) -> None:
    """Go from `origin` by a multiple of a whitened step."""
    n = position.size
    for i in range(n - 1, -1, -1):
        rest = length * step[i]
        for j in range(i + 1, n):
            rest -= factor[j * n + i] * position[j]
        position[i] = rest / factor[i * n + i]
    for i in range(n):
        position[i] += origin[i]


@kernel
def _measure(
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
            call(density, 0, 0.0)
            for i in range(n):
                trial[j * n + i] -= share * side * gradient[i] / (2 * h)
        position[j] = centre
    for k in range(n * n):
        if not math.isfinite(trial[k]):
            return
    loop.copy(curvature, trial)
    for attempt in range(8):  # Rounding can make a nearly singular curvature indefinite.
        loop.copy(trial, curvature)
        for i in range(n):
            trial[i * n + i] *= 1 + 1e-12 * 100.0**attempt
        linalg.cholesky_stack(trial, n, trial)
        if trial[n * n - 1] > 0:
            loop.copy(factor, trial)
            return
    for k in range(n * n):
        factor[k] = math.sqrt(abs(curvature[k])) + 1e-8 if k % (n + 1) == 0 else 0.0


@kernel
def _climb(density: Handle, position: Reals, gradient: Reals, factor: Reals, work: Reals) -> bool:
    """Far from the bulk, where proposals would be refused, search along the Newton step."""
    n = position.size
    origin, step = work[:n], work[n : 2 * n]
    best, best_length = call(density, 0, 0.0), 0.0
    if not linalg.whiten(step, factor, gradient) > 30 + 4 * n:
        return False
    loop.copy(origin, position)
    # Where the density is nearly flat, the step may be too long by many orders of magnitude.
    for power in range(10, -400, -1):
        _move(position, origin, factor, step, 2.0**power)
        height = call(density, 0, 0.0)
        if best < height < math.inf:
            best, best_length = height, 2.0**power
        elif best_length:
            break
    if best_length:
        _move(position, origin, factor, step, best_length)
    else:
        loop.copy(position, origin)
    return True


@kernel
def tune(
    density: Handle,
    position: Reals,
    gradient: Reals,
    factor: Reals,
    curvature: Reals,
    work: Reals,
    count: Integers,
) -> None:
    later = count[0] - _SETTLING_SWEEPS
    count[0] += 1
    if later < 0 or later % _SWEEPS_PER_MEASUREMENT == 0:
        share = 1.0 if later < 0 else max(1 / (1 + later // _SWEEPS_PER_MEASUREMENT), 0.2)
        _measure(density, position, gradient, factor, curvature, work, share)
        if _climb(density, position, gradient, factor, work):
            count[0] = 1


@kernel
def update(
    rng: Rng,
    status: Integers,
    density: Handle,
    position: Reals,
    gradient: Reals,
    factor: Reals,
    work: Reals,
) -> bool:
    """One proposal. A full step would be exact for a Gaussian; shorter ones escape the tails."""
    n = position.size
    origin, step, pull = work[:n], work[n : 2 * n], work[2 * n : 3 * n]
    length = (
        1.0 if random.uniform(rng) > _SHORT_STEP_SHARE else math.exp(-1.5 * random.exponential(rng))
    )
    spread = math.sqrt(length * (2 - length))
    old, log_ratio = call(density, 0, 0.0), 0.0
    linalg.whiten(pull, factor, gradient)
    for i in range(n):
        noise = random.normal(rng)
        origin[i], step[i] = position[i], length * pull[i] + spread * noise
        log_ratio += 0.5 * noise**2
    _move(position, origin, factor, step, 1.0)
    new = call(density, 0, 0.0)
    linalg.whiten(pull, factor, gradient)
    for i in range(n):
        log_ratio -= 0.5 * ((step[i] + length * pull[i]) / spread) ** 2
    if metropolis.decide(rng, status, old, new, log_ratio):
        return True
    loop.copy(position, origin)
    call(density, metropolis.STORE_ONLY, 0.0)
    return False


@kernel
def update_sites(
    rng: Rng, expand: Handle, x: Reals, taylor: Reals, work: Reals, words: Words
) -> float:
    """A Newton proposal for each of many independent elements. Returns the share accepted.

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
