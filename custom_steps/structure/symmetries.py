"""Moves of several variables along a ridge of a hierarchical posterior.

A move is a group of transformations with its own variable. Drawing that variable from the density
at the moved state, times the Jacobian, leaves the posterior invariant whichever group is chosen
(Liu and Sabatti, 2000). These groups amount to switching between the centred and the non-centred
form of an effect (Yu and Meng, 2011).
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels.packing import SMALLEST
from custom_steps.structure import factors as fac
from custom_steps.structure.derivatives import degree, design, partials
from custom_steps.structure.factors import Factor
from custom_steps.structure.gaussian import is_unbounded
from custom_steps.structure.supports import within_bounds
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import (
    ONE,
    ZERO,
    Array,
    Axis,
    Const,
    Expr,
    Read,
    Variable,
    is_plain,
    unique,
)
from custom_steps.symbolic.rewriting import Substitution, gather, total

_MOST_SHIFTED = 20


@dataclass(frozen=True)
class Symmetry:
    amount: Variable  # Amounts add up when one transformation follows another.
    moved: dict[Variable, Callable[[Const], Expr]]
    log_jacobian: Expr = ZERO
    unaffected: Sequence[Factor] = field(default_factory=list)
    centred: bool = False  # Whether the model itself is written in the centred form.

    def factors(self, factors: Sequence[Factor]) -> list[Factor]:
        """The density of the amount."""
        substitute = Substitution(variables=self.moved)
        affected = [f for f in fac.involving(factors, self.moved) if f not in self.unaffected]
        changed = [replace(factor, value=substitute(factor.value)) for factor in affected]
        changed.append(Factor("", Axis(1), self.log_jacobian))
        parts = [part for factor in changed for part in fac.resplit(factor)]
        for variable, at in self.moved.items():
            parts += within_bounds(variable, Tensor(variable.shape, at).flat)
        return fac.involving(parts, [self.amount])


def _prior_mean(effect: Variable, factor: Factor, inside: Expr) -> Callable[[Const], Expr] | None:
    """The mean of each element, if `inside` is a multiple of effect - mean on one row for each."""
    parts = list(partials(inside, [effect]))
    if len(parts) != 1 or parts[0].inner or not parts[0].read.position.static:
        return None
    positions = parts[0].read.position.positions(factor.rows)
    if not np.array_equal(np.sort(positions), np.arange(effect.size)):
        return None
    offset = Substitution(variables={effect: lambda _: ZERO})(inside)
    mean, rows = alg.negate(alg.divide(offset, parts[0].slope)), np.argsort(positions)
    return (lambda at: gather(mean, factor.rows, alg.lookup(rows, at))) if mean.finite else None


def _scale_in(product: Expr, movable: Collection[Variable]) -> tuple[Read, float, bool] | None:
    """A single number s that `product` is proportional to s^p, or else to exp(p s), in."""
    for part in alg.factors(product):
        base, exponent = alg.split_power(part)
        on_log_scale = part.op == "exp"
        if on_log_scale:
            coefficient, base = alg.split_coefficient(part.args[0])
            exponent = alg.number(coefficient) or 0.0
        if not (isinstance(base, Read) and base.source in movable) or base.axes or base.integer:
            continue
        if exponent and (on_log_scale or base.bounds.low > 0):
            return base, exponent, on_log_scale
    return None


def rescaling(
    effect: Variable, partners: Sequence[Variable], factors: Sequence[Factor]
) -> Symmetry | None:
    """Stretch an effect about its mean, and change its scale parameter to match."""
    prior = fac.prior_of(effect, factors)
    others = [variable for variable in partners if variable != effect and not variable.simplex]
    for factor, product, inside, order in (
        _deviations(effect, prior) if is_unbounded(effect) else ()
    ):
        if (scale := _scale_in(product, others)) is not None:
            mean = _prior_mean(effect, factor, inside) or (lambda _: ZERO)
            move = _rescaling(effect, mean, *scale, order)
            return move and replace(move, centred=True)
    children = [f for f in factors if f not in prior and degree(f.value, [effect]) > 1]
    for product, order in _products(effect, children):
        if (scale := _scale_in(product, others)) is not None:
            return _rescaling(effect, lambda _: ZERO, *scale, order)
    return None


def _deviations(
    effect: Variable, prior: Sequence[Factor]
) -> Iterator[tuple[Factor, Expr, Expr, float]]:
    """The products that hold a power of something linear in the effect, as any scale family has."""
    for factor in (factor for factor in prior if not factor.is_constraint):
        if degree(factor.value, [effect]) == 2:  # It may be a quadratic form, with no one square.
            squares = (x.args[0] for x in alg.factors(factor.value) if alg.split_power(x)[1] == 2)
            yield factor, factor.value, next((x for x in squares if effect in x.variables), ZERO), 2
        elif degree(factor.value, [effect]) > 2:
            for node in (node for node in factor.value.walk() if node.op == "mul"):
                for base, exponent in map(alg.split_power, node.args):
                    if degree(inside := base.args[0] if base.op == "abs" else base, [effect]) == 1:
                        yield factor, node, inside, exponent


def _products(effect: Variable, factors: Sequence[Factor]) -> Iterator[tuple[Expr, float]]:
    """The products that hold a power of the effect, or of a weighted sum of it, with that power."""
    for factor in fac.involving(factors, [effect]):
        for node in (node for node in factor.value.walk() if node.op == "mul"):
            for base, exponent in map(alg.split_power, node.args):
                if base.op in ("read", "total") and degree(base, [effect]) == 1:
                    yield node, exponent


def _rescaling(
    effect: Variable,
    mean: Callable[[Const], Expr],
    scale: Read,
    exponent: float,
    on_log_scale: bool,
    order: float,
) -> Symmetry | None:
    variable = scale.variable
    if mean(Axis(effect.size).index).variables & {effect, variable}:
        return None
    amount = Variable("log stretch", ())
    log_c, k = Read(amount, ZERO), -order / exponent
    c = alg.exp(log_c)

    def stretched(at: Const) -> Expr:
        return alg.add(mean(at), alg.mul(c, alg.subtract(Read(effect, at), mean(at))))

    def matched(at: Const) -> Expr:
        old = Read(variable, at)
        change = alg.mul(k, log_c)
        new = alg.add(old, change) if on_log_scale else alg.mul(old, alg.exp(change))
        return alg.where(alg.equal(at, scale.position), new, old)

    jacobian = alg.mul(effect.size + (0 if on_log_scale else k), log_c)
    return Symmetry(amount, {effect: stretched, variable: matched}, jacobian)


def shifting(
    effect: Variable, partners: Sequence[Variable], factors: Sequence[Factor]
) -> Symmetry | None:
    """Shift an effect together with coefficients that it is confounded with.

    The sum in which they meet stays as it is: a linear predictor, or else the effect's own
    deviation from its prior mean.
    """
    if not is_unbounded(effect):
        return None
    partners = [v for v in partners if not v.packing and v.size < min(effect.size, _MOST_SHIFTED)]
    prior = fac.prior_of(effect, factors)
    curved = [f for f in fac.involving(factors, [effect]) if degree(f.value, [effect]) > 1]
    for kept in ([f for f in curved if f not in prior], [f for f in curved if f in prior]):
        sums = [(f, node) for f in kept for node in _linear_parts(f.value, effect)]
        if sums and (move := _shift_within(effect, partners, sums)) is not None:
            return replace(move, centred=kept[0] in prior)
    return None


def _linear_parts(expr: Expr, effect: Variable) -> Iterator[Expr]:
    """The largest parts of `expr` that are linear in the effect."""
    for node in expr.walk(lambda node: degree(node, [effect]) > 1):
        if degree(node, [effect]) == 1:
            # A shape or a precision may multiply the whole of a predictor.
            inside = [part for part in alg.factors(node) if effect in part.variables]
            yield inside[0] if inside[0].op == "add" else node


def _stacked_design(
    sums: Sequence[tuple[Factor, Expr]], variable: Variable
) -> tuple[sparse.csr_array, Expr] | None:
    """The slopes of the stacked sums in a variable, as data times one common number."""
    designs = [design(node, factor.rows, variable) for factor, node in sums]
    if None in designs:
        return None
    blocks, scales = zip(*filter(None, designs), strict=True)
    common = set(scales) - {ZERO}
    return (sparse.vstack(blocks, format="csr"), common.pop()) if len(common) == 1 else None


def _confounded(
    slopes: sparse.csr_array, partner: tuple[sparse.csr_array, Expr] | None
) -> Iterator[tuple[int, Array]]:
    """Each column of a partner's design that the effect can match, with the values that do so."""
    if partner is None or partner[1] != ONE:
        return
    squares = np.maximum((slopes * slopes).sum(axis=0), SMALLEST)
    for j, column in enumerate(partner[0].toarray().T):
        direction = slopes.T @ column / squares
        if abs(slopes @ direction - column).max() < 1e-13 * abs(column).max():
            yield j, direction


def _shift_within(
    effect: Variable, partners: Sequence[Variable], sums: Sequence[tuple[Factor, Expr]]
) -> Symmetry | None:
    # Each row must read one element. A design matrix shows that it does not, without being copied.
    if any(is_plain(x) and effect in x.variables for _, node in sums for x in node.walk()):
        return None
    if (own := _stacked_design(sums, effect)) is None or np.diff(own[0].indptr).max() > 1:
        return None
    slopes, scale = own
    # A partner must enter the factors through these sums alone.
    blind = Substitution(nodes={node: Read(effect, ZERO) for _, node in sums})
    elsewhere = scale.variables.union(*(blind(factor.value).variables for factor, _ in sums))
    columns = [
        (partner, j, direction)
        for partner in partners
        if partner not in elsewhere
        for j, direction in _confounded(slopes, _stacked_design(sums, partner))
    ]
    if not columns or scale.bounds.low <= 0:
        return None
    amount, inner = Variable("shift", [len(columns)]), Axis(len(columns))
    directions = np.stack([direction for *_, direction in columns], axis=1)

    def lowered(at: Const) -> Expr:
        weights = Const(directions[at.values.astype(np.int64)], (*at.axes, inner))
        change = total("add", inner, alg.mul(weights, Read(amount, inner.index)))
        return alg.subtract(Read(effect, at), alg.divide(change, scale))

    def raised(partner: Variable) -> Callable[[Const], Expr]:
        slot, is_moved = np.zeros(partner.size), np.zeros(partner.size)
        for k, (variable, j, _) in enumerate(columns):
            if variable == partner:
                slot[j], is_moved[j] = k, 1
        return lambda at: alg.add(
            Read(partner, at), alg.mul(alg.lookup(is_moved, at), Read(amount, alg.lookup(slot, at)))
        )

    moved = {effect: lowered} | {
        partner: raised(partner) for partner in unique(c[0] for c in columns)
    }
    return Symmetry(amount, moved, unaffected=[factor for factor, _ in sums])
