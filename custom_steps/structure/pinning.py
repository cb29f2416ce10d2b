"""Narrow discrete elements to the values that zero probabilities leave them.

An animal that is seen was alive, and so it was alive before: often most latent states are known.
"""

import itertools
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from custom_steps.structure.factors import Density, Factor
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import IMPOSSIBLE, ONE, ZERO, Array, Const, Read, Variable
from custom_steps.symbolic.rewriting import Substitution

_MOST_COMBINATIONS = 32
_MOST_ROUNDS = 200


@dataclass(frozen=True)
class _Rule:
    """Which combinations of values each row of a factor allows, for the elements that it reads."""

    elements: list[tuple[Variable, Array]]
    combinations: Array  # Combinations x reads.
    allowed: Array  # Combinations x rows.


def _rule(factor: Factor, variables: Collection[Variable]) -> _Rule | None:
    if not factor.is_constraint and factor.value.finite:
        return None
    nodes = factor.value.walk(
        lambda node: not isinstance(node, Read) or isinstance(node.source, Variable)
    )
    reads = [node for node in nodes if isinstance(node, Read) and node.source in variables]
    plain = all(read.position.static and set(read.loops) <= {factor.rows} for read in reads)
    ranges = [range(int(read.bounds.low), int(read.bounds.high) + 1) for read in reads]
    if not (reads and plain) or math.prod(r.stop - r.start for r in ranges) > _MOST_COMBINATIONS:
        return None
    density = Density(factor.value, ZERO) if factor.is_constraint else Density(ONE, factor.value)
    combinations, allowed = list(itertools.product(*ranges)), []
    for values in combinations:
        try:
            case = Substitution(nodes=dict(zip(reads, map(Const, values), strict=True)))(
                density.expr
            )
        except IndexError:
            return None
        impossible = alg.equal(case, IMPOSSIBLE)
        allowed.append((impossible if alg.is_data(impossible) else ZERO).over(factor.rows) == 0)
    elements = [(read.variable, read.position.positions(factor.rows)) for read in reads]
    return None if np.all(allowed) else _Rule(elements, np.array(combinations), np.array(allowed))


def pinned(variables: Collection[Variable], factors: Iterable[Factor]) -> dict[Variable, Variable]:
    """Those of some discrete variables whose bounds narrow, each with its narrower self."""
    rules = [rule for factor in factors if (rule := _rule(factor, variables))]
    bounds = {variable: (variable.lower.copy(), variable.upper.copy()) for variable in variables}
    for _ in range(_MOST_ROUNDS):
        changes = [_narrow(rule, bounds) for rule in rules]
        if None in changes:  # The search for a start will name the term that cannot hold.
            return {}
        if not any(changes):
            break
    return {
        variable: variable.within(lower, upper)
        for variable, (lower, upper) in bounds.items()
        if (lower <= upper).all() and ((lower > variable.lower) | (upper < variable.upper)).any()
    }


def _narrow(rule: _Rule, bounds: dict[Variable, tuple[Array, Array]]) -> bool | None:
    """Whether a bound changed, or None if some row has no possible combination left."""
    allowed, changed = rule.allowed.copy(), False
    columns = list(zip(rule.elements, rule.combinations.T[..., None], strict=True))
    for (variable, at), values in columns:
        allowed &= (bounds[variable][0][at] <= values) & (values <= bounds[variable][1][at])
    if not allowed.any(axis=0).all():
        return None
    for (variable, at), values in columns:
        lower, upper = bounds[variable]
        lowest, highest = (
            np.where(allowed, values, np.inf).min(0),
            np.where(allowed, values, -np.inf).max(0),
        )
        changed |= bool(((lowest > lower[at]) | (highest < upper[at])).any())
        np.maximum.at(lower, at, lowest)
        np.minimum.at(upper, at, highest)
    return changed
