"""The draws that hot loops make, inlined on the state of a chain's NumPy SFC64 generator.

Parameters that define no distribution give NaN.
"""

import math

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from custom_steps.kernels.frames import Reals
from custom_steps.kernels.jit import inlined, kernel

type Words = NDArray[np.uint64]
type Rng = Words

_BITS_OF_ONE = 1023 << 52
_LAYERS = 256
_TAIL = 3.6541528853610088  # Where the ziggurat of 256 layers hands over to the tail.


def _ziggurat_edges() -> Reals:
    height = math.exp(-0.5 * _TAIL**2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    while len(edges) < _LAYERS:
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + math.exp(-0.5 * edges[-1] ** 2))))
    return np.array([*edges, 0.0])


_EDGES = _ziggurat_edges()
_HEIGHTS = np.exp(-0.5 * _EDGES**2)


@inlined
def advanced(a: int, b: int, c: int, counter: int) -> tuple[int, int, int, int]:
    """One step of SFC64: its output, and the next a, b and c."""
    output = a + b + counter
    rotated = (c << uint64(24)) | (c >> uint64(40))
    return output, b ^ (b >> uint64(11)), c + (c << uint64(3)), rotated + output


@inlined
def bits(rng: Rng) -> int:
    output, rng[0], rng[1], rng[2] = advanced(rng[0], rng[1], rng[2], rng[3])
    rng[3] += uint64(1)
    return output


@kernel
def fill_bits(rng: Rng, out: Words) -> None:
    """Many draws, with the generator's state kept in registers."""
    a, b, c, counter = rng[0], rng[1], rng[2], rng[3]
    for i in range(out.size):
        out[i], a, b, c = advanced(a, b, c, counter)
        counter += uint64(1)
    rng[0], rng[1], rng[2], rng[3] = a, b, c, counter


@inlined
def as_uniform(word: int) -> float:
    """Strictly between 0 and 1."""
    return np.uint64((word >> uint64(12)) | uint64(_BITS_OF_ONE)).view(np.float64) - (1 - 2.0**-53)


@inlined
def uniform(rng: Rng) -> float:
    return as_uniform(bits(rng))


@inlined
def below(rng: Rng, count: int) -> int:
    return int(uniform(rng) * count)


@inlined
def exponential(rng: Rng) -> float:
    return -math.log(uniform(rng))


@inlined
def normal(rng: Rng) -> float:
    """Marsaglia and Tsang's ziggurat (2000), with the layer taken from bits of its own."""
    while True:
        word = bits(rng)
        layer = word & uint64(_LAYERS - 1)
        x = (np.int64(word) >> 11) * 2.0**-52 * _EDGES[layer]
        if abs(x) < _EDGES[layer + uint64(1)]:
            return x
        x = _outside_the_core(rng, int64(layer), x)
        if not math.isnan(x):
            return x


@kernel
def fill_normal(rng: Rng, out: Reals) -> None:
    for i in range(out.size):
        out[i] = normal(rng)


@kernel
def _outside_the_core(rng: Rng, layer: int, x: float) -> float:
    if layer == 0:
        return math.copysign(normal_tail(rng, _TAIL), x)
    height = _HEIGHTS[layer] + uniform(rng) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer])
    return x if height < math.exp(-0.5 * x * x) else math.nan


@kernel
def normal_tail(rng: Rng, lower: float) -> float:
    """A standard normal above `lower` >= 0, from shifted exponentials (Robert, 1995)."""
    rate = 0.5 * (lower + math.hypot(lower, 2.0))
    while True:
        x = lower + exponential(rng) / rate
        if not 0.5 * (x - rate) ** 2 > exponential(rng):
            return x


@kernel
def normal_excess(rng: Rng, lower: float, most: float) -> float:
    """By how much a standard normal exceeds a large `lower`, given that it is by `most` or less."""
    while most >= 0:
        excess = -math.log1p(uniform(rng) * math.expm1(-lower * most)) / lower
        if 0.5 * excess**2 < exponential(rng):
            return excess
    return math.nan


@kernel
def normal_between(rng: Rng, lower: float, upper: float) -> float:
    if not lower <= upper:
        return math.nan
    sign, low, high = (1.0, lower, upper) if upper > 0 else (-1.0, -upper, -lower)
    nearest = max(low, 0.0)
    narrow = (high - low) * max(nearest, 0.5) < 1
    while True:
        if narrow:
            x = low + (high - low) * uniform(rng)
            if 0.5 * (x - nearest) * (x + nearest) < exponential(rng):
                return sign * x
        else:
            x = (
                normal_tail(rng, low)
                if low > 0.3
                else abs(normal(rng))
                if low >= 0
                else normal(rng)
            )
            if not (x < low or x > high):
                return sign * x


@kernel
def _gamma_from_one(rng: Rng, shape: float) -> float:
    """Marsaglia and Tsang (2000)."""
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    while True:
        x = normal(rng)
        v = 1 + c * x
        if v > 0:
            v, u = v * v * v, uniform(rng)
            if u < 1 - 0.0331 * (x * x) ** 2 or math.log(u) < 0.5 * x * x + d * (
                1 - v + math.log(v)
            ):
                return d * v


@kernel
def log_gamma(rng: Rng, shape: float) -> float:
    """The logarithm of a Gamma draw, finite even where the draw itself would underflow."""
    if not 0 < shape < math.inf:
        return math.nan
    return math.log(_gamma_from_one(rng, shape + 1)) - exponential(rng) / shape


@inlined
def gamma(rng: Rng, shape: float) -> float:
    return _gamma_from_one(rng, shape) if 1 <= shape < math.inf else math.exp(log_gamma(rng, shape))


@inlined
def choice(uniform: float, weights: Reals) -> int:
    """The index at which a uniform draw falls. -1 if the weights have no positive, finite sum."""
    total = 0.0
    for k in range(weights.size):
        total += weights[k]
    threshold, cumulative, chosen = uniform * total, 0.0, 0
    for k in range(weights.size - 1):
        cumulative += weights[k]
        chosen += cumulative <= threshold
    return chosen if 0 < total < math.inf else -1
