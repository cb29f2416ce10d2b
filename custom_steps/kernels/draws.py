"""A draw for each of PyTensor's common random variables, by its name and in its parameters.

Vector-valued ones fill `out` for a whole stack of parameters. The families in `PACKINGS` give
packed values, which stay exact where natural ones would round to a bound.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import int64

from custom_steps.kernels import linalg, packing, random, special
from custom_steps.kernels.frames import Reals
from custom_steps.kernels.jit import allocating, inlined, kernel
from custom_steps.kernels.packing import LARGEST, POSITIVE, SMALLEST, UNIT
from custom_steps.kernels.random import Rng


@inlined
def normal(rng: Rng, mean: float, sd: float) -> float:
    return mean + sd * random.normal(rng) if sd >= 0 else math.nan


@inlined
def halfnormal(rng: Rng, start: float, sd: float) -> float:
    return start + abs(normal(rng, 0.0, sd))


@inlined
def lognormal(rng: Rng, mean: float, sd: float) -> float:
    return packing.from_log(normal(rng, mean, sd))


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
    if shape >= 1 and 1e-200 < scale < 1e200:
        return packing.natural(scale * random.gamma(rng, shape), POSITIVE)
    return packing.from_log(math.log(scale) + random.log_gamma(rng, shape))


@inlined
def invgamma(rng: Rng, shape: float, scale: float) -> float:
    return gamma_power(rng, shape, scale, -1.0)


@inlined
def gamma_power(rng: Rng, shape: float, rate: float, exponent: float) -> float:
    if shape >= 1 and 1e-200 < rate < 1e200 and exponent in (-1.0, -0.5):
        x = rate / random.gamma(rng, shape)
        return packing.natural(x if exponent == -1 else math.sqrt(x), POSITIVE)
    return packing.from_log(exponent * (random.log_gamma(rng, shape) - math.log(rate)))


@kernel
def power_law(rng: Rng, exponent: float, lower: float, upper: float) -> float:
    """Between two positive bounds, with a density proportional to x^(exponent - 1)."""
    low = math.log(lower) if lower > SMALLEST else -math.inf
    high = math.log(upper) if upper < LARGEST else math.inf
    u = random.uniform(rng)
    if exponent == 0:
        return packing.from_log(low + u * (high - low))
    fall = math.log1p(u * math.expm1(-abs(exponent) * (high - low))) / exponent
    return packing.from_log((high if exponent > 0 else low) + fall)


@inlined
def exponential(rng: Rng, scale: float) -> float:
    return scale * random.exponential(rng)


@kernel
def beta(rng: Rng, a: float, b: float) -> float:
    if not (a >= 1 and b >= 1):
        return packing.from_logit(random.log_gamma(rng, a) - random.log_gamma(rng, b))
    x, y = random.gamma(rng, a), random.gamma(rng, b)
    return (x + y) / y if y < packing.SMALL_GAP * x else max(x / (x + y), SMALLEST)


@inlined
def uniform(rng: Rng, lower: float, upper: float) -> float:
    return lower + (upper - lower) * random.uniform(rng)


@inlined
def discrete_uniform(rng: Rng, lower: float, upper: float) -> float:
    return lower + random.below(rng, int(upper - lower + 1))


@inlined
def pareto(rng: Rng, shape: float, minimum: float) -> float:
    return power_law(rng, -shape, minimum, LARGEST)


@inlined
def t(rng: Rng, freedom: float, centre: float, scale: float) -> float:
    log_variance = math.log(freedom / 2) - random.log_gamma(rng, freedom / 2)
    return normal(rng, centre, scale * math.exp(log_variance / 2))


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
    if mean > 2.0**40:  # NumPy's test of a draw rounds there, and the skewness is under 1e-6.
        return np.rint(mean + math.sqrt(mean) * generator.standard_normal())
    return float(generator.poisson(mean)) if mean >= 0 else math.nan


@kernel
def negative_binomial(generator: np.random.Generator, n: float, p: float) -> float:
    valid = 0 < p <= 1 and 0 < n < math.inf
    return poisson(generator, generator.standard_gamma(n) * (1 - p) / p) if valid else math.nan


@kernel
def categorical(rng: Rng, out: Reals, length: int, p: Reals) -> None:
    for i in range(out.size):
        chosen = random.choice(random.uniform(rng), p[i * length : (i + 1) * length])
        out[i] = chosen if chosen >= 0 else math.nan


@kernel
def dirichlet(rng: Rng, out: Reals, length: int, concentration: Reals) -> None:
    for start in range(0, out.size, length):
        row, a = out[start : start + length], concentration[start : start + length]
        smallest, total = math.inf, 0.0
        for k in range(length):
            smallest = min(smallest, a[k])
        if smallest < 1:  # Every Gamma draw could underflow.
            _dirichlet_in_logs(rng, row, a)
            continue
        for k in range(length):
            row[k] = random.gamma(rng, a[k])
            total += row[k]
        for k in range(length):
            row[k] = packing.from_natural(row[k] / total, int64(UNIT))


@kernel
def _dirichlet_in_logs(rng: Rng, row: Reals, a: Reals) -> None:
    top, second, rest = 0, -math.inf, 0.0
    for k in range(row.size):
        row[k] = random.log_gamma(rng, a[k])
        top = k if row[k] > row[top] else top
    for k in range(row.size):
        second = second if k == top else max(second, row[k])
    for k in range(row.size):
        rest += 0.0 if k == top else math.exp(row[k] - second)
    log_odds = row[top] - second - math.log(rest)  # Of the largest share against all the others.
    log_total = row[top] + special.softplus(-log_odds)
    for k in range(row.size):
        row[k] = packing.from_log(row[k] - log_total)
    row[top] = packing.from_logit(log_odds) if row.size > 1 else packing.BELOW_ONE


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
PACKINGS: dict[Callable[..., Any], int] = {
    **dict.fromkeys((lognormal, gamma, invgamma, gamma_power, power_law, pareto), POSITIVE),
    **dict.fromkeys((beta, dirichlet), UNIT),
}
