"""A block's log density and, if that is wanted, its gradient by reverse accumulation."""

import copy
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import STATUS, Buffer, Routine, Storage
from custom_steps.compiler.tabulation import is_long
from custom_steps.kernels import faults, loop, metropolis, simd
from custom_steps.structure.derivatives import Partial, adjoints, partials
from custom_steps.structure.factors import Declined, Density, Factor
from custom_steps.structure.grids import as_grid
from custom_steps.structure.tape import Call, Stage, Tape, in_order, places
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import (
    ONE,
    ZERO,
    Assignment,
    Axis,
    Const,
    Expr,
    Read,
    Recurrence,
    Variable,
)
from custom_steps.symbolic.rewriting import Substitution, total
from custom_steps.updates.blocks import Block
from custom_steps.updates.densities import less_rounding, require, staged
from custom_steps.updates.operations import count

_DEAREST = 20  # The most operations for a gradient, over those for its density.

# For each variable, the array and the offset at which the derivatives in it are added up.
type Adjoints = Mapping[Variable, tuple[Storage, int]]


def taped_density(code: Code, block: Block, gradient: Buffer | None = None) -> Routine:
    """Like `block.enter`, with shared work done once. The routine also fills any `gradient`."""
    block.load(code)
    whole, own = Density.of(block.conditional.factors), block.variables
    tape, routine = Tape(own), block.start_density()
    terms = [
        _on_tape(tape, rows, staged(code, Density(ONE, value), own, whole.value).value)
        for rows, value in _by_rows(block.conditional.factors)
    ]
    allowed = tape.without_sources(staged(code, Density(whole.allowed, ZERO), own).allowed)
    passes = [_Pass(term, tape.moving if gradient else ()) for term in terms]
    sums = {x: (gradient, at) for x, at in zip(own, block.offsets, strict=False) if gradient}
    backward = _Backward(tape, passes, sums)
    if backward.operations > _DEAREST * (count([whole.value]) + 1000):
        raise Declined(f"the gradient in {block.conditional} passes through too many sums")

    routine.is_density = True
    block.require_bounds(routine)
    # Conditions come first, as they guard indices, unless they read what the tape computes.
    conditions = allowed.args if allowed.op == "and" else [allowed]
    late = [x for x in conditions if not x.variables.isdisjoint(tape.moving.difference(own))]
    require(routine, alg.all_of(*(x for x in conditions if x not in late)))
    backward.write_forward(routine)
    require(routine, alg.all_of(*late))
    density = less_rounding(routine, [_write_sum(routine, one) for one in passes] or ["0.0"])
    backward.write(routine)
    if routine.checks_indices:
        routine.call(faults.excuse_index, STATUS, density)
    return block.conditional.with_integral(routine.routine(density), metropolis.STORE_ONLY)


def _by_rows(factors: Sequence[Factor]) -> Iterator[tuple[Axis, Expr]]:
    """Factors on the same rows are added up, so that they share their work."""
    terms: dict[Axis, list[Expr]] = {}
    for factor in (factor for factor in factors if not factor.is_constraint):
        terms.setdefault(factor.rows, []).append(factor.value)
    return ((rows, alg.add(*values)) for rows, values in terms.items())


def _on_tape(tape: Tape, rows: Axis, value: Expr) -> Assignment:
    """A term that is to be added up over its rows."""
    axes, value = [rows], tape.without_sources(value)
    if grid := as_grid(rows, value):
        axes, value = in_order([grid.minor, grid.major]), grid.value
    return Assignment(tuple(axes), ZERO, tape.rewritten(value, math.prod(x.size for x in axes)))


class _Pass:
    """The loops of one assignment. Going forward they store `slopes`, which its `partials` read.

    `result` and `weight` read what it has stored, and the derivative of the density in that. A
    term of the density has neither, and adds up its slopes in an element that all rows share.
    """

    def __init__(
        self,
        assignment: Assignment,
        moving: Collection[Variable],
        result: Expr | None = None,
        weight: Expr = ONE,
    ) -> None:
        self.axes, self.value = assignment.axes, assignment.value
        self.slopes: dict[Expr, Variable] = {}
        self.partials: list[Partial] = []
        self.summed: dict[Read, tuple[Expr, Variable]] = {}
        known = Substitution(nodes={self.value: result} if result and self.value.args else {})
        for node, adjoint in adjoints(self.value, moving).items():
            if weight == ONE and isinstance(node, Read) and not node.loops and adjoint.variables:
                self.summed[node] = adjoint, Variable("slope", [1])
                continue
            slope = alg.mul(weight, self._stored(adjoint, known))
            # A value that has no effect may have no finite slope, as a label that is impossible.
            is_safe = weight == ONE or not adjoint.variables
            for part in partials(
                node, moving, slope if is_safe else alg.where(weight, slope, ZERO)
            ):
                self.partials.append(Partial(part.read, known(part.slope), part.inner))

    def _stored(self, slope: Expr, known: Substitution) -> Expr:
        if not slope.variables or not alg.split_coefficient(known(slope))[1].args:
            return known(slope)
        # A slope and its negative share one array.
        sign = np.sign(alg.split_coefficient(alg.terms(slope)[0])[0].values.flat[0]) or 1
        size = math.prod(axis.size for axis in self.axes)
        stored = self.slopes.setdefault(alg.mul(sign, slope), Variable("slopes", [size]))
        return alg.mul(sign, Read(stored, places(self.axes)))

    @property
    def operations(self) -> float:
        loops = ([*part.inner, *self.axes] for part in self.partials)
        return sum(math.prod(axis.size for axis in axes) for axes in loops)

    def write_values(self, code: Code, *values: Expr) -> list[str]:
        """Inside its loops, store the slopes and name some values that share work with them."""
        names = code.values(*values, *self.slopes)
        for stored, slope in zip(self.slopes.values(), names[len(values) :], strict=True):
            code.store(stored, code.flat_index(self.axes), slope)
        return names[: len(values)]

    def write_partials(self, code: Code, sums: Adjoints, bound: Collection[Axis] = ()) -> None:
        for read, (_, stored) in self.summed.items():
            array, offset = sums[read.variable]
            at = alg.combine(np.add, read.position, Const(offset))
            code.accumulate(array, code.position(at), code.value(Read(stored, ZERO)))
        for part in self.partials:
            axes = in_order(axis for axis in (*self.axes, *part.inner) if axis not in bound)
            share, (array, offset) = part.slope, sums[part.read.variable]
            # A sum can be vectorised, but not repeated stores to one element.
            if axes and is_long(axes[-1]) and axes[-1] not in part.read.loops:
                share = total("add", axes.pop(), share)
            with code.loops(axes):
                at = alg.combine(np.add, part.read.position, Const(offset))
                code.accumulate(array, code.position(at), code.value(share))


class _Backward:
    """The passes that lead from some last ones back to the variables, through a tape."""

    def __init__(self, tape: Tape, last: Sequence[_Pass], sums: Adjoints) -> None:
        self._tape, self._last, self._sums = tape, last, dict(sums)
        self._passes: dict[Variable, list[_Pass]] = {}
        self._will_add(last)
        for step in reversed(tape.steps):
            if step.result not in self._sums:  # Only a comparison reads it.
                continue
            if isinstance(step, Stage):
                result = None if step.adds else Read(step.result, step.assignment.at)
                own = [
                    _Pass(
                        step.assignment,
                        tape.moving,
                        result,
                        self._weight(step.result, step.assignment),
                    )
                ]
            else:
                own = self._through(step)
            self._passes[step.result] = own
            self._will_add(own)

    def _will_add(self, passes: Sequence[_Pass]) -> None:
        for one in passes:
            for read in (*one.summed, *(part.read for part in one.partials)):
                self._sum_for(read.variable)

    def _sum_for(self, x: Variable) -> Storage:
        return self._sums.setdefault(x, (Variable("adjoint", [x.size]), 0))[0]

    def _weight(self, x: Variable, assignment: Assignment) -> Read:
        adjoint = self._sum_for(x)
        assert isinstance(adjoint, Variable)
        return Read(adjoint, assignment.at)

    def _through(self, call: Call) -> list[_Pass]:
        if (recurrence := call.function.recurrence) is None:
            if call.function.adjoint is None:
                raise Declined(f"we have no derivative of {call.function.name}")
            self._sum_for(call.arguments[0])
            return []
        # The slopes of all steps are found at once, when the whole history is known.
        own = _on_arrays(recurrence, call)
        return [
            _Pass(x, self._tape.moving, Read(call.result, x.at), self._weight(call.result, x))
            for x in own
        ]

    @property
    def operations(self) -> float:
        return sum(one.operations for own in (self._last, *self._passes.values()) for one in own)

    def write_forward(self, code: Code) -> None:
        for step in self._tape.steps:
            own = self._passes.get(step.result, [])
            if isinstance(step, Call):
                code.apply(
                    step.function, step.result, step.arguments, *(x.shape for x in step.arguments)
                )
                for one in (one for one in own if one.slopes):
                    with code.loops(one.axes):
                        one.write_values(code)
                continue
            if step.adds:
                _clear(code, step.result)
            with code.loops(step.assignment.axes):
                value = step.assignment.value
                (name,) = own[0].write_values(code, value) if own else code.values(value)
                write = code.accumulate if step.adds else code.store
                write(step.result, code.position(step.assignment.at), name)

    def write(self, code: Code) -> None:
        for array in dict.fromkeys(array for array, _ in self._sums.values()):
            _clear(code, array)
        for one in self._last:
            one.write_partials(code, self._sums)
        for step in (step for step in reversed(self._tape.steps) if step.result in self._passes):
            own, adjoint = self._passes[step.result], self._sum_for(step.result)
            if isinstance(step, Call) and (kernel := step.function.adjoint):
                (argument,) = step.arguments
                code.call(kernel, self._sum_for(argument), argument.shape[-1], step.result, adjoint)
                continue
            if isinstance(step, Call) and (recurrence := step.function.recurrence):
                own = self._write_back_in_time(code, recurrence, step.result, own)
            for one in own:
                one.write_partials(code, self._sums)

    def _write_back_in_time(
        self, code: Code, recurrence: Recurrence, history: Variable, passes: Sequence[_Pass]
    ) -> list[_Pass]:
        """Pass the derivatives back through the history. The passes returned do the rest."""
        adjoint, rest = self._sum_for(history), []
        assert isinstance(adjoint, Variable)
        with code.loop(recurrence.time, writes=[adjoint], backwards=True):
            for one in passes:
                serial, others = copy.copy(one), copy.copy(one)
                serial.partials = [x for x in one.partials if x.read.source == history]
                others.partials = [x for x in one.partials if x.read.source != history]
                serial.write_partials(code, self._sums, bound=[recurrence.time])
                rest.append(others)
        return rest


def _on_arrays(recurrence: Recurrence, call: Call) -> list[Assignment]:
    """The recurrence's assignments, reading the call's arrays in place of its own."""
    pairs = zip(
        (recurrence.history, *recurrence.arguments), (call.result, *call.arguments), strict=True
    )
    substitute = Substitution(variables={own: partial(Read, array) for own, array in pairs})
    ordered = ((x, tuple(in_order(x.axes))) for x in (*recurrence.starts, *recurrence.steps))
    return [Assignment(axes, x.at, substitute(x.value)) for x, axes in ordered]


def _clear(code: Code, array: Storage) -> None:
    code.line(code.invocation(loop.clear, array))
    code.changed(array)


def _write_sum(code: Code, one: _Pass) -> str:
    value, weight, shares = (
        _without_logarithms(one.value) if is_long(one.axes[-1]) else (one.value, 0, ZERO)
    )
    buffer, density = Buffer(math.prod(axis.size for axis in one.axes)), code.let("0.0")
    sums = {slope: code.let("0.0") for slope, _ in one.summed.values()}
    with code.loops(one.axes):
        share, *terms = one.write_values(code, shares, value, *sums)
        for name, term in zip((density, *sums.values()), terms, strict=True):
            code.line(f"{name} += {term}")
        if weight:
            code.store(buffer, code.flat_index(one.axes), share)
    for slope, stored in one.summed.values():
        code.store(stored, "0", sums[slope])
    if weight:
        code.line(
            f"{density} += {code.argument(weight)} * {code.invocation(simd.sum_of_logs, buffer)}"
        )
    return density


def _without_logarithms(value: Expr) -> tuple[Expr, float, Expr]:
    """`value` as a rest plus a number times the log of some shares, which sum more quickly."""
    if value.op == "where" and value.args[2] == ZERO:
        rest, number, shares = _without_logarithms(value.args[1])
        return alg.where(value.args[0], rest, ZERO), number, alg.where(value.args[0], shares, ONE)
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
