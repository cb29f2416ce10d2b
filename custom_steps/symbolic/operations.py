"""The scalar operations: how NumPy computes each, how Numba spells it, and its range."""

import functools
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from custom_steps.kernels.packing import BELOW_ONE

# What each fold gives for no rows.
IDENTITIES = {
    "add": 0.0,
    "mul": 1.0,
    "and": 1.0,
    "or": 0.0,
    "max": -math.inf,
    "min": math.inf,
    "logaddexp": -math.inf,
}


class Interval(NamedTuple):
    """Closed bounds. An infinite end means that the value may be infinite; two, that it may be NaN.

    Overflow and underflow are ignored, so `exp` of a finite value is finite and positive.
    """

    low: float
    high: float

    def saturated(self) -> Interval:
        largest = sys.float_info.max
        return Interval(*(max(-largest, min(end, largest)) for end in self))

    def summed(self, fewest: int, most: int) -> Interval:
        return _product(self, Interval(fewest, most)) if _finite(self) else ANYTHING

    def folded(self, fold: str, fewest: int, most: int) -> Interval:
        if self == ANYTHING:
            return self
        if fold == "add":
            return self.summed(fewest, most)
        if fold == "mul":
            return Interval(0, 1) if self.low >= 0 and self.high <= 1 else ANYTHING
        high = self.high + math.log(max(most, 1)) if fold == "logaddexp" else self.high
        empty = IDENTITIES[fold] if fewest == 0 else self.low
        return Interval(min(self.low, empty), max(high, empty))


ANYTHING = Interval(-math.inf, math.inf)
FINITE = ANYTHING.saturated()


def _finite(*intervals: Interval) -> bool:
    return all(math.isfinite(end) for interval in intervals for end in interval)


def _sum(*terms: Interval) -> Interval:
    low, high = sum(term.low for term in terms), sum(term.high for term in terms)
    if _finite(*terms):
        return Interval(low, high).saturated()
    return ANYTHING if math.isnan(low + high) else Interval(low, high)


def _product(*factors: Interval) -> Interval:
    def times(a: Interval, b: Interval) -> Interval:
        corners = [x * y for x in a for y in b]
        if any(map(math.isnan, corners)):
            return ANYTHING
        low = max(min(corners), math.ulp(0)) if a.low > 0 and b.low > 0 else min(corners)
        result = Interval(low, max(corners))
        return result.saturated() if _finite(a, b) else result

    return functools.reduce(times, factors)


def _power(base: Interval, exponent: Interval) -> Interval:
    p = exponent.low
    if p != exponent.high or (base.low < 0 and p % 1 != 0):
        return ANYTHING
    spans_zero = base.low <= 0 <= base.high
    if p < 0 and spans_zero:
        return Interval(0, math.inf) if base.low == 0 else ANYTHING
    with np.errstate(all="ignore"):
        ends = [float(np.float64(end) ** p) for end in (*base, *([0] if spans_zero else []))]
    result = Interval(max(min(ends), math.ulp(0)) if base.low > 0 else min(ends), max(ends))
    return result.saturated() if _finite(base) else result


def _whole_power(base: Interval, exponent: Interval) -> Interval:
    if exponent.low == exponent.high or exponent.low < 0 or not _finite(base, exponent):
        return _power(base, exponent)
    return Interval(min(base.low, 1), FINITE.high) if base.low >= 0 else FINITE


def _ratio(a: Interval, b: Interval) -> Interval:
    if b.low <= 0 <= b.high or not _finite(a, b):
        return ANYTHING
    corners = [x / y for x in a for y in b]
    return Interval(min(corners), max(corners)).saturated()


def _floor_ratio(a: Interval, b: Interval) -> Interval:
    if (ratio := _ratio(a, b)) == ANYTHING:
        return ratio
    corners = [x // y for x in a for y in b]
    return Interval(min(corners), max(corners)).saturated()


def _single(x: Any) -> Any:
    return np.asarray(x, np.float32).astype(float)


def _periodic(x: Interval) -> Interval:
    return Interval(-1, 1) if _finite(x) else ANYTHING


def _rising(
    function: Callable[..., Any], domain: Interval = ANYTHING, image: Interval = FINITE
) -> Callable[[Interval], Interval]:
    """The range of an increasing function that takes the inside of `domain` into `image`."""

    def bounds(x: Interval) -> Interval:
        if x.low < domain.low or x.high > domain.high:
            return ANYTHING
        with np.errstate(all="ignore"):
            values = [float(function(end)) for end in x]
        return Interval(
            *(
                value if end in domain else min(max(value, image.low), image.high)
                for end, value in zip(x, values, strict=True)
            )
        )

    return bounds


def _absolute(x: Interval) -> Interval:
    return Interval(max(x.low, -x.high, 0), max(-x.low, x.high))


def _always(interval: Interval) -> Callable[..., Interval]:
    return lambda *_: interval


def _folding(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda *args: functools.reduce(ufunc, args)


@dataclass(frozen=True)
class Operation:
    compute: Callable[..., Any]
    source: str  # A format string, or the separator of an operation with any number of arguments.
    bounds: Callable[..., Interval] = lambda *_: ANYTHING
    integer: bool | None = False  # None: when the arguments are.
    costly: bool = False
    is_test: bool = False


def _test(compute: Callable[..., Any], source: str) -> Operation:
    return Operation(compute, source, _always(Interval(0, 1)), integer=True, is_test=True)


def _literal(compute: Callable[..., Any], name: str, bounds: Callable[..., Interval]) -> Operation:
    return Operation(compute, f"literal.{name}({{}}, {{}})", bounds)


def _rounding(compute: Callable[..., Any], source: str) -> Operation:
    return Operation(compute, source, _rising(compute), integer=True)


def _increasing(compute: Callable[..., Any], name: str, **ranges: Interval) -> Operation:
    return Operation(compute, name + "({})", _rising(compute, **ranges), costly=True)


def _special(compute: Callable[..., Any], source: str, bounds: Interval = ANYTHING) -> Operation:
    return Operation(compute, source, _always(bounds), costly=True)


def _incomplete_gamma(compute: Any) -> Operation:
    def bounds(shape: Interval, x: Interval) -> Interval:
        return Interval(0, 1) if shape.low > 0 and x.low >= 0 and _finite(shape) else ANYTHING

    return Operation(compute, f"special.{compute.__name__}({{}}, {{}}, 0)", bounds, costly=True)


_POSITIVE = Interval(math.ulp(0), FINITE.high)
_PROBABILITY = Interval(math.ulp(0), BELOW_ONE)
_HALF_LINE = Interval(0, math.inf)

OPERATIONS = {
    "add": Operation(_folding(np.add), " + ", _sum, integer=None),
    "mul": Operation(_folding(np.multiply), " * ", _product, integer=None),
    "power": Operation(np.power, "{} ** {}", _power, costly=True),
    "where": Operation(
        np.where,
        "select({}, {}, {})",
        lambda _, a, b: Interval(min(a.low, b.low), max(a.high, b.high)),
        integer=None,
    ),
    "max": Operation(
        np.maximum,
        "select(({0} > {1}) | ({0} != {0}), {0}, {1})",
        lambda a, b: Interval(*map(max, a, b, strict=True)),
        integer=None,
    ),
    "min": Operation(
        np.minimum,
        "select(({0} < {1}) | ({0} != {0}), {0}, {1})",
        lambda a, b: Interval(*map(min, a, b, strict=True)),
        integer=None,
    ),
    "abs": Operation(np.abs, "abs({})", _absolute, integer=None),
    "mod": Operation(
        np.mod,
        "literal.mod({}, {})",
        lambda a, b: Interval(0, b.high) if b.low > 0 and _finite(a) else ANYTHING,
        integer=None,
    ),
    # A difference that the algebra leaves alone, to keep rounding errors small.
    "deviation": Operation(np.subtract, "{} - {}", lambda *x: FINITE if _finite(*x) else ANYTHING),
    # A shift that cancels, as the largest term of a log-sum-exp does, so that slopes can skip it.
    "steady": Operation(np.positive, "{}", lambda x: x),
    "floordiv": Operation(np.floor_divide, "literal.floordiv({}, {})", _floor_ratio, integer=True),
    "whole_power": Operation(np.power, "literal.raised({}, {})", _whole_power, True, costly=True),
    # Arithmetic that is done as written, to the last digit.
    "plus": _literal(np.add, "plus", _sum),
    "minus": _literal(np.subtract, "minus", lambda a, b: _sum(a, Interval(-b.high, -b.low))),
    "times": _literal(np.multiply, "times", _product),
    "over": _literal(np.divide, "over", _ratio),
    "raised": _literal(np.power, "raised", _power),
    "root": _increasing(np.sqrt, "literal.root", domain=_HALF_LINE),
    "log2": _increasing(np.log2, "literal.log2", domain=_HALF_LINE),
    "log10": _increasing(np.log10, "literal.log10", domain=_HALF_LINE),
    "single": Operation(_single, "float64(np.float32({}))", _rising(_single), integer=None),
    "and": _test(_folding(np.logical_and), " & "),
    "or": _test(_folding(np.logical_or), " | "),
    "lt": _test(np.less, "{} < {}"),
    "le": _test(np.less_equal, "{} <= {}"),
    "eq": _test(np.equal, "{} == {}"),
    "ne": _test(np.not_equal, "{} != {}"),
    "sign": _rounding(np.sign, "np.sign({})"),
    "floor": _rounding(np.floor, "np.floor({})"),
    "ceil": _rounding(np.ceil, "np.ceil({})"),
    "trunc": _rounding(np.trunc, "np.trunc({})"),
    "rint": _rounding(np.rint, "np.rint({})"),
    "exp": _increasing(np.exp, "math.exp", image=_POSITIVE),
    "expm1": _increasing(np.expm1, "math.expm1"),
    "log": _increasing(np.log, "math.log", domain=_HALF_LINE),
    # The logarithm of a number from 1 to about 10, where only its absolute error matters.
    # Weights over the largest of them add up to at least one, unless that is zero.
    "log_shares": Operation(
        np.log, "math.log({})", lambda x: Interval(0, math.log(max(x.high, 1))), costly=True
    ),
    "softplus": _increasing(lambda x: np.logaddexp(0, x), "special.softplus", image=_POSITIVE),
    "sigmoid": _increasing(special.expit, "special.sigmoid", image=_PROBABILITY),
    "ndtr": _increasing(special.ndtr, "special.ndtr", image=_PROBABILITY),
    "log_ndtr": _increasing(special.log_ndtr, "special.log_ndtr"),
    "tanh": _increasing(np.tanh, "math.tanh"),
    "sinh": _increasing(np.sinh, "math.sinh"),
    "arctan": _increasing(np.arctan, "math.atan"),
    "arcsinh": _increasing(np.arcsinh, "math.asinh"),
    "arcsin": _increasing(np.arcsin, "math.asin", domain=Interval(-1, 1)),
    "arctanh": _increasing(np.arctanh, "math.atanh", domain=Interval(-1, 1)),
    "logaddexp": Operation(
        np.logaddexp,
        "special.logaddexp({}, {})",
        lambda a, b: Interval(max(a.low, b.low), max(a.high, b.high) + math.log(2)),
        costly=True,
    ),
    "gammaln": Operation(
        special.gammaln,
        "special.gammaln({})",
        lambda x: FINITE if x.low > 0 and _finite(x) else ANYTHING,
        costly=True,
    ),
    "digamma": _special(special.digamma, "simd.digamma({})"),
    "gammainc": _incomplete_gamma(special.gammainc),
    "gammaincc": _incomplete_gamma(special.gammaincc),
    "betainc": _special(special.betainc, "special.betainc({}, {}, {}, 0)"),
    "erfcx": _special(special.erfcx, "special.erfcx({})"),
    "sin": Operation(np.sin, "math.sin({})", _periodic, costly=True),
    "cos": Operation(np.cos, "math.cos({})", _periodic, costly=True),
    "tan": _special(np.tan, "math.tan({})"),
    "cosh": _special(np.cosh, "math.cosh({})", Interval(1, math.inf)),
    "arccos": _special(np.arccos, "math.acos({})"),
    "arctan2": _special(np.arctan2, "math.atan2({}, {})", Interval(-math.pi, math.pi)),
}
