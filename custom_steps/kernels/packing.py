"""One float that keeps a bounded value's distance to its bounds, however small that is.

Under Beta(10, 0.01), 1 - x is usually below 1e-16, and its logarithm is what the parents read. So
the floats that a variable cannot take stand for the values that no float can hold:

    stored value s   for          means
    s < 0            both kinds   log(x) = s, for x below 1e-300
    s > 1e300        POSITIVE     log(x / 1e300) = (s / 1e300 - 1)^16
    s > 1            UNIT         1 / (1 - x) = s, read as a POSITIVE value

Any other s is x. The order is kept, so code that copies, restores or bounds values needs no change.
"""

import math

from custom_steps.kernels.frames import select
from custom_steps.kernels.jit import inlined, kernel

PLAIN, POSITIVE, UNIT = range(3)

# Natural values stay inside these, which leaves room to take reciprocals without overflow.
LARGEST = 1e300
SMALLEST = 1e-300
BELOW_ONE = math.nextafter(1.0, 0.0)
LARGEST_INTEGER = 2.0**53

LOWEST_STORED, HIGHEST_STORED = -1e96, 1e306  # Both are logarithms of about 1e96.
TOO_LOW, TOO_HIGH = -1e308, 1e308
SMALL_GAP = 2.0**-20  # From here on, 1 - x would have lost a third of its digits.
LOG_LARGEST = math.log(LARGEST)


@inlined
def natural(s: float, kind: int) -> float:
    if kind == UNIT:
        return select(s > 1, min(1 - 1 / s, BELOW_ONE), select(s < SMALLEST, SMALLEST, s))
    if kind == POSITIVE:
        return select(s < SMALLEST, SMALLEST, select(s > LARGEST, LARGEST, s))
    return s


@inlined
def gap(s: float) -> float:
    """1 - x."""
    return select(s > 1, 1 / natural(s, POSITIVE), 1 - natural(s, POSITIVE))


@inlined
def _log_excess(s: float) -> float:
    return ((select(s > LARGEST, s, LARGEST) - LARGEST) * SMALLEST) ** 16


@inlined
def log(s: float, kind: int, rough: float) -> float:
    """log(x), given the logarithm of its natural value."""
    if kind == UNIT:
        small = gap(s)
        return select(s < 0, s, select(s > 1, -small * (1 + 0.5 * small), rough))
    return select(s < 0, s, rough + _log_excess(s))


@inlined
def gap_argument(s: float) -> float:
    return select(s > 1, natural(s, POSITIVE) - 1, -natural(s, POSITIVE))


@inlined
def log_gap(s: float, rough: float) -> float:
    """log(1 - x), given log1p of `gap_argument`."""
    return select(s > 1, -(rough + _log_excess(s)), rough)


@kernel
def log_of(s: float, kind: int) -> float:
    return log(s, kind, math.log(natural(s, kind)))


@kernel
def log_gap_of(s: float) -> float:
    return log_gap(s, math.log1p(gap_argument(s)))


@kernel
def from_log(log_x: float) -> float:
    if log_x > LOG_LARGEST:
        return LARGEST * (1 + (log_x - LOG_LARGEST) ** (1 / 16))
    return log_x if log_x < -LOG_LARGEST else natural(math.exp(log_x), POSITIVE)


@kernel
def from_logit(logit: float) -> float:
    """A UNIT value."""
    tail = math.exp(-abs(logit))
    if logit > 0:
        return from_log(logit + math.log1p(tail)) if tail < SMALL_GAP else 1 / (1 + tail)
    return logit if tail < SMALLEST else tail / (1 + tail)


@inlined
def is_ordinary(x: float, kind: int) -> bool:
    """Whether a natural value is stored as it is, with no loss."""
    return kind == PLAIN or SMALLEST < x < (1 - SMALL_GAP if kind == UNIT else LARGEST)


@kernel
def refined(x: float, kind: int, log_x: float, log_gap: float) -> float:
    """A value that is not ordinary, packed with the help of its logarithms where they are finite.

    One outside the range of its kind comes out beyond the stored bounds.
    """
    if x <= SMALLEST:
        return TOO_LOW if x < 0 else from_log(log_x) if math.isfinite(log_x) else SMALLEST
    if kind == UNIT and x > 1:
        return TOO_HIGH
    if kind == UNIT and x > 0:
        return from_log(-log_gap) if math.isfinite(log_gap) else BELOW_ONE
    return from_log(log_x) if math.isfinite(log_x) else x


@kernel
def from_natural(x: float, kind: int) -> float:
    return x if is_ordinary(x, kind) else refined(x, kind, math.log(x), math.log1p(-x))


@inlined
def unless_moved(s: float, x: float, kind: int) -> float:
    """`x` packed, or `s` itself if `x` is only its natural value."""
    return s if x == natural(s, kind) else from_natural(x, kind)


@inlined
def scaled(s: float, factor: float, kind: int) -> float:
    x = natural(s, kind) * factor
    if kind == PLAIN or (is_ordinary(x, kind) and is_ordinary(s, kind)):
        return x
    return refined(x, kind, log_of(s, kind) + math.log(factor), math.log1p(-x))
