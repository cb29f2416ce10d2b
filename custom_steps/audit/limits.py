"""The limits that floating point leaves. A chain that reaches one would give a wrong posterior."""

import itertools
from collections.abc import Collection, Mapping

import numpy as np

from custom_steps.audit.arithmetic import TOLERANCE
from custom_steps.audit.densities import OurDensity, log_gammas, magnitude
from custom_steps.kernels import packing
from custom_steps.kernels.packing import BELOW_ONE, LARGEST, SMALLEST
from custom_steps.kernels.special import LARGEST_TERMS
from custom_steps.structure.differences import has_large_counts
from custom_steps.structure.factors import Factor
from custom_steps.structure.model import Structure
from custom_steps.structure.states import State, substitution
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, Array, Expr, Read, Variable
from custom_steps.symbolic.rewriting import Substitution, at_state, evaluate

LARGE = 1e8  # Below this size, values and terms are nowhere near a limit.
_ADRIFT, _ADRIFT_COUNT, _ADRIFT_LOGARITHM = 1e100, 2.0**51, 1e12
_MOST_ELEMENTS = 20
_IMPROPER = "The posterior may be improper, or a prior too vague"


class LimitReached(ValueError):
    """The posterior has mass where floating point cannot follow it."""


def require_settled(variable: Variable, stored: Array) -> None:
    """Raise if a variable has run off to infinity, or towards a bound."""
    if variable.packing:
        lowest, highest = (packing.from_log.py_func(k * _ADRIFT_LOGARITHM) for k in (-1, 1))  # type: ignore[attr-defined]
        if lowest < stored.min() and stored.max() < highest:
            return
        top = "1" if variable.packing == packing.UNIT else "infinity"
        end = "0" if stored.min() <= lowest else top
        where = f"{end}, past the limit of {_ADRIFT_LOGARITHM:g} on a logarithm"
    elif abs(stored).max(initial=0) > (limit := _ADRIFT_COUNT if variable.discrete else _ADRIFT):
        where = f"infinity, past the limit of {limit:.2g}"
    else:
        return
    raise LimitReached(f"{variable.name} ran off to {where}. {_IMPROPER}")


def levels_off(ours: OurDensity, x: Variable, state: State) -> bool:
    """Whether the density tends to a positive value as some element grows without end."""
    for i, sign in itertools.product(range(min(x.size, _MOST_ELEMENTS)), (-1, 1)):
        at = (np.arange(x.size) == i).reshape(x.shape)
        near, far = (
            ours(state | {x.name: np.where(at, sign * v, state[x.name])}) for v in (1e6, 1e9)
        )
        if np.isfinite(far) and far > near - TOLERANCE:
            return True
    return False


def strain(x: Variable, values: Array) -> Array:
    """For rows of natural values, how near each comes to a limit. `LARGE` or more is near."""
    sizes = abs(values)
    if x.precise:
        with np.errstate(divide="ignore", over="ignore"):
            for ends in (x.lower, x.upper):
                sizes = np.maximum(sizes, np.maximum(abs(ends), 1e-8) / abs(values - ends))
    return sizes.max(axis=-1, initial=0)


def require_precision(
    ours: OurDensity, state: State, inexact: Collection[str], stored: Collection[str] = ()
) -> None:
    """Raise if rounding matters at a state, to the density or to the `stored` Deterministics.

    The `inexact` variables move by comparing densities.
    """
    structure = ours.structure
    strained = [x for n, x in structure.variables.items() if strain(x, state[n].ravel()) >= LARGE]
    for x in strained:
        if not x.packing and x.name in inexact:
            require_settled(x, state[x.name])
        _require_clear_of_bounds(structure, x, state, stored)
    terms = ours.terms(state)
    if sum(terms.values()) + float(structure.constant.bounds.high) < -LARGEST_TERMS / 10:
        return  # Nothing has cancelled: the chain is still far from the bulk, as R-hat will say.
    large = {name for name, value in terms.items() if abs(value) >= LARGE}
    at = substitution(structure.variables, state)
    for factor in (factor for factor in structure.factors if not factor.is_constraint):
        movers = [x for x in structure.variables.values() if x in factor.value.variables]
        movers = [x for x in movers if x.name in inexact]
        parts = log_gammas(factor)
        if factor.origin in large or not factor.value.variables.isdisjoint(strained):
            parts.append(factor.value)
        # With large counts, most steps compute the density's changes, and those do not round.
        if movers and parts and not all(_has_large_counts(structure, x) for x in movers):
            _require_small_terms(factor, parts, movers, at, state)


def _has_large_counts(structure: Structure, x: Variable) -> bool:
    is_enumerated = x.discrete and (x.upper - x.lower).max() < LARGE  # Its tables hold values.
    return not is_enumerated and any(has_large_counts(f.value) for f in structure.blanket(x))


def _require_small_terms(
    factor: Factor, parts: list[Expr], movers: list[Variable], at: Substitution, state: State
) -> None:
    # The elements of an array each have their own share of the rows.
    if magnitude(parts, at) / min(x.size for x in movers) > LARGEST_TERMS:
        x = max(movers, key=lambda x: strain(x, state[x.name].ravel()))
        value = max(state[x.name].flat, key=abs)
        raise LimitReached(
            f"{x.name} reached {value:.3g}, where the log density of {factor.origin} has terms "
            f"past the limit of {LARGEST_TERMS:g}, and is lost in rounding. {_IMPROPER}"
        )


def _require_clear_of_bounds(
    structure: Structure, x: Variable, state: State, stored: Collection[str]
) -> None:
    values = state[x.name].ravel()
    kept = np.isin(values, (SMALLEST, LARGEST)) if x.packing else np.zeros(x.size, dtype=bool)
    kept |= (values == BELOW_ONE) & (x.packing == packing.UNIT)
    for ends in (x.lower, x.upper) if x.precise else ():
        is_packed = np.isin(ends, (SMALLEST, LARGEST, BELOW_ONE)[: 1 + x.packing]) & (x.packing > 0)
        on_it = (abs(values - ends) <= 2 * abs(np.spacing(ends))) & ~is_packed
        if on_it.any():
            raise LimitReached(
                f"{x.name} has mass nearer to its bound of {round(ends[on_it][0], 12):g} than "
                "floating point can tell. Model its distance from that bound instead"
            )
    if kept.any():
        _require_only_logarithms(structure, x, state, kept, stored)


def _require_only_logarithms(
    structure: Structure, x: Variable, state: State, at: Array, stored: Collection[str]
) -> None:
    """Beyond the range of floats only a value's logarithms are right, so only they may matter."""
    same, values = x.within(x.lower, x.upper), state[x.name].ravel()
    known = {structure.variables[name]: value for name, value in state.items()} | {same: values}
    # Each element is nudged by its own amount, in both orders, so that a comparison shows its tie.
    amounts = np.linspace([1, 2], [2, 1], x.size).T
    nudged = np.where(values == BELOW_ONE, 1 - 2.0**-44 * amounts, values ** (1 - amounts / 30))
    here, *near = (at_state(known | {x: np.where(at, v, values)}) for v in (values, *nudged))
    readers = [(f"the density of {f.origin}", f.rows, f.value) for f in structure.blanket(x)]
    flats = {name: structure.named(name).flat for name in stored}
    readers += [(name, flat.axis, flat.value) for name, flat in flats.items()]
    for reader, rows, expr in (entry for entry in readers if x in entry[2].variables):
        expr = Substitution(nodes=_exact_nodes(expr, x, same))(expr)
        first, *others = (evaluate(s, expr, rows) for s in (here, *near))
        if reader in flats:  # A stored value that is itself off the scale is the nearest we have.
            first, *others = (np.clip(v, -_ADRIFT, _ADRIFT) for v in (first, *others))
        if not np.allclose(others, first, rtol=1e-9, atol=TOLERANCE, equal_nan=True):
            raise LimitReached(
                f"{x.name} has mass beyond the limit of floating point ({_limit(values[at][0])}), "
                f"and {reader} needs more than its logarithm there. "
                + ("Write it in logarithms, or leave it out" if reader in flats else _IMPROPER)
            )


def _exact_nodes(expr: Expr, x: Variable, same: Variable) -> Mapping[Expr, Expr]:
    nodes = {}
    for read in (node for node in expr.walk() if isinstance(node, Read) and node.source == x):
        twin = Read(same, read.position)
        nodes[alg.log(read)] = alg.log(twin)
        nodes[alg.subtract(ONE, read)] = alg.subtract(ONE, twin)
    return nodes


def _limit(value: float) -> str:
    return "within 1e-16 of 1" if value == BELOW_ONE else f"{value:g}"
