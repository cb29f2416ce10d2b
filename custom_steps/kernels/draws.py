"""A draw for each of PyTensor's common random variables, by its name and in its parameters.

Vector-valued ones fill `out` for a whole stack of parameters.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from custom_steps.kernels import linalg, random
from custom_steps.kernels.frames import Reals
from custom_steps.kernels.jit import allocating, inlined, kernel
from custom_steps.kernels.random import Rng

_LARGEST = 1e300


@inlined
def normal(rng: Rng, mean: float, sd: float) -> float:
    return mean + sd * random.normal(rng) if sd >= 0 else math.nan


@inlined
def halfnormal(rng: Rng, start: float, sd: float) -> float:
    return start + abs(normal(rng, 0.0, sd))


@inlined
def lognormal(rng: Rng, mean: float, sd: float) -> float:
    return _capped(math.exp(normal(rng, mean, sd)))


@inlined
def truncated_normal(rng: Rng, mean: float, sd: float, lower: float, upper: float) -> float:
    low, high = (lower - mean) / sd, (upper - mean) / sd
    far = max(low, -high)
    if 100 < far < math.inf:  # The mean plus a multiple would lose digits.
        excess = sd * random.normal_excess(rng, far, (upper - lower) / sd)
        return lower + excess if low > 0 else upper - excess
    return mean + sd * random.normal_between(rng, low, high)


@inlined
def gamma(rng: Rng, shape: float, scale: float) -> float:
    return scale * random.gamma(rng, shape)


@inlined
def invgamma(rng: Rng, shape: float, scale: float) -> float:
    return _capped(scale / random.gamma(rng, shape))


@inlined
def gamma_power(rng: Rng, shape: float, rate: float, exponent: float) -> float:
    x = random.gamma(rng, shape) / rate if rate > 0 else math.nan
    return _capped(1 / math.sqrt(x) if exponent == -0.5 else x**exponent)


@kernel
def power_law(rng: Rng, exponent: float, lower: float, upper: float) -> float:
    """Between two positive bounds, with a density proportional to x^(exponent - 1)."""
    span, u = math.log(upper) - math.log(lower), random.uniform(rng)
    if upper >= _LARGEST and exponent >= 0:
        return math.nan
    if exponent == 0:
        return lower * math.exp(u * span)
    fall = math.log1p(u * math.expm1(-abs(exponent) * span)) / exponent
    return (upper if exponent > 0 else lower) * math.exp(fall)


@inlined
def exponential(rng: Rng, scale: float) -> float:
    return scale * random.exponential(rng)


@inlined
def beta(rng: Rng, a: float, b: float) -> float:
    return random.beta(rng, a, b)


@inlined
def uniform(rng: Rng, lower: float, upper: float) -> float:
    return lower + (upper - lower) * random.uniform(rng)


@inlined
def discrete_uniform(rng: Rng, lower: float, upper: float) -> float:
    return lower + random.below(rng, int(upper - lower + 1))


@inlined
def pareto(rng: Rng, shape: float, minimum: float) -> float:
    return _capped(minimum * math.exp(random.exponential(rng) / shape)) if shape > 0 else math.nan


@inlined
def t(rng: Rng, freedom: float, centre: float, scale: float) -> float:
    return normal(rng, centre, scale * math.sqrt(invgamma(rng, freedom / 2, freedom / 2)))


@inlined
def cauchy(rng: Rng, centre: float, scale: float) -> float:
    return t(rng, 1.0, centre, scale)


@inlined
def laplace(rng: Rng, centre: float, scale: float) -> float:
    return centre + scale * (random.exponential(rng) - random.exponential(rng))


@inlined
def logistic(rng: Rng, centre: float, scale: float) -> float:
    u = random.uniform(rng)
    return centre + scale * math.log(u / (1 - u))


@inlined
def bernoulli(rng: Rng, p: float) -> float:
    return 1.0 * (random.uniform(rng) < p) if 0 <= p <= 1 else math.nan


@inlined
def geometric(rng: Rng, p: float) -> float:
    return 1 + np.floor(random.exponential(rng) / -math.log1p(-p)) if 0 < p <= 1 else math.nan


@kernel
def binomial(generator: np.random.Generator, n: float, p: float) -> float:
    return float(generator.binomial(int(n), p)) if 0 <= p <= 1 and 0 <= n < 2**62 else math.nan


@allocating
def poisson(generator: np.random.Generator, mean: float) -> float:
    if mean > 2.0**50:  # Beyond the largest whole float, a count is stored as that.
        return min(
            np.rint(mean + math.sqrt(min(mean, 2.0**53)) * generator.standard_normal()), 2.0**53
        )
    return float(generator.poisson(mean)) if mean >= 0 else math.nan


@kernel
def negative_binomial(generator: np.random.Generator, n: float, p: float) -> float:
    valid = 0 < p <= 1 and 0 < n < math.inf
    return poisson(generator, generator.standard_gamma(n) * (1 - p) / p) if valid else math.nan


@inlined
def _capped(x: float) -> float:
    return _LARGEST if x > _LARGEST else x


@kernel
def categorical(rng: Rng, out: Reals, length: int, p: Reals) -> None:
    for i in range(out.size):
        chosen = random.choice(random.uniform(rng), p[i * length : (i + 1) * length])
        out[i] = chosen if chosen >= 0 else math.nan


@kernel
def dirichlet(rng: Rng, out: Reals, length: int, concentration: Reals) -> None:
    for start in range(0, out.size, length):
        row, a = out[start : start + length], concentration[start : start + length]
        smallest, largest, total = math.inf, -math.inf, 0.0
        for k in range(length):
            smallest = min(smallest, a[k])
        if smallest < 1:  # Every Gamma draw could underflow.
            for k in range(length):
                row[k] = random.log_gamma(rng, a[k])
                largest = max(largest, row[k])
        for k in range(length):
            row[k] = math.exp(row[k] - largest) if smallest < 1 else random.gamma(rng, a[k])
            total += row[k]
        for k in range(length):
            row[k] /= total


@kernel
def multinomial(
    generator: np.random.Generator, out: Reals, length: int, n: Reals, p: Reals
) -> None:
    for i in range(n.size):
        start, left = i * length, n[i]
        rest = 0.0
        for k in range(start + length - 1, start - 1, -1):
            rest += p[k]
            out[k] = p[k] / rest if rest > 0 else 0.0
        for k in range(start, start + length):
            out[k] = binomial(generator, left, out[k])
            left -= out[k]


@kernel
def multivariate_normal(rng: Rng, out: Reals, length: int, mean: Reals, covariance: Reals) -> None:
    """Overwrites `covariance`."""
    linalg.cholesky_stack(covariance, length, covariance)
    for i in range(out.size // length):
        row, factor = slice(i * length, (i + 1) * length), slice(i * length**2, (i + 1) * length**2)
        correlated(rng, out[row], mean[row], covariance[factor], 1.0)


@kernel
def correlated(rng: Rng, out: Reals, mean: Reals, factor: Reals, scale: float) -> None:
    """A normal draw whose covariance has the lower Cholesky factor `scale * factor`."""
    n = out.size
    for i in range(n):
        out[i] = mean[i]
    for j in range(n):
        noise = scale * random.normal(rng)
        for i in range(j, n):
            out[i] += factor[i * n + j] * noise


FAMILIES: dict[str, Callable[..., Any]] = {
    family.__name__: family
    for family in (
        *(normal, halfnormal, lognormal, truncated_normal, t, cauchy, laplace, logistic),
        *(gamma, invgamma, exponential, pareto, beta, uniform, multivariate_normal, dirichlet),
        *(bernoulli, binomial, geometric, poisson, negative_binomial),
        *(discrete_uniform, categorical, multinomial),
    )
}
