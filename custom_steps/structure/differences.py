"""A log density as its change from a nearby state, for data so large that the whole would round.

With counts near 1e14, y * eta - exp(eta) is near 1e15 and its last digit is worth 0.1. Its change
over a posterior standard deviation is near 1, and is computed here to full precision.
"""

from collections.abc import Mapping
from functools import cache, partial

from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, ZERO, Const, Expr, Read, Total, Variable
from custom_steps.symbolic.rewriting import Substitution, resummed

_LARGE = 1e10  # Times a logarithm, its rounding error is still below 1e-4.
_CLOSE = 0.01  # Over longer distances, a plain difference is accurate enough and cannot overflow.
_STIRLING = 1e4


def has_large_counts(expr: Expr) -> bool:
    """Whether large data weigh a term that is no square, or enter a gammaln."""

    def is_large(data: Expr) -> bool:
        return alg.is_data(data) and data.finite and abs(data.values).sum() >= _LARGE

    return any(
        (node.op == "gammaln" and any(map(is_large, alg.terms(node.args[0]))))
        or (
            node.op == "mul"
            and is_large(node.args[0])
            and all(alg.split_power(part)[1] != 2 for part in node.args)
        )
        for node in expr.walk()
    )


def change_since(expr: Expr, anchors: Mapping[Variable, Variable]) -> Expr:
    """`expr`, less its value where each variable is replaced by its anchor."""
    before = Substitution(variables={x: partial(Read, old) for x, old in anchors.items()})

    @cache
    def change(node: Expr) -> Expr:
        if node.variables.isdisjoint(anchors):
            return ZERO
        if node.op == "add":
            return alg.add(*map(change, node.args))
        if node.op == "mul":
            parts = node.args
            return alg.add(
                *(
                    alg.mul(*map(before, parts[:i]), change(part), *parts[i + 1 :])
                    for i, part in enumerate(parts)
                )
            )
        if isinstance(node, Total) and node.fold == "add" and change(node.group or ONE) == ZERO:
            return resummed(node, change(node.body))
        plain = alg.apply("deviation", node, before(node))
        if node.op == "where":
            test = node.args[0]
            within_a_branch = alg.where(test, *map(change, node.args[1:]))
            return alg.where(alg.equal(test, before(test)), within_a_branch, plain)
        if node.op not in _RULES and alg.split_power(node)[0] is node:
            return plain
        old, step = before(node.args[0]), change(node.args[0])
        is_close, precise = _RULES.get(node.op, partial(_power, node.args[-1]))(old, step, plain)
        return alg.where(is_close, precise, plain)

    return change(expr)


def _is_small(x: Expr) -> Expr:
    return alg.less(alg.absolute(x), Const(_CLOSE))


def _log1p(x: Expr) -> Expr:
    return alg.log(alg.add(ONE, x))


def _exp(old: Expr, step: Expr, plain: Expr) -> tuple[Expr, Expr]:
    return _is_small(step), alg.mul(alg.exp(old), alg.apply("expm1", step))


def _log(old: Expr, step: Expr, plain: Expr) -> tuple[Expr, Expr]:
    return _is_small(plain), _log1p(alg.divide(step, old))


def _softplus(old: Expr, step: Expr, plain: Expr) -> tuple[Expr, Expr]:
    return _is_small(step), _log1p(alg.mul(alg.apply("sigmoid", old), alg.apply("expm1", step)))


def _power(exponent: Expr, old: Expr, step: Expr, plain: Expr) -> tuple[Expr, Expr]:
    share = alg.divide(step, old)
    growth = alg.apply("expm1", alg.mul(exponent, _log1p(share)))
    return _is_small(share), alg.mul(alg.power(old, exponent), growth)


def _gammaln(old: Expr, step: Expr, plain: Expr) -> tuple[Expr, Expr]:
    """By Stirling's series, whose further terms change by less than 1e-12."""
    share, new = alg.divide(step, old), alg.add(old, step)
    precise = alg.add(
        alg.mul(alg.subtract(old, 0.5), _log1p(share)),
        alg.mul(step, alg.subtract(alg.log(new), 1)),
        alg.divide(share, alg.mul(-12, new)),
    )
    return alg.all_of(_is_small(share), alg.less(Const(_STIRLING), old)), precise


_RULES = {"exp": _exp, "log": _log, "softplus": _softplus, "gammaln": _gammaln}
