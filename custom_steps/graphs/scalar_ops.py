"""PyTensor's elementwise operations, in our algebra."""

import functools
import math
from collections.abc import Callable

import numpy as np
from pytensor.graph.basic import Apply

from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ZERO, Const, Expr

type Rule = Callable[..., Expr]


def _named(op: str) -> Rule:
    return functools.partial(alg.apply, op)


def _pairwise(rule: Rule) -> Rule:
    return lambda *args: functools.reduce(rule, args)


def _erfc(x: Expr) -> Expr:
    return alg.mul(2, alg.apply("ndtr", alg.mul(-math.sqrt(2), x)))


def _clip(x: Expr, low: Expr, high: Expr) -> Expr:
    """Bounds may cross, as in clip(x, 0, x), and then the lower one is tested first."""
    if low.bounds.high <= high.bounds.low and not (low.may_be_nan or high.may_be_nan):
        return alg.minimum(alg.maximum(x, low), high)
    return alg.where(alg.less(x, low), low, alg.where(alg.less(high, x), high, x))


_SAME_NAME = "Add Mul Exp Expm1 Log Softplus Sigmoid Abs Sign Floor Ceil Trunc Mod"
_SPECIAL = "Erfcx GammaLn GammaInc GammaIncC BetaInc"
_TRIGONOMETRY = "Sin Cos Tan Sinh Cosh Tanh ArcSin ArcCos ArcTan ArcTan2 ArcSinh ArcTanh"

# By the name of PyTensor's class.
_ON_REALS: dict[str, Rule] = {
    **{name: _named(name.lower()) for name in f"{_SAME_NAME} {_SPECIAL} {_TRIGONOMETRY}".split()},
    "Sub": alg.subtract,
    "Neg": alg.negate,
    "TrueDiv": alg.divide,
    "IntDiv": _named("floordiv"),
    "Pow": alg.power,
    "Sqr": lambda x: alg.power(x, 2),
    "Sqrt": lambda x: alg.power(x, 0.5),
    "Reciprocal": lambda x: alg.power(x, -1),
    "Log1p": lambda x: alg.log(alg.add(1, x)),
    "Log2": lambda x: alg.divide(alg.log(x), math.log(2)),
    "Log10": lambda x: alg.divide(alg.log(x), math.log(10)),
    "Log1mexp": alg.log1mexp,
    "Erfc": _erfc,
    "Erf": lambda x: alg.subtract(_erfc(alg.negate(x)), 1),
    "Gamma": lambda x: alg.exp(alg.apply("gammaln", x)) if x.bounds.low > 0 else _no_rule(),
    "RoundHalfToEven": _named("rint"),
    "Maximum": _pairwise(alg.maximum),
    "Minimum": _pairwise(alg.minimum),
    "Clip": _clip,
    "LT": alg.less,
    "LE": alg.at_most,
    "GT": lambda a, b: alg.less(b, a),
    "GE": lambda a, b: alg.at_most(b, a),
    "EQ": alg.equal,
    "NEQ": alg.unequal,
    "IsNan": lambda x: alg.unequal(x, x) if x.may_be_nan else ZERO,
    "IsInf": lambda x: alg.equal(alg.absolute(x), Const(math.inf)),
    "Switch": alg.where,
    "Identity": lambda x: x,
    "Cast": lambda x: x,
}


def _zero_for_no_divisor(op: str) -> Rule:
    return lambda a, b: alg.where(b, alg.apply(op, a, alg.where(b, b, 1)), ZERO)


def _on_bits(rule: Rule) -> Rule:
    return lambda *x: rule(*x) if all(bit.binary for bit in x) else _no_rule()


_ON_INTEGERS: dict[str, Rule] = _ON_REALS | {
    "IntDiv": _zero_for_no_divisor("floordiv"),
    "Mod": _zero_for_no_divisor("mod"),
    "Pow": lambda x, p: alg.power(x, p) if alg.number(p) == 2 else alg.apply("whole_power", x, p),
    "Sqr": lambda x: alg.power(x, 2),
    "AND": _on_bits(alg.all_of),
    "OR": _on_bits(alg.any_of),
    "XOR": _on_bits(alg.unequal),
}
_ON_BOOLEANS: dict[str, Rule] = _ON_REALS | {
    "AND": alg.all_of,
    "Mul": alg.all_of,
    "OR": alg.any_of,
    "Add": alg.any_of,
    "XOR": alg.unequal,
    "Invert": alg.negation,
}
RULES = {"f": _ON_REALS, "i": _ON_INTEGERS, "u": _ON_INTEGERS, "b": _ON_BOOLEANS}


def _literal(op: str, usual: Rule) -> Rule:
    """An operation that the algebra leaves as it is written, unless it cannot round."""

    def rule(a: Expr, b: Expr) -> Expr:
        is_switch = op == "times" and (a.binary or b.binary) and a.finite and b.finite
        return usual(a, b) if is_switch or (a.integer and b.integer) else alg.apply(op, a, b)

    return _pairwise(rule)


# The algebra may reorder a sum, or divide by multiplying. That changes the last digit, which
# decides a tie such as 3 / 10 <= 0.3. Only discrete variables make ties likely.
_LITERAL: dict[str, Rule] = {
    "Add": _literal("plus", alg.add),
    "Sub": _literal("minus", alg.subtract),
    "Mul": _literal("times", alg.mul),
    "Sqr": lambda x: _literal("times", alg.mul)(x, x),
    "TrueDiv": _named("over"),
    "Reciprocal": lambda x: alg.apply("over", Const(1), x),
    "Pow": _named("raised"),
    "Sqrt": _named("root"),
    "Log2": _named("log2"),
    "Log10": _named("log10"),
}
_JUMPS = {
    *("LT", "LE", "GT", "GE", "EQ", "NEQ", "Sign", "Mod", "IntDiv"),
    *("Floor", "Ceil", "Trunc", "RoundHalfToEven", "Cast"),
}


def _no_rule() -> Expr:
    raise NotImplementedError("no scalar form")


def _scalar_op(node: Apply) -> object:
    return getattr(node.op, "scalar_op", node.op)


def jumps(node: Apply) -> bool:
    """Whether the last digit of an argument can decide the node's value."""
    name = type(_scalar_op(node)).__name__
    return name in _JUMPS and (name != "Cast" or np.dtype(node.outputs[0].dtype).kind != "f")


def scalar_rule(node: Apply, *, literally: bool = False) -> Rule | None:
    kind, dtype = type(_scalar_op(node)), np.dtype(node.outputs[0].dtype)
    if not kind.__module__.startswith("pytensor."):
        return None
    rule = RULES[dtype.kind].get(kind.__name__)
    if rule is None or not (literally and dtype.kind == "f"):
        return rule
    exact = _LITERAL.get(kind.__name__, rule)
    return exact if dtype.itemsize == 8 else lambda *x: alg.apply("single", exact(*x))


def as_dtype(x: Expr, dtype: np.dtype) -> Expr:
    """What becomes of a value in an array of booleans, or of integers that may overflow."""
    if dtype.kind == "b":
        return alg.truth(x)
    whole, limits = alg.apply("trunc", x), np.iinfo(dtype)
    if dtype == np.int64 or limits.min <= whole.bounds.low <= whole.bounds.high <= limits.max:
        return whole
    wrapped = alg.apply("mod", alg.subtract(whole, limits.min), Const(2.0**limits.bits))
    return alg.add(wrapped, limits.min)
