"""Write an expression as a sum of statistics of one value, times coefficients free of it.

Conjugacy, sufficient statistics and linear constraints are all read from this form.
"""

import itertools
from collections.abc import Callable, Iterable

from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, ZERO, Const, Expr, Read, Total
from custom_steps.symbolic.rewriting import Substitution, resummed

# Statistic -> coefficient. What does not involve the value is the coefficient of ONE.
type Separated = dict[Expr, Expr]

_MOST_STATISTICS = 16
_MOST_CASE_SPLITS = 3


def merged(parts: Iterable[tuple[Expr, Expr]]) -> Separated:
    """Add up the coefficients of equal statistics."""
    collected: dict[Expr, list[Expr]] = {}
    for statistic, coefficient in parts:
        collected.setdefault(statistic, []).append(coefficient)
    sums = {statistic: alg.add(*parts) for statistic, parts in collected.items()}
    return {
        statistic: coefficient for statistic, coefficient in sums.items() if coefficient != ZERO
    }


class Separator:
    """Separates with respect to the reads that `is_target` picks.

    `anchor` maps a statistic to its value at a nearby point. Squares and exponentials are then
    expanded around that point, which avoids cancellation and overflow when values are large.
    """

    def __init__(
        self, is_target: Callable[[Read], bool], anchor: Callable[[Expr], Expr] | None = None
    ) -> None:
        self._is_target, self._anchor = is_target, anchor
        self._depends: dict[Expr, bool] = {}

    def depends(self, expr: Expr) -> bool:
        if expr not in self._depends:
            is_target = isinstance(expr, Read) and self._is_target(expr)
            self._depends[expr] = is_target or any(map(self.depends, expr.children))
        return self._depends[expr]

    def __call__(self, expr: Expr, splits: int = _MOST_CASE_SPLITS) -> Separated:
        if not self.depends(expr):
            return {ONE: expr}
        expanded = self._expand(expr, splits)
        if expanded is not None and len(expanded) <= _MOST_STATISTICS:
            return expanded
        return (splits and self._by_cases(expr, splits - 1)) or {expr: ONE}

    def _expand(self, expr: Expr, splits: int) -> Separated | None:
        if expr.op == "add":
            return merged(part for term in expr.args for part in self(term, splits).items())
        if expr.op == "mul":
            return _product([self(factor, splits) for factor in expr.args])
        if expr.op == "power" and alg.number(expr.args[1]) == 2:
            base = self._centred(self(expr.args[0], splits))
            return _product([base, base])
        if expr.op == "exp":
            free = alg.add(*(term for term in alg.terms(expr.args[0]) if not self.depends(term)))
            moving = alg.subtract(expr.args[0], free)
            if free != ZERO and self._anchor is not None:
                centre = self._anchor(moving)
                return {
                    alg.exp(alg.apply("deviation", moving, centre)): alg.exp(alg.add(free, centre))
                }
            if free != ZERO:
                return _product([{ONE: alg.exp(free)}, self(alg.exp(moving), splits)])
        if expr.op == "where" and not self.depends(expr.args[0]):
            return _choice(expr.args[0], self(expr.args[1], splits), self(expr.args[2], splits))
        if isinstance(expr, Total) and expr.fold == "add" and not self.depends(expr.group or ONE):
            parts = self(expr.body, splits)
            if not any(expr.axis in statistic.loops for statistic in parts):
                return {statistic: resummed(expr, body) for statistic, body in parts.items()}
        return None

    def _centred(self, parts: Separated) -> Separated:
        if self._anchor is None or ONE not in parts:
            return parts
        centres = {statistic: self._anchor(statistic) for statistic in parts}
        deviations = {
            alg.apply("deviation", statistic, centres[statistic]): coefficient
            for statistic, coefficient in parts.items()
            if statistic != ONE
        }
        return {ONE: alg.add(*(alg.mul(c, centres[s]) for s, c in parts.items())), **deviations}

    def _by_cases(self, expr: Expr, splits: int) -> Separated | None:
        """Separate for each value of a condition inside `expr`, as of z in `log(1 - z * p)`."""
        condition = next(
            (
                part
                for node in expr.walk(
                    lambda node: self.depends(node) and not isinstance(node, Total)
                )
                if node.op in ("where", "mul", "and", "or") and self.depends(node)
                for part in (node.args[:1] if node.op == "where" else node.args)
                if part.binary and not self.depends(part)
            ),
            None,
        )
        if condition is None:
            return None
        if condition.op == "add":  # Split on z itself, and not on 1 - z.
            condition = next(
                (n for n in condition.walk() if isinstance(n, Read) and n.binary), condition
            )
        opposite = {alg.negation(condition): alg.negation}
        cases = [
            self(
                Substitution(nodes={condition: truth} | {k: f(truth) for k, f in opposite.items()})(
                    expr
                ),
                splits,
            )
            for truth in (ONE, ZERO)
        ]
        parts = _choice(condition, *cases)
        return parts if all(map(self._is_pure, parts)) else None

    def _is_pure(self, statistic: Expr) -> bool:
        """Whether nothing but the target varies in a statistic."""
        return all(
            self._is_target(node)
            if isinstance(node, Read)
            else not (isinstance(node, Const) and node.axes)
            for node in statistic.walk(lambda node: not isinstance(node, Read))
        )


def _product(sums: list[Separated]) -> Separated | None:
    result: Separated = {ONE: ONE}
    for parts in sums:
        if len(result) * len(parts) > _MOST_STATISTICS**2:
            return None
        pairs = itertools.product(result.items(), parts.items())
        products = (
            (alg.split_coefficient(alg.mul(s, t)), alg.mul(c, d)) for (s, c), (t, d) in pairs
        )
        result = merged((statistic, alg.mul(scale, c)) for (scale, statistic), c in products)
    return result


def _choice(condition: Expr, a: Separated, b: Separated) -> Separated:
    return {s: alg.where(condition, a.get(s, ZERO), b.get(s, ZERO)) for s in a | b}


def linear_limit(condition: Expr, read: Read) -> tuple[str, Expr] | None:
    """A constraint as ("lower" or "upper", bound) on the value that `read` gives, if it is one."""
    if condition.op not in ("lt", "le"):
        return None
    slack = Separator(lambda other: other == read)(
        alg.subtract(condition.args[1], condition.args[0])
    )
    if set(slack) - {ONE} != {read}:
        return None
    slope = slack[read]
    if slope.bounds.low <= 0 <= slope.bounds.high:
        return None
    rising = slope.bounds.low > 0
    bound = alg.negate(alg.divide(slack.get(ONE, ZERO), slope))
    if read.integer:  # A whole bound such as 1 / (1 / 99) must not be lost to rounding.
        nearest = alg.apply("rint", bound)
        is_whole = alg.less(alg.absolute(alg.subtract(bound, nearest)), Const(1e-9))
        bound = alg.where(is_whole, nearest, bound)
    if read.integer and condition.op == "lt":
        bound = (
            alg.add(alg.apply("floor", bound), 1)
            if rising
            else alg.add(alg.apply("ceil", bound), -1)
        )
    elif read.integer:
        bound = alg.apply("ceil" if rising else "floor", bound)
    return ("lower" if rising else "upper"), bound
