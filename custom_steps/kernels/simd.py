"""Functions with no calls or branches, so that a loop over them can be vectorised.

They are accurate to a unit or two in the last place, unless they say otherwise. Results too small
for a normal float are zero.
"""

import math

import numpy as np

from custom_steps.kernels.frames import Reals, select
from custom_steps.kernels.jit import inlined, vectorised

_LOG_2_HIGH = 6.93147180369123816490e-01  # Exact when multiplied by an exponent.
_LOG_2_LOW = 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in a float's low bits.
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LOG_ROOT_TAU = 0.5 * math.log(math.tau)
ROUGHNESS = 1e-4


@inlined
def exp(x: float) -> float:
    shifted = x * (1 / math.log(2)) + _ROUNDER
    k = shifted - _ROUNDER
    r = x - k * _LOG_2_HIGH - k * _LOG_2_LOW
    s = r * r
    even = 1 / 2 + s * (
        1 / 24 + s * (1 / 720 + s * (1 / 40320 + s * (1 / 3628800 + s * (1 / 479001600))))
    )
    odd = 1 / 6 + s * (1 / 120 + s * (1 / 5040 + s * (1 / 362880 + s * (1 / 39916800))))
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return select(
        x < -708, 0.0, select(x > 709, math.inf, (1 + (r + s * (even + r * odd))) * power)
    )


@inlined
def rough_exp(x: float) -> float:
    """Within a share `ROUGHNESS` of exp(x), for x from -60 to 0. Less, or NaN, counts as -60."""
    clipped = select(x > -60, x, -60.0)
    shifted = clipped * (1 / math.log(2)) + _ROUNDER
    r = clipped * (1 / math.log(2)) - (shifted - _ROUNDER)
    cubic = 0.99992807 + r * (0.69326099 + r * (0.24261112 + r * 0.05517167))
    exponent = np.float64(shifted).view(np.int64) << 52
    return np.int64(np.float64(cubic).view(np.int64) + exponent).view(np.float64)


@inlined
def log(x: float) -> float:
    tiny = x < 1e-290
    bits = np.float64(select(tiny, x * 2.0**200, x)).view(np.int64)
    biased = np.int64(np.uint64(bits - _ROOT_HALF_BITS + (1023 << 52)) >> np.uint64(52))
    m = np.int64(bits - ((biased - 1023) << 52)).view(np.float64)
    k = np.int64(biased + _ROUNDER_BITS).view(np.float64) - select(
        tiny, _ROUNDER + 1223, _ROUNDER + 1023
    )
    t = (m - 1) / (m + 1)
    s = t * t
    q = s * s
    series = s * (1 / 3 + q * (1 / 7 + q * (1 / 11 + q * (1 / 15 + q * (1 / 19))))) + q * (
        1 / 5 + q * (1 / 9 + q * (1 / 13 + q * (1 / 17)))
    )
    value = k * _LOG_2_HIGH + (2 * (t + t * series) + k * _LOG_2_LOW)
    return select(x > 0, select(x < math.inf, value, x), select(x == 0, -math.inf, math.nan))


@inlined
def log1p(x: float) -> float:
    rounded = 1 + x
    return log(rounded) + select(abs(x) < 0.5, (x - (rounded - 1)) / rounded, 0.0)


@inlined
def softplus(x: float) -> float:
    return select(x > 0, x, 0.0) + log1p(exp(-abs(x)))


@inlined
def logaddexp(a: float, b: float) -> float:
    gap = select(a == b, 0.0, abs(a - b))  # Equal infinities have no difference.
    return select(a > b, a, b) + log1p(exp(-gap))


@inlined
def sigmoid(x: float) -> float:
    tail = exp(-abs(x))  # As in softplus, which a gradient computes beside it.
    return select(x > 0, 1.0, tail) / (1 + tail)


@inlined
def gammaln(x: float) -> float:
    """For x from zero up, to about 1e-14: Stirling's series, at x + 8 if x is small."""
    z, u = select(x < 8, x + 8, x), x * (x + 7)
    skipped = select(x < 8, u * (u + 6) * (u + 10) * (u + 12), 1.0)  # x (x + 1) ... (x + 7)
    inverse = 1 / z
    y = inverse * inverse
    series = 1 / 12 - y * (
        1 / 360 - y * (1 / 1260 - y * (1 / 1680 - y * (1 / 1188 - y * (691 / 360360 - y / 156))))
    )
    value = (z - 0.5) * (log(z) - 1) + (_LOG_ROOT_TAU - 0.5) + series * inverse - log(skipped)
    return select((x == 1) | (x == 2), 0.0, value)  # Its two zeros stay exact.


@inlined
def digamma(x: float) -> float:
    """For positive x, to about nine digits, which is ample for steering a proposal."""
    z, u = select(x < 8, x + 8, x), x * (x + 7)
    outer, inner = u * (u + 12), (u + 6) * (u + 10)
    skipped = (2 * x + 7) * ((2 * u + 12) * inner + (2 * u + 16) * outer) / (outer * inner)
    inverse = 1 / z
    y = inverse * inverse
    series = 0.5 * inverse + y * (1 / 12 - y * (1 / 120 - y * (1 / 252)))
    return log(z) - series - select(x < 8, skipped, 0.0)


@vectorised
def sum_of_logs(values: Reals) -> float:
    """For values from 1 to 10, so that a product of 256 cannot overflow."""
    total = 0.0
    for start in range(0, values.size, 256):
        batch, product = values[start : start + 256], 1.0
        for i in range(batch.size):
            product *= batch[i]
        total += math.log(product)
    return total
