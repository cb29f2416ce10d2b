"""Arithmetic that keeps expressions in a normal form.

Sums collect like terms and products collect like bases, so that different spellings of one
density meet. A rule applies only where the operands' intervals prove it.
"""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

import numpy as np

from custom_steps.kernels.packing import LARGEST, SMALLEST
from custom_steps.symbolic.expressions import (
    MINUS_ONE,
    ONE,
    ZERO,
    Apply,
    Array,
    Axis,
    Const,
    Expr,
    Read,
    Total,
    is_plain,
    unique,
)
from custom_steps.symbolic.operations import ANYTHING, OPERATIONS

type Operand = Expr | float

_SYMMETRIC = ("sigmoid", "ndtr")  # f(x) + f(-x) = 1


def as_expr(value: Operand) -> Expr:
    return value if isinstance(value, Expr) else Const(value)


def is_data(expr: Expr) -> TypeGuard[Const]:
    return isinstance(expr, Const) and expr.static


def number(expr: Expr) -> float | None:
    """The value of an expression that is a single known number."""
    return float(expr.values) if isinstance(expr, Const) and not expr.axes else None


def combine(function: Callable[..., Any], *tables: Const) -> Const:
    """Apply a NumPy function to tables, matching their axes."""
    axes = unique(axis for table in tables for axis in table.axes)
    with np.errstate(all="ignore"):
        return Const(function(*(table.aligned(axes) for table in tables)), axes)


def lookup(values: Array, position: Const) -> Const:
    return Const(np.ravel(values)[position.values.astype(np.int64)], position.axes)


def selected(index: Expr, size: int) -> Const:
    """The position that `index` picks among `size` elements, counting back if it is negative."""
    if isinstance(index, Const) and (index.static or in_range(index, size)):
        if not in_range(index, size):
            raise IndexError(f"an index is out of range for {size} elements")
        return Const(index.values % size, index.axes)
    return Axis(size, index).index


def in_range(index: Expr, size: int) -> bool:
    return -size <= index.bounds.low and index.bounds.high < size


def terms(expr: Expr) -> tuple[Expr, ...]:
    return expr.args if expr.op == "add" else (expr,)


def factors(expr: Expr) -> tuple[Expr, ...]:
    return expr.args if expr.op == "mul" else (expr,)


def split_coefficient(expr: Expr) -> tuple[Const, Expr]:
    """`expr` as data times the rest."""
    first, *rest = factors(expr)
    if not is_data(first):
        return ONE, expr
    return first, _join("mul", rest, ONE)


def split_power(expr: Expr) -> tuple[Expr, float]:
    exponent = number(expr.args[1]) if expr.op == "power" else None
    return (expr, 1.0) if exponent is None else (expr.args[0], exponent)


def _folded(op: str, args: Sequence[Expr]) -> Const | None:
    """The result as a table, unless state-selected tables would multiply in size."""
    tables = [arg for arg in args if isinstance(arg, Const)]
    if len(tables) < len(args):
        return None
    axes = {axis for table in tables for axis in table.axes}
    if all(table.static for table in tables) or any(len(t.axes) == len(axes) for t in tables):
        return combine(OPERATIONS[op].compute, *tables)
    return None


def _node(op: str, *args: Expr) -> Expr:
    if (table := _folded(op, args)) is not None:
        return table
    operation = OPERATIONS[op]
    bounds = operation.bounds(*(arg.bounds for arg in args))
    if not (operation.is_test or op == "where") and any(arg.may_be_nan for arg in args):
        bounds = ANYTHING
    elif bounds.low == bounds.high and (not operation.costly or all(map(_is_pinned, args))):
        return Const(bounds.low)
    integer = all(arg.integer for arg in args) if operation.integer is None else operation.integer
    return Apply(op, args, bounds, integer)


def _is_pinned(x: Expr) -> bool:
    return x.bounds.low == x.bounds.high


def _join(op: str, args: Sequence[Expr], empty: Expr) -> Expr:
    return _node(op, *args) if len(args) > 1 else args[0] if args else empty


def add(*operands: Operand) -> Expr:
    parts = [term for operand in operands for term in terms(as_expr(operand))]
    if parts and (table := _folded("add", parts)) is not None:
        return table
    coefficients: dict[Expr, Const] = {ONE: ZERO}
    for coefficient, base in map(split_coefficient, parts):
        known = coefficients.get(base)
        coefficients[base] = coefficient if known is None else combine(np.add, known, coefficient)
    for base in [base for base in coefficients if base.op in _SYMMETRIC]:
        mirror = apply(base.op, negate(base.args[0]))
        if (both := coefficients[base]) == coefficients.get(mirror):
            coefficients |= {
                ONE: combine(np.add, coefficients[ONE], both),
                base: ZERO,
                mirror: ZERO,
            }
    for base in [base for base in coefficients if base.op == "gammaln"]:
        _cancel_gammas(coefficients, base)
    kept = {base: c for base, c in coefficients.items() if c != ZERO}
    if len(kept) == 2 and number(scale := kept.get(ONE, ZERO)):
        other = next(base for base in kept if base != ONE)
        if other.op in _SYMMETRIC and kept[other] == negate(scale):
            return mul(scale, apply(other.op, negate(other.args[0])))
    return _join("add", [_scaled(c, base) for base, c in kept.items()], ZERO)


def _cancel_gammas(coefficients: dict[Expr, Const], base: Expr) -> None:
    """Gamma(x + 1) over Gamma(x) is x, as in the constant of a Beta(1, x)."""
    if (x := base.args[0]).bounds.low <= 0:
        return
    above, log_x = _node("gammaln", add(x, 1)), _node("log", x)
    if coefficients.get(above) == negate(coefficients[base]) and log_x not in coefficients:
        coefficients |= {log_x: coefficients[above], base: ZERO, above: ZERO}


def _scaled(coefficient: Const, base: Expr) -> Expr:
    if base == ONE:
        return coefficient
    return base if coefficient == ONE else _node("mul", coefficient, *factors(base))


def mul(*operands: Operand) -> Expr:
    parts = [x for operand in operands for x in factors(as_expr(operand)) if number(x) != 1]
    if len(parts) == 1 and isinstance(parts[0], Const):
        return parts[0]
    if parts and (table := _folded("mul", parts)) is not None:
        return table
    coefficient = ONE
    exponents: dict[Expr, float] = {}
    for part in parts:
        if is_data(part):
            coefficient = part if coefficient == ONE else combine(np.multiply, coefficient, part)
        else:
            base, exponent = _as_power(part)
            exponents[base] = exponents.get(base, 0.0) + exponent
    if coefficient == ZERO:
        return ZERO
    powers = [power(base, exponent) for base, exponent in exponents.items() if exponent != 0]
    for part in powers:
        if part.op == "sigmoid" and (odds := exp(negate(part.args[0]))) in powers:
            rest = [other for other in powers if other not in (part, odds)]
            return mul(coefficient, apply("sigmoid", negate(part.args[0])), *rest)
    if any(part.op == "mul" or is_data(part) for part in powers):
        return mul(coefficient, *powers)
    if len(powers) == 1 and powers[0].op == "add" and coefficient != ONE and coefficient.finite:
        return add(*(mul(coefficient, term) for term in powers[0].args))
    return _scaled(coefficient, _join("mul", powers, ONE))


def _as_power(x: Expr) -> tuple[Expr, float]:
    """Like `split_power`, but a root that may be NaN is left whole, so that it stays NaN."""
    base, exponent = split_power(x)
    return (base, exponent) if exponent.is_integer() or base.bounds.low >= 0 else (x, 1.0)


def negate(x: Operand) -> Expr:
    return mul(MINUS_ONE, x)


def subtract(a: Operand, b: Operand) -> Expr:
    return add(a, negate(b))


def divide(a: Operand, b: Operand) -> Expr:
    return mul(a, power(as_expr(b), -1))


def power(base: Expr, exponent: Operand) -> Expr:
    exponent = as_expr(exponent)
    p = number(exponent)
    if p is None:
        is_plain_power = base.bounds.low > 0 and base.finite and exponent.finite
        if is_plain_power and not (isinstance(base, Const) and exponent.integer):
            return exp(mul(exponent, log(base)))
        return _node("power", base, exponent)
    if not math.isfinite(p):
        return _node("power", base, exponent)
    if p in (0, 1):
        return base if p else ONE
    whole = p.is_integer()
    inner, inner_exponent = _as_power(base)
    if inner is not base and (whole or inner.bounds.low >= 0):
        return power(inner, inner_exponent * p)
    if base.op == "mul" and (whole or all(part.bounds.low >= 0 for part in base.args)):
        return mul(*(power(part, p) for part in base.args))
    if base.op == "exp":
        return exp(mul(p, base.args[0]))
    if base.op == "abs" and p % 2 == 0:
        return power(base.args[0], p)
    if base.binary and p > 0:
        return base
    if p == -1 and len(terms(base)) == 2 and base.args[0] == ONE and base.args[1].op == "exp":
        return apply("sigmoid", negate(base.args[1].args[0]))
    return _node("power", base, exponent)


def exp(x: Expr) -> Expr:
    powers, rest = [], []
    for term in terms(x):
        coefficient, base = split_coefficient(term)
        if base.op == "log" and base.args[0].bounds.low >= 0 and not coefficient.axes:
            powers.append(power(base.args[0], coefficient))
        else:
            rest.append(term)
    return mul(*powers, _node("exp", add(*rest))) if powers else _node("exp", x)


def log(x: Expr) -> Expr:
    base, exponent = split_power(x)
    if base is not x and base.bounds.low >= 0:
        return mul(exponent, log(base))
    if x.op == "mul" and all(part.bounds.low >= 0 for part in x.args):
        return add(*map(log, x.args))
    if x.op == "exp":
        return x.args[0]
    if x.op == "where" and isinstance(x.args[0], Const) and ONE in x.args[1:]:
        return where(x.args[0], *map(log, x.args[1:]))  # As in a product of some elements.
    if x.op in ("eq", "ne", "lt", "le", "and", "or"):
        return where(x, ZERO, -math.inf)
    if x.op == "sigmoid":
        return negate(softplus(negate(x.args[0])))
    if x.op == "ndtr":
        return _node("log_ndtr", x.args[0])
    if len(terms(x)) == 2 and x.args[0] == ONE and (tail := negate(x.args[1])).op == "exp":
        return log1mexp(tail.args[0])
    if len(terms(x)) == 2 and x.args[0] == ONE and tail.op == "power" and _is_share(tail.args[0]):
        return log1mexp(mul(tail.args[1], log(tail.args[0])))
    # Sums of exponentials underflow, so they are added on the log scale.
    if x.op == "add" and all(t.bounds.low >= 0 for t in x.args) and any(map(_has_exp, x.args)):
        plain = [term for term in x.args if not _has_exp(term)] or x.args[:1]
        first, rest = log(add(*plain)), log(add(*(term for term in x.args if term not in plain)))
        return softplus(rest) if first == ZERO else _node("logaddexp", first, rest)
    if isinstance(x, Total) and x.fold == "mul" and x.body.bounds.low >= 0:
        return Total("add", x.axis, log(x.body), x.groups, x.group)
    if is_plain(x) and x.body.bounds.low >= 0 and _has_exp(x.body):
        return Total("logaddexp", x.axis, log(x.body))
    return _node("log", x)


def log1mexp(x: Expr) -> Expr:
    """log(1 - exp(x)), which is its own inverse: a censored density applies it twice."""
    if x.op == "log" and (inner := negate(x.args[0])).op == "expm1":
        return inner.args[0]
    logs = [part for part in factors(x) if part.op == "log" and _is_share(part.args[0])]
    if len(logs) != 1 or x.bounds.high > 0:
        return _node("log", negate(_node("expm1", x)))
    # 1 - u^p is 1 - u, whose logarithm stays exact near u = 1, times a ratio that tends to p.
    gap, p = subtract(ONE, logs[0].args[0]), mul(*(part for part in factors(x) if part not in logs))
    safe = _node("max", gap, Const(SMALLEST))
    exponent = where(less(gap, Const(1e-8)), mul(-1, p, safe), x)  # There log(u) is u - 1.
    return add(log(gap), _node("log", divide(negate(_node("expm1", exponent)), safe)))


def _is_share(x: Expr) -> bool:
    return isinstance(x, Read) and x.bounds.low > 0 and x.bounds.high < 1


def logsumexp(*log_weights: Expr) -> Expr:
    largest = functools.reduce(maximum, log_weights)
    if len(log_weights) == 2:  # The larger one needs no exponential.
        lesser = share_of(minimum(*log_weights), largest)
        if all(x.finite for x in log_weights):  # This form has the simpler slopes.
            lesser = _node("exp", negate(absolute(_node("deviation", *log_weights))))
        return add(largest, _node("log_shares", add(ONE, lesser)))
    largest = apply("steady", largest)
    return add(largest, _node("log_shares", add(*(share_of(x, largest) for x in log_weights))))


def share_of(log_weight: Expr, largest: Expr) -> Expr:
    """A weight over the largest one, or zero if that is zero."""
    shift = minimum(maximum(largest, as_expr(-LARGEST)), as_expr(sys.float_info.max))
    return _node("exp", _node("deviation", log_weight, shift))


def _has_exp(x: Expr) -> bool:
    """Whether it could underflow. The exponential of a deviation is shifted already."""
    return any(part.op == "exp" and part.args[0].op != "deviation" for part in factors(x))


def softplus(x: Expr) -> Expr:
    # One sign is chosen for the argument, so that log(p) and log(1 - p) share their work.
    leading = next((term for term in terms(x) if not is_data(term)), None)
    if leading is not None and x.finite and split_coefficient(leading)[0].values.flat[0] < 0:
        return add(x, _node("softplus", negate(x)))
    return _node("softplus", x)


def absolute(x: Expr) -> Expr:
    return x if x.bounds.low >= 0 else _node("abs", x)


def maximum(a: Expr, b: Expr) -> Expr:
    return b if _never_above(a, b) else a if _never_above(b, a) else _node("max", a, b)


def minimum(a: Expr, b: Expr) -> Expr:
    return a if _never_above(a, b) else b if _never_above(b, a) else _node("min", a, b)


def _never_above(a: Expr, b: Expr) -> bool:
    return a.bounds.high <= b.bounds.low and not (a.may_be_nan or b.may_be_nan)


def less(a: Expr, b: Expr) -> Expr:
    if a.bounds.high < b.bounds.low:
        return ONE
    return ZERO if a.bounds.low >= b.bounds.high else _node("lt", a, b)


def at_most(a: Expr, b: Expr) -> Expr:
    if _never_above(a, b):
        return ONE
    if a == ZERO and len(terms(b)) == 2:
        # A difference of two cumulative probabilities only asks for their arguments to be in order.
        for high, low in ((b.args[0], negate(b.args[1])), (b.args[1], negate(b.args[0]))):
            if high.op == low.op and high.op in _SYMMETRIC and high.args[0].finite:
                return at_most(ZERO, subtract(high.args[0], low.args[0]))
    return ZERO if a.bounds.low > b.bounds.high else _node("le", a, b)


def equal(a: Expr, b: Expr) -> Expr:
    if number(a) is not None and number(b) is None:
        a, b = b, a
    if a.bounds.high < b.bounds.low or b.bounds.high < a.bounds.low:
        return ZERO
    if a == b and a.finite:
        return ONE
    if number(b) == -math.inf:
        if a.op == "where" and a.args[1:] == (ZERO, b):
            return negation(a.args[0])
        if a.op == "log":
            return equal(a.args[0], ZERO)
        if a.op == "add" and any(term.finite for term in a.args):
            return equal(add(*(term for term in a.args if not term.finite)), b)
    if b == ZERO and a.op == "mul" and all(part.finite for part in a.args):
        return any_of(*(equal(part, ZERO) for part in a.args))
    return a if b == ONE and a.binary else _node("eq", a, b)


def unequal(a: Expr, b: Expr) -> Expr:
    return negation(equal(a, b))


def truth(x: Expr) -> Expr:
    return x if x.binary else unequal(x, ZERO)


def negation(x: Expr) -> Expr:
    match x.op:
        case "lt" | "le" if any(arg.may_be_nan for arg in x.args):
            pass  # With NaN, both a comparison and its opposite fail.
        case "lt":
            return at_most(x.args[1], x.args[0])
        case "le":
            return less(x.args[1], x.args[0])
        case "eq":
            return x.args[0] if x.args[1] == ZERO and x.args[0].binary else _node("ne", *x.args)
        case "ne":
            return equal(*x.args)
        case "and":
            return any_of(*map(negation, x.args))
        case "or":
            return all_of(*map(negation, x.args))
    if isinstance(x, Total) and x.fold in ("and", "or"):
        other = "or" if x.fold == "and" else "and"
        return Total(other, x.axis, negation(x.body), x.groups, x.group)
    return _node("eq", x, ZERO)


def _connective(op: str, args: Sequence[Expr], neutral: Const, decisive: Const) -> Expr:
    parts = unique(part for arg in args for part in (arg.args if arg.op == op else (truth(arg),)))
    if decisive in parts:
        return decisive
    return _join(op, [part for part in parts if part != neutral], neutral)


def all_of(*conditions: Expr) -> Expr:
    return _connective("and", conditions, ONE, ZERO)


def any_of(*conditions: Expr) -> Expr:
    either = _connective("or", conditions, ZERO, ONE)
    if either.op != "or":
        return either
    # A case in which x is zero adds nothing to x >= 0, as in the support of a Poisson.
    zeros = {equal(c.args[1], ZERO) for c in either.args if c.op == "le" and c.args[0] == ZERO}
    kept = [c for c in either.args if zeros.isdisjoint(c.args if c.op == "and" else [c])]
    return _join("or", kept, ZERO)


def where(condition: Expr, a: Operand, b: Operand) -> Expr:
    condition, a, b = truth(condition), as_expr(a), as_expr(b)
    if number(condition) is not None or a == b:
        return b if condition == ZERO else a
    match condition, a, b:
        case Const() as test, Read() as first, Read() as second if first.source == second.source:
            return Read(first.source, combine(np.where, test, first.position, second.position))
    is_zero_case = condition.op == "eq" and a == ZERO and all(x.finite for x in factors(b))
    if is_zero_case and subtract(*condition.args) in factors(b):
        return b  # The choice only guards against 0 * inf.
    if common := [term for term in terms(a) if term in terms(b) and not is_data(term)]:
        a, b = (add(*(term for term in terms(x) if term not in common)) for x in (a, b))
        return add(*common, where(condition, a, b))
    return condition if (a, b) == (ONE, ZERO) else _node("where", condition, a, b)


_RULES: dict[str, Callable[..., Expr]] = {
    "add": add,
    "mul": mul,
    "power": power,
    "exp": exp,
    "log": log,
    "softplus": softplus,
    "abs": absolute,
    "max": maximum,
    "min": minimum,
    "lt": less,
    "le": at_most,
    "eq": equal,
    "ne": unequal,
    "and": all_of,
    "or": any_of,
    "where": where,
}


def apply(op: str, *args: Expr) -> Expr:
    """Any of `operations.OPERATIONS`, simplified."""
    if op in ("floor", "ceil", "trunc", "rint") and args[0].integer:
        return args[0]
    if op == "floordiv" and args[0].integer and args[1] == ONE:
        return args[0]
    return _RULES[op](*args) if op in _RULES else _node(op, *args)
