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


_SAME_NAME = "Add Mul Exp Expm1 Log Softplus Sigmoid Abs Sign Floor Ceil Trunc Mod Erfcx GammaLn"
_TRIGONOMETRY = "Sin Cos Tan Sinh Cosh Tanh ArcSin ArcCos ArcTan ArcTan2 ArcSinh ArcTanh"

# By the name of PyTensor's class.
_RULES: dict[str, Rule] = {
    **{name: _named(name.lower()) for name in f"{_SAME_NAME} {_TRIGONOMETRY}".split()},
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
    "Clip": lambda x, low, high: alg.minimum(alg.maximum(x, low), high),
    "LT": alg.less,
    "LE": alg.at_most,
    "GT": lambda a, b: alg.less(b, a),
    "GE": lambda a, b: alg.at_most(b, a),
    "EQ": alg.equal,
    "NEQ": alg.unequal,
    "IsNan": lambda x: ZERO if x.finite else alg.unequal(x, x),
    "IsInf": lambda x: alg.equal(alg.absolute(x), Const(math.inf)),
    "Switch": alg.where,
    "Identity": lambda x: x,
}
_ON_BOOLEANS: dict[str, Rule] = {
    "AND": alg.all_of,
    "Mul": alg.all_of,
    "OR": alg.any_of,
    "Add": alg.any_of,
    "XOR": alg.unequal,
    "Invert": alg.negation,
    "Cast": alg.truth,
}
_ON_BITS: dict[str, Rule] = {name: _ON_BOOLEANS[name] for name in ("AND", "OR", "XOR")}


def _no_rule() -> Expr:
    raise NotImplementedError("no scalar form")


def scalar_rule(scalar_op: object, node: Apply) -> Rule | None:
    name = type(scalar_op).__name__
    kind = np.dtype(node.outputs[0].dtype).kind
    if kind == "c" or not type(scalar_op).__module__.startswith("pytensor."):
        return None
    if kind == "b" and name in _ON_BOOLEANS:
        return _ON_BOOLEANS[name]
    if name in _ON_BITS:
        return lambda *x: _ON_BITS[name](*x) if all(bit.binary for bit in x) else _no_rule()
    if name == "Cast":
        return _RULES["Identity" if kind == "f" else "Trunc"]
    return _RULES.get(name)
