"""Sufficient statistics for a change point: the data's sums on each side of every position."""

from dataclasses import replace

import numpy as np

from custom_steps.structure.factors import Factor
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, ZERO, Array, Axis, Const, Expr
from custom_steps.symbolic.rewriting import Substitution

_MOST_POSITIONS = 1_000_000


def by_threshold(factor: Factor) -> Factor | None:
    """A factor that compares each row's data with one integer, as a single row of tables."""
    test = next((node for node in factor.value.walk() if _is_threshold(node, factor.rows)), None)
    if test is None:
        return None
    data_first = alg.is_data(test.args[0])
    data, threshold = test.args if data_first else test.args[::-1]
    assert isinstance(data, Const)
    positions = np.arange(threshold.bounds.low, threshold.bounds.high + 1)
    at = alg.selected(alg.subtract(threshold, positions[0]), positions.size)
    order = np.argsort(data.values)
    ties_below = (test.op == "le") == data_first
    counts = np.searchsorted(data.values[order], positions, side="right" if ties_below else "left")

    def sums(weights: Array, below: bool) -> Const:
        running = np.cumsum(np.r_[0, weights[order if below else order[::-1]]])
        return alg.lookup(running[counts if below else order.size - counts], at)

    terms = []
    for truth, other in ((ONE, ZERO), (ZERO, ONE)):
        case = Substitution(nodes={test: truth, alg.negation(test): other})(factor.value)
        for weights, state in _data_times_state(case):
            if factor.rows in state.loops or not (weights.finite and state.finite):
                return None
            terms.append(
                alg.mul(sums(weights.over(factor.rows), (truth == ONE) == data_first), state)
            )
    return replace(factor, rows=Axis(1), value=alg.add(*terms))


def _is_threshold(node: Expr, rows: Axis) -> bool:
    return node.op in ("lt", "le") and any(
        alg.is_data(data)
        and data.axes == (rows,)
        and other.integer
        and not other.loops
        and 0 < other.bounds.high - other.bounds.low < _MOST_POSITIONS
        for data, other in (node.args, node.args[::-1])
    )


def _data_times_state(expr: Expr) -> list[tuple[Const, Expr]]:
    """The terms of `expr`, a square such as (y - mu)^2 being expanded around the data's mean."""
    parts = []
    for weight, base in map(alg.split_coefficient, alg.terms(expr)):
        square = next((p for p in alg.factors(base) if p.axes and alg.split_power(p)[1] == 2), None)
        data = square and next(filter(alg.is_data, alg.terms(square.args[0])), None)
        if square is None or not isinstance(data, Const):
            parts.append((weight, base))
            continue
        deviation = alg.subtract(data, data.values.mean())
        rest = alg.subtract(square.args[0], deviation)
        scale = alg.mul(*(part for part in alg.factors(base) if part != square))
        for multiple, k in ((1, 2), (2, 1), (1, 0)):
            moment, _ = alg.split_coefficient(alg.mul(multiple, weight, alg.power(deviation, k)))
            parts.append((moment, alg.mul(scale, alg.power(rest, 2 - k))))
    return parts
