"""Split a log density into factors: short expressions, each summed over its own rows."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import (
    IMPOSSIBLE,
    ONE,
    ZERO,
    Array,
    Axis,
    Const,
    Expr,
    Flat,
    Read,
    Total,
    Variable,
    is_plain,
    unique,
)
from custom_steps.symbolic.rewriting import Substitution, gather, total

_MOST_PARTITIONS = 4


class Declined(ValueError):
    """A rule or a move does not apply. The message says which term stopped it."""


@dataclass(frozen=True)
class Factor:
    """A log density to add over `rows`, or a constraint that must hold on each of them.

    A density means nothing in a state that breaks a constraint.
    """

    origin: str  # The random variable or potential that it comes from.
    rows: Axis
    value: Expr
    is_constraint: bool = False

    def __str__(self) -> str:
        return f"{'a constraint on' if self.is_constraint else 'the density of'} {self.origin}"

    def take(self, rows: Array) -> Factor:
        subset = Axis(rows.size)
        value = gather(self.value, self.rows, Const(rows, [subset]))
        return replace(self, rows=subset, value=value)


def involving(factors: Iterable[Factor], variables: Collection[Variable]) -> list[Factor]:
    """The Markov blanket of some variables."""
    return [factor for factor in factors if not factor.value.variables.isdisjoint(variables)]


def linked(variables: Sequence[Variable], factors: Iterable[Factor]) -> list[list[Variable]]:
    """The variables, grouped by whether a path of factors joins them."""
    graph = nx.Graph()
    graph.add_nodes_from(variables)
    for factor in factors:
        nx.add_path(graph, [x for x in factor.value.variables if x in graph])
    return [[x for x in variables if x in group] for group in nx.connected_components(graph)]


def prior_of(variable: Variable, factors: Iterable[Factor]) -> list[Factor]:
    return [factor for factor in involving(factors, [variable]) if factor.origin == variable.name]


@dataclass(frozen=True)
class Density:
    """A log density that is `value` where `allowed` holds, and minus infinity elsewhere."""

    allowed: Expr
    value: Expr

    @staticmethod
    def of(factors: Collection[Factor]) -> Density:
        return Density(
            alg.all_of(*(total("and", f.rows, f.value) for f in factors if f.is_constraint)),
            alg.add(*(total("add", f.rows, f.value) for f in factors if not f.is_constraint)),
        )

    def after(self, substitute: Substitution) -> Density:
        return Density(substitute(self.allowed), substitute(self.value))

    @property
    def expr(self) -> Expr:
        return alg.where(self.allowed, self.value, IMPOSSIBLE)


def split(origin: str, logp: Flat) -> list[Factor]:
    """The factors of a log density, constraints first."""
    if logp.axis.size == 0:
        return []
    factors = list(_Splitter(origin).density(logp.axis, logp.value, _MOST_PARTITIONS))
    constraints = unique(factor for factor in factors if factor.is_constraint)
    return [*constraints, *(factor for factor in factors if not factor.is_constraint)]


def require(origin: str, condition: Flat) -> list[Factor]:
    """The factors of a condition that must hold at every position."""
    return (
        list(_Splitter(origin).constraint(condition.axis, condition.value))
        if condition.axis.size
        else []
    )


def resplit(factor: Factor) -> list[Factor]:
    """A factor whose value has been rewritten, back in normal form."""
    flat = Flat(factor.rows, factor.value, (factor.rows.size,))
    return (require if factor.is_constraint else split)(factor.origin, flat)


class _Splitter:
    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._single = Axis(1)
        self._flattened: dict[tuple[Axis, Axis], tuple[Axis, Substitution]] = {}

    def density(self, rows: Axis, expr: Expr, partitions: int) -> Iterator[Factor]:
        """Take apart sums, choices and limits, until a factor is one product on all of its rows."""
        if alg.is_data(expr):
            yield from self.constraint(rows, alg.combine(np.isfinite, expr))
            yield Factor(self._origin, self._single, total("add", rows, expr))
            return
        if expr.op == "add":
            for term in expr.args:
                yield from self.density(rows, term, partitions)
            return
        weight, base = alg.split_coefficient(expr)
        if base.op == "where" and weight.bounds.low > 0 and IMPOSSIBLE in base.args[1:]:
            condition, a, b = base.args
            possible, value = (condition, a) if b == IMPOSSIBLE else (alg.negation(condition), b)
            yield from self.constraint(rows, possible)
            yield from self.density(rows, alg.mul(weight, value), partitions)
        elif base.op == "where" and base.finite and _is_known_per_row(base.args[0]):
            condition, a, b = base.args
            cases = (condition, a), (alg.negation(condition), b)
            terms = [alg.mul(weight, test, term) for test, x in cases for term in alg.terms(x)]
            yield from self.density(rows, alg.add(*terms), partitions)
        elif base.op == "where" and not alg.is_data(base.args[0]) and _is_forbidding(base):
            condition, a, b = base.args
            yield from self.density(
                rows, alg.mul(weight, _hoist_limit(condition, a, b)), partitions
            )
        elif partitions and (mask := _row_mask(expr, rows)) is not None:
            for part in _partition(Factor(self._origin, rows, expr), mask):
                yield from self.density(part.rows, part.value, partitions - 1)
        elif (mixed := _mixed_sum(expr, rows)) is not None:
            rest = [part for part in alg.factors(expr) if part != mixed]
            for term in mixed.args:
                yield from self.density(rows, alg.mul(*rest, term), partitions)
        elif (inner := _single_sum(expr)) is not None:
            outside = alg.mul(*(part for part in alg.factors(expr) if part != inner))
            both = _by_columns(rows, outside, inner) or self._flatten(
                rows, inner.axis, alg.mul(outside, inner.body)
            )
            yield from self.density(*both, partitions)
        elif (gated := _by_gates(expr, rows)) is not None:
            yield from self.constraint(rows, gated[0])
            yield from self.density(rows, gated[1], partitions)
        elif rows.size > 1 and rows not in expr.loops:
            yield Factor(self._origin, self._single, alg.mul(rows.size, expr))
        else:
            yield Factor(self._origin, rows, expr)

    def constraint(self, rows: Axis, condition: Expr) -> Iterator[Factor]:
        if rows not in condition.loops:
            rows = self._single
        if condition.op == "and":
            for part in condition.args:
                yield from self.constraint(rows, part)
        elif is_plain(condition, "and"):
            yield from self.constraint(*self._flatten(rows, condition.axis, condition.body))
        elif (mask := _row_mask(condition, rows)) is not None:
            for side in _partition(Factor(self._origin, rows, condition), mask):
                yield from self.constraint(side.rows, side.value)
        elif condition != ONE:
            yield Factor(self._origin, rows, condition, is_constraint=True)

    def _flatten(self, rows: Axis, inner: Axis, expr: Expr) -> tuple[Axis, Expr]:
        if rows.size == 1:
            return inner, expr
        if (rows, inner) not in self._flattened:
            both = Axis(rows.size * inner.size)
            row, column = (Const(i, [both]) for i in np.divmod(np.arange(both.size), inner.size))
            self._flattened[rows, inner] = both, Substitution({rows: row, inner: column})
        both, substitute = self._flattened[rows, inner]
        return both, substitute(expr)


def _is_known_per_row(condition: Expr) -> bool:
    return isinstance(condition, Const) or not condition.axes


def _is_forbidding(choice: Expr) -> bool:
    """Whether a branch is itself a choice between a density and minus infinity."""
    return any(branch.op == "where" and IMPOSSIBLE in branch.args[1:] for branch in choice.args[1:])


def _hoist_limit(condition: Expr, a: Expr, b: Expr) -> Expr:
    """`where(condition, a, b)` with the branches' own limits brought outside it."""

    def parts(branch: Expr) -> tuple[Expr, Expr]:
        if branch.op != "where" or IMPOSSIBLE not in branch.args[1:]:
            return ONE, branch
        test, x, y = branch.args
        return (test, x) if y == IMPOSSIBLE else (alg.negation(test), y)

    (a_possible, a_value), (b_possible, b_value) = parts(a), parts(b)
    possible = alg.all_of(
        alg.any_of(alg.negation(condition), a_possible), alg.any_of(condition, b_possible)
    )
    return alg.where(possible, alg.where(condition, a_value, b_value), -math.inf)


def _row_mask(expr: Expr, rows: Axis) -> Const | None:
    """A condition on the data that gives different rows different expressions."""
    for node in expr.walk(lambda node: rows in node.loops):
        tests = (
            node.args[:1] if node.op == "where" else node.args if node.op in ("and", "or") else ()
        )
        for test in tests:
            if alg.is_data(test) and test.axes == (rows,):
                return test
    return None


def _partition(factor: Factor, mask: Const) -> list[Factor]:
    return [factor.take(np.flatnonzero(side)) for side in (mask.values != 0, mask.values == 0)]


def _mixed_sum(expr: Expr, rows: Axis) -> Expr | None:
    """A sum that `expr` is a multiple of, and that hides a softplus among linear terms."""
    for part in alg.factors(expr) if expr.finite else ():
        links = [t for t in alg.terms(part) if alg.split_coefficient(t)[1].op == "softplus"]
        if part.op == "add" and any(rows in link.loops for link in links):
            return part
    return None


def _by_gates(expr: Expr, rows: Axis) -> tuple[Expr, Expr] | None:
    """Bring binary variables out to the front, as log(1 - z p) is z log(1 - p).

    Gives a condition that must hold, and the density if it does. It applies to one variable that
    switches a term off, and to two around a logit link, as in survival from one year to the next.
    """
    nodes = list(expr.walk())
    gates = [node for node in nodes if isinstance(node, Read) and node.binary]
    parts = alg.factors(expr)
    is_outside = any(gate in parts or alg.subtract(1, gate) in parts for gate in gates)
    most = 2 if any(node.op == "sigmoid" for node in nodes) else 1
    if is_outside or not 0 < len(gates) <= most or any(set(gate.axes) - {rows} for gate in gates):
        return None
    conditions, terms, is_switched_off = [], [], False
    for values in itertools.product((ZERO, ONE), repeat=len(gates)):
        try:
            case = Substitution(nodes=dict(zip(gates, values, strict=True)))(expr)
        except IndexError:
            return None
        signs = [g if v == ONE else alg.subtract(1, g) for g, v in zip(gates, values, strict=True)]
        if case == IMPOSSIBLE and len(gates) == 2:
            conditions.append(alg.any_of(*(alg.subtract(1, sign) for sign in signs)))
        elif not case.finite:
            return None
        else:
            terms += [alg.mul(*signs, term) for term in alg.terms(case)]
            is_switched_off |= case == ZERO and ZERO in values
    return (alg.all_of(*conditions), alg.add(*terms)) if is_switched_off else None


def _by_columns(rows: Axis, outside: Expr, inner: Total) -> tuple[Axis, Expr] | None:
    """Where only data differ between rows, as in y * (X @ beta), they are added up first."""
    (weights, scale), (table, state) = map(alg.split_coefficient, (outside, inner.body))
    is_plain_data = set(table.axes) == {rows, inner.axis} and set(weights.axes) <= {rows}
    if not (is_plain_data and rows not in (*scale.loops, *state.loops)):
        return None
    if not (outside.finite and inner.body.finite):
        return None
    sums = weights.over(rows) @ table.over(rows, inner.axis)
    return inner.axis, alg.mul(Const(sums, [inner.axis]), scale, state)


def _single_sum(expr: Expr) -> Total | None:
    """The sum that `expr` is a multiple of, if nothing else in it loops."""
    looping = [p for p in alg.factors(expr) if any(isinstance(n, Total) for n in p.walk())]
    return looping[0] if len(looping) == 1 and is_plain(looping[0]) else None
