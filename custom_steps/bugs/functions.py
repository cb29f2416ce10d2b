"""The functions and operators of the language."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from custom_steps.bugs.distributions import DISTRIBUTIONS
from custom_steps.bugs.text import Problem, require_size
from custom_steps.bugs.values import Value, constant, describe, elementwise, in_step, whole_numbers

_ELEMENTWISE: dict[str, Any] = {
    "+": lambda *terms: pt.add(*terms),
    "-": lambda x: -x,
    "*": lambda x, y: x * y,
    "/": lambda x, y: x / y,
    "!": lambda x: pt.eq(x, 0),
    "&&": lambda x, y: pt.neq(x, 0) & pt.neq(y, 0),
    "||": lambda x, y: pt.neq(x, 0) | pt.neq(y, 0),
    "<": lambda x, y: x < y,
    "<=": lambda x, y: x <= y,
    ">": lambda x, y: x > y,
    ">=": lambda x, y: x >= y,
    "!=": lambda x, y: pt.neq(x, y),
    "==": lambda x, y: pt.eq(x, y),
    "^": lambda x, y: x**y,
    "ifelse": lambda test, x, y: pt.where(pt.neq(test, 0), x, y),
    "step": lambda x: x >= 0,
    "round": lambda x: pt.floor(x + 0.5),
    "dround": lambda x, digits: pt.floor(x * 10**digits + 0.5) / 10**digits,
    "logit": lambda p: pt.log(p) - pt.log1p(-p),
    "ilogit": lambda x: pt.sigmoid(x),
    "cloglog": lambda p: pt.log(-pt.log1p(-p)),
    "icloglog": lambda x: -pt.expm1(-pt.exp(x)),
    "probit": lambda p: pm.math.probit(p),
    "phi": lambda x: pm.math.invprobit(x),
    "loggam": lambda x: pt.gammaln(x),
    "logfact": lambda x: pt.gammaln(x + 1),
}


def _unary(name: str) -> Callable[[TensorVariable], TensorVariable]:
    return lambda x: getattr(pt, name)(x)


_ELEMENTWISE |= {name: _unary(name) for name in ("abs", "exp", "log", "sqrt", "trunc")}
_ELEMENTWISE |= {"equals": _ELEMENTWISE["=="], "pow": _ELEMENTWISE["^"], "**": _ELEMENTWISE["^"]}
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _ELEMENTWISE[_name] = _unary(_name)
    _ELEMENTWISE[f"arc{_name}"] = _ELEMENTWISE[f"a{_name}"] = _unary(f"arc{_name}")


def _fold(
    over: Callable[..., Any], pair: Callable[..., Any], neutral: float, *values: Value
) -> Value:
    return Value(
        reduce(pair, (over(x.filled(neutral), x.axes) if x.dims else x.tensor for x in values))
    )


_sum = partial(_fold, pt.sum, pt.add, 0.0)


def _count(x: Value) -> Value:
    return Value(constant(math.prod(x.dims) if x.mask is None else x.mask.sum(x.axes)))


def _mean(x: Value) -> Value:
    return Value(_sum(x).tensor / _count(x).tensor)


def _sd(x: Value) -> Value:
    squares = elementwise(lambda x, mean: (x - mean) ** 2, [x, _mean(x)])
    return Value(pt.sqrt(_sum(squares).tensor / (_count(x).tensor - 1)))


def _plain(x: Value, rank: int | None = None) -> Value:
    if x.mask is not None:
        raise Problem("its argument's length must be the same in every turn of the loop")
    return x if rank is None else x.with_rank(rank)


def _square(x: Value) -> Value:
    if (x := _plain(x, 2)).dims[0] != x.dims[1]:
        raise Problem(f"a square matrix is needed, and not {describe(x.dims)}")
    return x


def _same_shape(function: Callable[..., Any], x: Value) -> Value:
    return Value(function(x.tensor).astype("float64"), x.dims)


def _matmul(a: Value, b: Value) -> Value:
    left, right = (x if x.dims else x.with_rank(1) for x in map(_plain, (a, b)))
    if left.dims[-1] != right.dims[0] or max(len(left.dims), len(right.dims)) > 2:
        raise Problem(f"{describe(a.dims)} cannot multiply {describe(b.dims)}")
    rows = left.tensor if len(left.dims) == 2 else left.tensor[..., None, :]
    columns = right.tensor if len(right.dims) == 2 else right.tensor[..., None]
    dims = (*left.dims[:-1], 1)[0], (*right.dims[1:], 1)[0]
    return Value(pt.matmul(rows, columns), dims)


def _transpose(x: Value) -> Value:
    return Value(_plain(x).tensor.mT, x.dims[::-1]) if len(x.dims) == 2 else x


def _combine(*values: Value) -> Value:
    """As in R, an array goes in by columns."""
    parts, sizes = [], [math.prod(x.dims) for x in values]
    for x, tensor, size in zip(values, in_step(list(map(_plain, values))), sizes, strict=True):
        by_columns = pt.moveaxis(tensor, x.axes, x.axes[::-1])
        parts.append(by_columns.reshape((*[-1] * (tensor.ndim - len(x.dims)), size)))
    return Value(pt.concatenate(parts, axis=-1), (sum(sizes),))


def _repeat(x: Value, times: Value) -> Value:
    if not (times.is_fixed and times.is_shared):
        raise Problem("its counts must be data, and the same in every turn of the loop")
    x, counts = _combine(x), whole_numbers(times.rows.ravel(), "a count")
    if counts.size not in (1, x.dims[0]) or counts.min() < 0:
        raise Problem("it takes one count, or one for each element, and none below zero")
    require_size(counts.mean() * x.dims[0], "its result")
    each = np.arange(x.dims[0])
    places = np.tile(each, counts[0]) if counts.size == 1 else np.repeat(each, counts)
    return Value(x.tensor[..., places], places.shape)


def _interpolate(at: Value, x: Value, y: Value) -> Value:
    """The first value, plus what each segment adds up to `at`."""
    if (x := _plain(x, 1)).dims != (y := _plain(y, 1)).dims:
        raise Problem("its two vectors differ in length")
    start, widths = x.tensor[..., :-1], pt.diff(x.tensor)
    shares = pt.clip((at.with_rank(0).tensor[..., None] - start) / widths, 0, 1)
    return Value(y.tensor[..., 0] + (shares * pt.diff(y.tensor)).sum(axis=-1))


def _order(x: TensorVariable) -> TensorVariable:
    return pt.argsort(x, axis=-1, kind="stable")


def _rank(x: Value, place: Value | None = None) -> Value:
    """With a `place`, WinBUGS's: how many elements are no larger than that one."""
    if place is None:
        return _same_shape(lambda x: _order(_order(x)) + 1, _plain(x, 1))
    return _sum(elementwise(pt.le, [x, _element(x, place)]))


def _element(x: Value, place: Value) -> Value:
    places = Value(constant(np.arange(1, (x := _plain(x, 1)).dims[0] + 1)), x.dims)
    if not place.is_fixed or not np.isin(place.rows, places.rows).all():
        raise Problem(f"its second argument must be data, from 1 to {x.dims[0]}")
    return _sum(elementwise(lambda x, i, k: pt.where(pt.eq(i, k), x, 0), [x, places, place]))


def _sort(x: Value) -> Value:
    return _same_shape(pt.sort, _plain(x, 1))


_ON_ARRAYS: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(["sum", "dsum"], _sum),
    "prod": partial(_fold, pt.prod, pt.mul, 1.0),
    "max": partial(_fold, pt.max, pt.maximum, -math.inf),
    "min": partial(_fold, pt.min, pt.minimum, math.inf),
    "mean": _mean,
    "sd": _sd,
    "inprod": lambda x, y: _sum(elementwise(pt.mul, [x, y.with_rank(len(x.dims))])),
    "dinterval": lambda x, cuts: _sum(elementwise(pt.gt, [x.with_rank(0), cuts])),
    "%*%": _matmul,
    "t": _transpose,
    "inverse": lambda x: _same_shape(pt.linalg.inv, _square(x)),
    "mexp": lambda x: _same_shape(pt.linalg.expm, _square(x)),
    "logdet": lambda x: Value(pt.log(pt.linalg.det(_square(x).tensor))),
    "sort": _sort,
    "order": lambda x: _same_shape(lambda x: _order(x) + 1, _plain(x, 1)),
    "rank": _rank,
    "ranked": lambda x, place: _element(_sort(x), place),
    "c": _combine,
    "rep": _repeat,
    "interp.lin": _interpolate,
}
# These read only the shape of their argument.
OF_SHAPES: dict[str, Callable[..., Value]] = {
    "length": _count,
    "dim": lambda x: Value(constant(_plain(x).dims or [1]), (len(x.dims) or 1,)),
}
_OF_DISTRIBUTIONS: dict[str, Callable[..., TensorVariable]] = {
    "logdensity.": lambda dist, x: pm.logp(dist, x, warn_rvs=False),
    "d": lambda dist, x: pt.exp(pm.logp(dist, x, warn_rvs=False)),
    "p": lambda dist, x: pt.exp(pm.logcdf(dist, x, warn_rvs=False)),
    "q": lambda dist, x: pm.icdf(dist, x, warn_rvs=False),
}


def _of_a_distribution(name: str, prefix: str, x: Value, *parameters: Value) -> Value:
    family, function = DISTRIBUTIONS[name], _OF_DISTRIBUTIONS[prefix]
    family.require_count(len(parameters))
    try:
        if not any(family.ranks):
            return elementwise(lambda x, *rest: function(family.dist(*rest), x), [x, *parameters])
        dist = family.dist(*family.tensors(parameters))
        return Value(function(dist, _plain(x, family.rank).tensor))
    except NotImplementedError:
        raise Problem("this function is not supported") from None


def _lookup(name: str) -> tuple[Callable[..., Any], bool]:
    """A function, and whether it takes tensors element by element."""
    if function := _ELEMENTWISE.get(name):
        return function, True
    if function := (_ON_ARRAYS | OF_SHAPES).get(name):
        return function, False
    for prefix in _OF_DISTRIBUTIONS:
        if name.startswith(prefix) and (family := f"d{name.removeprefix(prefix)}") in DISTRIBUTIONS:
            return partial(_of_a_distribution, family, prefix), False
    raise Problem(f"the function {name} is unknown, or not supported")


def call(name: str, values: Sequence[Value]) -> Value:
    function, is_elementwise = _lookup(name)
    try:
        inspect.signature(function).bind(*values)
    except TypeError:
        raise Problem(f"{name} cannot take {len(values)} argument(s)") from None
    try:
        result = elementwise(function, values) if is_elementwise else function(*values)
        result = _squeezed(result)
        return result.folded() if name in OF_SHAPES or all(x.is_fixed for x in values) else result
    except (Problem, np.linalg.LinAlgError) as problem:
        raise Problem(f"in {name}, {problem}") from None


def times_with_zero(a: Value, b: Value) -> Value:
    """In BUGS, zero times anything is zero, as in the deviance of an empty cell."""
    result = elementwise(lambda x, y: pt.where(pt.eq(x, 0) | pt.eq(y, 0), 0, x * y), [a, b])
    return result.folded() if a.is_fixed and b.is_fixed else result


def _squeezed(x: Value) -> Value:
    """The language has no axes of length one."""
    if not (ones := tuple(axis for axis in x.axes if x.dims[axis] == 1)) or x.mask is not None:
        return x
    first = tuple(0 if axis in ones else slice(None) for axis in x.axes)
    return Value(x.tensor[(..., *first)], tuple(n for n in x.dims if n != 1))
