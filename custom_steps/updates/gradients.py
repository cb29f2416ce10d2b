"""A block's log density together with its gradient, as a routine."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import STATUS, Buffer, Routine
from custom_steps.compiler.source import LONGEST_LITERAL
from custom_steps.kernels import faults, simd
from custom_steps.structure.derivatives import Partial, adjoints, partials
from custom_steps.structure.factors import Declined, Density, Factor
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, ZERO, Axis, Const, Expr, Read, Variable
from custom_steps.symbolic.rewriting import total
from custom_steps.updates.blocks import Block
from custom_steps.updates.densities import less_rounding, require, staged
from custom_steps.updates.operations import count

_DEAREST = 20  # The most operations for a gradient, over those for its density.


@dataclass(frozen=True)
class _Pass:
    """One loop over some rows. It stores `slopes`, which the `partials` of the gradient read."""

    rows: Axis
    value: Expr
    slopes: dict[Expr, Variable]
    partials: list[Partial]

    @staticmethod
    def of(rows: Axis, value: Expr, variables: Sequence[Variable]) -> _Pass:
        slopes: dict[Expr, Variable] = {}
        parts: list[Partial] = []
        for node, adjoint in adjoints(value, variables).items():
            if adjoint.variables:
                # A slope and its negative share one array.
                sign = np.sign(alg.split_coefficient(alg.terms(adjoint)[0])[0].values.flat[0]) or 1
                stored = slopes.setdefault(alg.mul(sign, adjoint), Variable("slopes", [rows.size]))
                adjoint = alg.mul(sign, Read(stored, rows.index))
            parts += partials(node, variables, adjoint)
        return _Pass(rows, value, slopes, parts)

    @property
    def operations(self) -> float:
        """Of the partials, each of which loops over all the sums that lie above its read."""
        loops = ([*part.inner, *{self.rows} & set(part.read.loops)] for part in self.partials)
        return sum(math.prod(axis.size for axis in axes) for axes in loops) + count(
            part.slope for part in self.partials
        )


def _by_rows(factors: Sequence[Factor]) -> Iterator[tuple[Axis, Expr]]:
    """Factors on the same rows are added up, so that they share their work."""
    terms: dict[Axis, list[Expr]] = {}
    for factor in (factor for factor in factors if not factor.is_constraint):
        terms.setdefault(factor.rows, []).append(factor.value)
    return ((rows, alg.add(*values)) for rows, values in terms.items())


def density_and_gradient(code: Code, block: Block, gradient: Buffer) -> Routine:
    """Like `block.enter`, for a routine that also fills `gradient`."""
    block.load(code)
    factors = block.conditional.factors
    whole, own = Density.of(factors).value, block.variables
    passes = [
        _Pass.of(rows, staged(code, Density(ONE, value), own, whole).value, own)
        for rows, value in _by_rows(factors)
    ]
    if sum(one.operations for one in passes) > _DEAREST * (count([whole]) + 1000):
        raise Declined(f"the gradient in {block.conditional} passes through too many sums")
    routine = block.start_density()
    routine.is_density = True
    require(routine, Density.of(factors).allowed)
    density = less_rounding(routine, [_write_pass(routine, one) for one in passes] or ["0.0"])
    with routine.loop(Axis(block.size)) as index:
        routine.store(gradient, index, "0.0")
    offsets = dict(zip(block.variables, block.offsets, strict=False))
    for one in passes:
        for part in one.partials:
            loops, share = [one.rows, *part.inner], part.slope
            if one.rows not in part.read.loops and one.rows.size > LONGEST_LITERAL:
                loops, share = list(part.inner), total("add", one.rows, share)
            with routine.loops(loops):
                at = alg.combine(np.add, part.read.position, Const(offsets[part.read.variable]))
                routine.accumulate(gradient, routine.position(at), routine.value(share))
    if routine.checks_indices:
        routine.call(faults.excuse_index, STATUS, density)
    return routine.routine(density)


def _write_pass(code: Code, one: _Pass) -> str:
    value, weight, shares = _without_logarithms(one.value)
    buffer, density = Buffer(one.rows.size), code.let("0.0")
    with code.loop(one.rows) as row:
        height, share, *slopes = code.values(value, shares, *one.slopes)
        code.line(f"{density} += {height}")
        for stored, slope in zip(one.slopes.values(), slopes, strict=True):
            code.store(stored, row, slope)
        if weight:
            code.store(buffer, row, share)
    if weight:
        code.line(
            f"{density} += {code.argument(weight)} * {code.invocation(simd.sum_of_logs, buffer)}"
        )
    return density


def _without_logarithms(value: Expr) -> tuple[Expr, float, Expr]:
    """`value` as a rest plus a number times the log of some shares, which sum more quickly."""
    for term in alg.terms(value):
        weight, base = alg.split_coefficient(term)
        if weight.axes or base.op not in ("softplus", "log_shares"):
            continue
        rest, (x,) = alg.subtract(value, term), base.args
        if base.op == "softplus":
            rest = alg.add(rest, alg.mul(weight, alg.maximum(x, ZERO)))
            x = alg.add(ONE, alg.exp(alg.negate(alg.absolute(x))))
        return rest, float(weight.values), x
    return value, 0.0, ZERO
