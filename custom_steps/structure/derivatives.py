"""Polynomial degrees and derivatives of expressions."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from scipy import sparse

from custom_steps.structure.factors import Declined
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import (
    ONE,
    ZERO,
    Apply,
    Axis,
    Expr,
    Read,
    Total,
    Variable,
    is_plain,
)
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
_DERIVATIVES: dict[str, Callable[[Expr], Expr]] = LINKS | {
    "log": lambda x: alg.power(x, -1),
    "log_shares": lambda x: alg.power(x, -1),
    "expm1": alg.exp,
    "ndtr": lambda x: alg.mul(math.tau**-0.5, alg.exp(alg.mul(-0.5, x, x))),
    "gammaln": lambda x: alg.apply("digamma", x),
    "tanh": lambda x: alg.subtract(1, alg.power(alg.apply("tanh", x), 2)),
    "sin": lambda x: alg.apply("cos", x),
    "cos": lambda x: alg.negate(alg.apply("sin", x)),
    "tan": lambda x: alg.power(alg.apply("cos", x), -2),
    "sinh": lambda x: alg.apply("cosh", x),
    "cosh": lambda x: alg.apply("sinh", x),
    "arctan": lambda x: alg.power(alg.add(1, alg.mul(x, x)), -1),
    "arcsinh": lambda x: alg.power(alg.add(1, alg.mul(x, x)), -0.5),
    "arctanh": lambda x: alg.power(alg.subtract(1, alg.mul(x, x)), -1),
    "arcsin": lambda x: alg.power(alg.subtract(1, alg.mul(x, x)), -0.5),
    "arccos": lambda x: alg.negate(alg.power(alg.subtract(1, alg.mul(x, x)), -0.5)),
    "erfcx": lambda x: alg.subtract(alg.mul(2, x, alg.apply("erfcx", x)), 2 / math.sqrt(math.pi)),
    "abs": lambda x: alg.apply("sign", x),
}

# The derivative of a total in one of its terms, given that term and the total.
_FOLD_SLOPES: dict[str, Callable[[Expr, Expr], Expr]] = {
    "add": lambda term, whole: ONE,
    "mul": lambda term, whole: alg.divide(whole, term),
    "max": alg.equal,
    "min": alg.equal,
    "logaddexp": lambda term, whole: alg.share_of(term, whole),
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
    """The derivative times `outer`. Raises `Declined` if an operation has none that we know."""
    if expr.variables.isdisjoint(variables) or outer == ZERO:
        return
    if isinstance(expr, Read) and expr.source in variables:
        yield Partial(expr, outer)
    elif isinstance(expr, Total) and expr.groups is None and expr.fold in _FOLD_SLOPES:
        # The same axis may be summed again in `outer`, as when a sum is squared.
        axis = Axis(expr.axis.size)
        body = gather(expr.body, expr.axis, axis.index)
        for part in partials(body, variables, alg.mul(_FOLD_SLOPES[expr.fold](body, expr), outer)):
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


def adjoints(expr: Expr, variables: Collection[Variable]) -> dict[Expr, Expr]:
    """The derivative in each read and each sum in `expr`, by reverse accumulation."""
    parents_last: dict[Expr, None] = {}

    def visit(node: Expr) -> None:
        if node not in parents_last and not node.variables.isdisjoint(variables):
            for arg in node.args if isinstance(node, Apply) else ():
                visit(arg)
            parents_last[node] = None

    visit(expr)
    shares: dict[Expr, list[Expr]] = {expr: [ONE]}
    found = {}
    for node in reversed(parents_last):
        if (outer := alg.add(*shares.get(node, ()))) == ZERO:
            continue
        if isinstance(node, Apply):
            for arg, slope in _slopes(node, outer):
                shares.setdefault(arg, []).append(slope)
        else:
            found[node] = outer
    return found


def derivative(expr: Expr, variable: Variable) -> Expr:
    """The derivative of a site's density, in which every read of the variable is of one element."""
    parts = []
    for node, outer in adjoints(expr, [variable]).items():
        if isinstance(node, Total) and node.fold == "add":
            parts.append(alg.mul(outer, resummed(node, derivative(node.body, variable))))
        elif isinstance(node, Read) and node.source == variable:
            parts.append(outer)
        else:
            raise _not_smooth(node)
    return alg.add(*parts)


def _not_smooth(expr: Expr) -> Declined:
    return Declined(f"we have no derivative of {expr.op}")


def _slopes(expr: Expr, outer: Expr) -> list[tuple[Expr, Expr]]:
    args = expr.args
    match expr.op:
        case "add":
            return [(arg, outer) for arg in args]
        case "mul":
            return [(arg, alg.mul(outer, *args[:i], *args[i + 1 :])) for i, arg in enumerate(args)]
        case "where":
            return _of_a_choice(args[0], args[1:], outer)
        case "max":
            return _of_a_choice(alg.less(args[1], args[0]), args, outer)
        case "min":
            return _of_a_choice(alg.less(*args), args, outer)
        case "power" if not args[1].variables:
            return [(args[0], alg.mul(outer, args[1], alg.power(args[0], alg.add(args[1], -1))))]
        case "power":
            base, exponent = args
            in_base = alg.mul(exponent, alg.power(base, alg.add(exponent, -1)))
            in_exponent = alg.where(base, alg.mul(expr, alg.log(base)), ZERO)
            return [(base, alg.mul(outer, in_base)), (exponent, alg.mul(outer, in_exponent))]
        case "gammainc" | "gammaincc" if not args[0].variables:
            shape, x = args
            log_density = alg.add(
                alg.mul(alg.add(shape, -1), alg.log(x)),
                alg.negate(alg.add(x, alg.apply("gammaln", shape))),
            )
            return [(x, alg.mul(outer, 1 if expr.op == "gammainc" else -1, alg.exp(log_density)))]
        case "betainc" if not (args[0].variables or args[1].variables):
            a, b, x = args
            logs = [alg.apply("gammaln", shape) for shape in (alg.add(a, b), a, b)]
            log_density = alg.add(
                alg.mul(alg.add(a, -1), alg.log(x)),
                alg.mul(alg.add(b, -1), alg.log(alg.subtract(1, x))),
                alg.subtract(logs[0], alg.add(*logs[1:])),
            )
            return [(x, alg.mul(outer, alg.exp(log_density)))]
        case "deviation":
            return [(args[0], outer), (args[1], alg.negate(outer))]
        case "sigmoid":
            return [(args[0], alg.mul(outer, expr, alg.apply("deviation", ONE, expr)))]
        case "logaddexp":
            first = alg.apply("sigmoid", alg.apply("deviation", *args))
            second = alg.apply("deviation", ONE, first)
            return [(args[0], alg.mul(outer, first)), (args[1], alg.mul(outer, second))]
        case "lt" | "le" | "eq" | "ne" | "and" | "or" | "sign" | "steady":
            return []
        case op if op in _DERIVATIVES:
            return [(args[0], alg.mul(outer, _DERIVATIVES[op](args[0])))]
    raise _not_smooth(expr)


def _of_a_choice(test: Expr, pair: Sequence[Expr], outer: Expr) -> list[tuple[Expr, Expr]]:
    return [(pair[0], alg.mul(test, outer)), (pair[1], alg.mul(alg.negation(test), outer))]
