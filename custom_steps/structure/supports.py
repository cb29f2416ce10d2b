"""The bounds that constraints put on single elements."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from custom_steps.kernels.packing import LARGEST, SMALLEST
from custom_steps.structure.factors import Factor, involving, require, resplit
from custom_steps.structure.pinning import pinned
from custom_steps.structure.separation import linear_limit
from custom_steps.structure.sites import single_reads
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Array, Const, Expr, Flat, Read, Total, Variable
from custom_steps.symbolic.rewriting import Substitution, at_state, evaluate

_ROUNDING = 1e-13


def narrowed(
    variables: dict[str, Variable], factors: list[Factor], keep_whole: Collection[str]
) -> tuple[dict[str, Variable], list[Factor]]:
    """Move constraints such as N >= k, and zero probabilities, into the variables' bounds.

    The variables in `keep_whole` have no single elements pinned down.
    """
    tighter, factors = {}, [factor for factor in factors if not always_holds(factor)]
    for variable in variables.values():
        tighter[variable], absorbed = tightened(variable, factors)
        factors = [factor for factor in factors if factor not in absorbed]
    factors = _replaced(factors, tighter)
    fewer = pinned(
        [v for v in tighter.values() if v.discrete and v.name not in keep_whole], factors
    )
    return {v.name: fewer.get(v, v) for v in tighter.values()}, _replaced(factors, fewer)


def always_holds(factor: Factor) -> bool:
    """Whether it only checks a polynomial that is zero everywhere, as that weights add up to one.

    Any other polynomial is almost surely not zero at a random point.
    """
    test, variables = factor.value, factor.value.variables
    if not (factor.is_constraint and test.op == "le" and test.args[0].op == "abs"):
        return False
    (gap,), tolerance = test.args[0].args, test.args[1].bounds.low
    is_real = all(not x.discrete and x.lower.min() >= -1 and x.upper.max() <= 1 for x in variables)
    if not (is_real and tolerance > _ROUNDING and all(map(_is_polynomial, gap.walk()))):
        return False
    rng = np.random.default_rng(0)
    states = (at_state({x: rng.uniform(x.lower, x.upper) for x in variables}) for _ in range(3))
    return all(abs(evaluate(at, gap, factor.rows)).max() < _ROUNDING for at in states)


def _is_polynomial(node: Expr) -> bool:
    if isinstance(node, Read):
        return isinstance(node.source, Variable)
    if isinstance(node, Total):
        return node.fold in ("add", "mul")
    return node.op in ("const", "add", "mul") or (node.op == "where" and alg.is_data(node.args[0]))


def _replaced(factors: list[Factor], successors: dict[Variable, Variable]) -> list[Factor]:
    reads = {old: partial(Read, new) for old, new in successors.items() if new != old}
    if not reads:
        return factors
    substitute = Substitution(variables=reads)
    return [part for f in factors for part in resplit(replace(f, value=substitute(f.value)))]


def tightened(variable: Variable, factors: Iterable[Factor]) -> tuple[Variable, list[Factor]]:
    """The variable within the bounds that the constraints imply, and those that say no more."""
    lower, upper = variable.lower.copy(), variable.upper.copy()
    absorbed = []
    for factor in involving(factors, [variable]):
        reads = single_reads(factor, variable) if factor.is_constraint else []
        if len(reads) != 1 or not reads[0].position.static:
            continue
        if (limit := linear_limit(factor.value, reads[0])) is None:
            continue
        side, bound = limit
        sign, ends, tighten = (1, lower, np.maximum) if side == "lower" else (-1, upper, np.minimum)
        if alg.is_data(bound):
            values = bound.over(factor.rows)
            absorbed.append(factor)
        elif abs(loosest := bound.bounds.low if sign > 0 else bound.bounds.high) < 1e250:
            values = np.full(factor.rows.size, loosest)
        else:
            continue
        if variable.precise and alg.is_data(bound):
            values = _just_inside(values, sign)
        tighten.at(ends, reads[0].position.positions(factor.rows), values)
    if not (lower <= upper).all():
        raise ValueError(f"no value of {variable.name} is possible, given the model and its data")
    unchanged = np.array_equal(lower, variable.lower) and np.array_equal(upper, variable.upper)
    return (variable if unchanged else variable.within(lower, upper)), absorbed


def _just_inside(ends: Array, sign: int) -> Array:
    """Unless it has a point mass there, a real variable never sits on its bound."""
    return np.where(ends == 0, sign * SMALLEST, np.nextafter(ends, sign * np.inf))


def within_bounds(variable: Variable, values: Flat) -> list[Factor]:
    """The constraints that keep new values for a variable within its bounds."""
    # A chart may round to the very end of a range, where the variable itself never is.
    lower, upper = (
        alg.lookup(
            np.where(abs(ends) == SMALLEST, 0, np.nextafter(ends, outward)), values.axis.index
        )
        if (abs(ends) < LARGEST).any()
        else Const(outward)
        for ends, outward in ((variable.lower, -np.inf), (variable.upper, np.inf))
    )
    inside = alg.all_of(alg.at_most(lower, values.value), alg.at_most(values.value, upper))
    return require(variable.name, replace(values, value=inside))
