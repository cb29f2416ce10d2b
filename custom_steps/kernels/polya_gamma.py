"""Latent variables that make logit and probit likelihoods Gaussian."""

import math

from custom_steps.kernels import random, special
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.random import Rng

_CUT = 0.64  # Where the two series for the density take over from each other.


@kernel
def _below_the_cut(rng: Rng, z: float) -> float:
    """An inverse Gaussian with mean 1 / z and shape 1, given that it is below the cut."""
    while True:
        if z * _CUT < 1:
            x = 1 / random.normal_tail(rng, 1 / math.sqrt(_CUT)) ** 2
            if random.uniform(rng) < math.exp(-0.5 * z * z * x):
                return x
        else:
            half = 0.5 * random.normal(rng) ** 2 / z
            ratio = 1 + half + math.sqrt(half * (2 + half))
            x = (1 / ratio if random.uniform(rng) * (1 + ratio) < ratio else ratio) / z
            if x < _CUT:
                return x


@inlined
def _accepts(rng: Rng, x: float) -> bool:
    """Devroye's alternating series, divided by its first term."""
    rate = 2 / x if x < _CUT else 0.5 * math.pi**2 * x
    u, bound, n = random.uniform(rng), 1.0, 0
    if u < 0.99:  # The second term is never above 0.006.
        return True
    while True:
        n += 1
        term = (2 * n + 1) * math.exp(-rate * n * (n + 1))
        bound += term if n % 2 == 0 else -term
        if (u <= bound) == (n % 2 == 1):
            return n % 2 == 1


@kernel
def polya_gamma(rng: Rng, count: float, tilt: float) -> float:
    """PG(count, tilt) for a whole count (Polson, Scott and Windle, 2013)."""
    if not math.isfinite(tilt):
        return math.nan
    z = 0.5 * abs(tilt)
    rate, root = math.pi**2 / 8 + 0.5 * z * z, math.sqrt(_CUT)
    share_above = 0.0
    if z < 30:
        growth = math.exp(z)
        above = 0.5 * math.pi / rate * math.exp(-rate * _CUT)
        below = special.ndtr((_CUT * z - 1) / root) / growth + growth * special.ndtr(
            -(_CUT * z + 1) / root
        )
        share_above = above / (above + 2 * below)
    total, drawn = 0.0, 0
    while drawn < count:
        x = (
            _CUT + random.exponential(rng) / rate
            if random.uniform(rng) < share_above
            else _below_the_cut(rng, z)
        )
        if _accepts(rng, x):
            total, drawn = total + x, drawn + 1
    return 0.25 * total


@kernel
def positive_normals(rng: Rng, count: float, mean: float) -> float:
    """The sum of `count` draws from Normal(mean, 1), each given that it is positive."""
    total = 0.0
    for _ in range(int(count)):
        total += mean + random.normal_between(rng, -mean, math.inf)
    return total
