"""Polynomial degrees and derivatives of expressions."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache

from scipy import sparse

from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, ZERO, Axis, Expr, Read, Total, Variable, is_plain
from custom_steps.symbolic.rewriting import gather, resummed

# The links of generalised linear models, with their derivatives.
LINKS: dict[str, Callable[[Expr], Expr]] = {
    "exp": alg.exp,
    "softplus": lambda x: alg.apply("sigmoid", x),
    "log_ndtr": lambda x: alg.exp(
        alg.add(
            alg.mul(-0.5, x, x), alg.negate(alg.apply("log_ndtr", x)), -0.5 * math.log(math.tau)
        )
    ),
}


def degree(expr: Expr, variables: Collection[Variable]) -> float:
    """The degree of `expr` as a polynomial in some variables, or infinity if it is none."""

    @cache
    def of(node: Expr) -> float:
        if node.variables.isdisjoint(variables):
            return 0
        if isinstance(node, Read):
            return 1 if node.source in variables and of(node.position) == 0 else math.inf
        if is_plain(node):
            return of(node.body)
        if node.op == "add" or (node.op == "where" and of(node.args[0]) == 0):
            return max(map(of, node.args))
        if node.op == "mul":
            return sum(map(of, node.args))
        base, exponent = alg.split_power(node)
        return 2 * of(base) if exponent == 2 else math.inf

    return of(expr)


@dataclass(frozen=True)
class Partial:
    """A share of a derivative: `slope`, for the element that `read` gives, summed over `inner`."""

    read: Read
    slope: Expr
    inner: tuple[Axis, ...] = ()


def partials(expr: Expr, variables: Collection[Variable], outer: Expr = ONE) -> Iterator[Partial]:
    """The derivative of a polynomial, or of links of polynomials, times `outer`."""
    if expr.variables.isdisjoint(variables) or outer == ZERO:
        return
    if isinstance(expr, Read):
        yield Partial(expr, outer)
    elif isinstance(expr, Total):
        # The same axis may be summed again in `outer`, as when a sum is squared.
        axis = Axis(expr.axis.size)
        for part in partials(gather(expr.body, expr.axis, axis.index), variables, outer):
            yield Partial(part.read, part.slope, (axis, *part.inner))
    else:
        for arg, slope in _slopes(expr, outer):
            yield from partials(arg, variables, slope)


def design(expr: Expr, rows: Axis, variable: Variable) -> tuple[sparse.csr_array, Expr] | None:
    """The slopes of each row in a variable's elements, if they are data times one common number."""
    if degree(expr, [variable]) > 1 or not set(expr.axes) <= {rows}:
        return None
    matrix, scales = sparse.csr_array((rows.size, variable.size)), set()
    for part in partials(expr, [variable]):
        data, scale = alg.split_coefficient(part.slope)
        if scale.axes or not part.read.position.static:
            return None
        scales.add(scale)
        axes = rows, *part.inner
        at = rows.index.positions(*axes).ravel(), part.read.position.positions(*axes).ravel()
        matrix += sparse.csr_array((data.over(*axes).ravel(), at), matrix.shape)
    return (matrix, next(iter(scales), ZERO)) if len(scales) <= 1 else None


def derivative(expr: Expr, variable: Variable) -> Expr:
    """The derivative of a site's density, in which every read of the variable is of one element."""
    if variable not in expr.variables:
        return ZERO
    if isinstance(expr, Read):
        return ONE
    if isinstance(expr, Total):
        return resummed(expr, derivative(expr.body, variable))
    if expr.op == "where":
        return alg.where(expr.args[0], *(derivative(arg, variable) for arg in expr.args[1:]))
    return alg.add(
        *(alg.mul(slope, derivative(arg, variable)) for arg, slope in _slopes(expr, ONE))
    )


def _slopes(expr: Expr, outer: Expr) -> list[tuple[Expr, Expr]]:
    args = expr.args
    match expr.op:
        case "add":
            return [(arg, outer) for arg in args]
        case "mul":
            return [(arg, alg.mul(outer, *args[:i], *args[i + 1 :])) for i, arg in enumerate(args)]
        case "where":
            test, a, b = args
            return [(a, alg.mul(test, outer)), (b, alg.mul(alg.negation(test), outer))]
        case "power":
            return [(args[0], alg.mul(outer, args[1], alg.power(args[0], alg.add(args[1], -1))))]
        case "deviation":
            return [(args[0], outer), (args[1], alg.negate(outer))]
        case "sigmoid":
            return [(args[0], alg.mul(outer, expr, alg.apply("deviation", ONE, expr)))]
    return [(args[0], alg.mul(outer, LINKS[expr.op](args[0])))]
