"""Special functions for compiled code."""

import math

from custom_steps.kernels import simd
from custom_steps.kernels.frames import select
from custom_steps.kernels.jit import from_scipy, inlined, kernel

_SQRT_HALF = math.sqrt(0.5)
_SQRT_PI = math.sqrt(math.pi)
LARGEST_TERMS = 1e13  # In a log density. The last digit of such a term is worth 0.002.

gammainc, gammaincc = from_scipy("gammainc", 2), from_scipy("gammaincc", 2)
betainc = from_scipy("__pyx_fuse_0betainc", 3)  # Cython's name for the version with doubles.


@kernel
def gammaln(x: float) -> float:
    """Several times quicker than Numba's own lgamma."""
    return simd.gammaln(x) if x >= 0 else x if math.isinf(x) else math.lgamma(x)


@inlined
def less_rounding(log_density: float, magnitude: float) -> float:
    """A sum of terms of some total size, less a bound on its rounding error where that is large.

    Otherwise a chain would be drawn to the values with the most favourable errors. A run that
    stays where this has any effect is refused by its audit.
    """
    return log_density - 1e-14 * select(magnitude > LARGEST_TERMS, magnitude - LARGEST_TERMS, 0.0)


@inlined
def softplus(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


@inlined
def sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x))


@inlined
def logaddexp(a: float, b: float) -> float:
    larger = max(a, b)
    return larger if a == b and math.isinf(a) else larger + math.log1p(math.exp(-abs(a - b)))


@inlined
def ndtr(x: float) -> float:
    """The standard normal distribution function."""
    return 0.5 * math.erfc(-_SQRT_HALF * x)


@kernel
def erfcx(x: float) -> float:
    if x < 25:
        return math.exp(x * x) * math.erfc(x)
    term = series = 1.0
    for k in range(1, 8):
        term *= -(2 * k - 1) / (2 * x * x)
        series += term
    return series / (x * _SQRT_PI)


@kernel
def log_ndtr(x: float) -> float:
    if x > 0:
        return math.log1p(-ndtr(-x))
    return math.log(ndtr(x)) if x > -30 else math.log(0.5 * erfcx(-_SQRT_HALF * x)) - 0.5 * x * x


@kernel
def log_normal_mass(a: float, b: float) -> float:
    """log P(a < Z < b) for a standard normal Z, accurate in both tails."""
    low, high = (-b, -a) if a > 0 else (a, b)
    top = log_ndtr(high)
    return top + math.log(-math.expm1(log_ndtr(low) - top))
