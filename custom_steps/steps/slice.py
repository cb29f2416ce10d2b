"""Slice sampling."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Routine
from custom_steps.compiler.source import ELEMENT, TUNING, VALUE
from custom_steps.kernels import laplace, leaps, loop, metropolis, slicing
from custom_steps.steps import points, targets
from custom_steps.steps.base import Step
from custom_steps.structure.factors import Factor
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import Variable


class Slice(Step):
    """Slice-sample each element in turn (Neal, 2003). It needs no tuning constant.

    It serves real and integer variables. One with a bound is sliced on the log or logit scale, so
    that its order of magnitude need not be known.

    Parameters
    ----------
    variables
        A free variable, or a list of them.
    """

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        with targets.free_coordinates(
            code, structure, self.variables(structure), structure.factors
        ) as (
            variables,
            factors,
        ):
            for variable in variables:
                write_slices(code, variable, factors)


class BlockSlice(Step):
    """Slice along directions that make a few correlated variables independent.

    The directions come from their covariance on the unconstrained scale, learnt during tuning
    (Tibbits, Groendyke, Haran and Liechty, 2014). Where independent proposals with that covariance
    are often accepted, they take over most of the work.
    """

    conditional = "learnt directions"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        own = self.variables(structure)
        write_block_slices(code, structure, own, structure.factors, alone=True)


def write_block_slices(
    code: Code,
    structure: Structure,
    own: Sequence[Variable],
    factors: Sequence[Factor],
    remainder: Routine | None = None,
    *,
    alone: bool = False,
) -> None:
    """`remainder` gives any part of the log density that is not in the factors.

    The move is `alone` if it is not a collapsed one, and must then search for other modes itself.
    """
    with targets.free_coordinates(code, structure, own, factors, unbounded=True) as (
        variables,
        charted,
    ):
        block = targets.Block(variables, charted)
        density = block.enter(code)
        if remainder is not None:
            density = _with_remainder(structure, own, density, remainder)
        code.run(_explore(block, density, alone), TUNING)


def _with_remainder(
    structure: Structure, own: Sequence[Variable], density: Routine, remainder: Routine
) -> Routine:
    code = Code()
    value = code.let(code.result(density, ELEMENT))
    with code.block(f"if {ELEMENT} == {metropolis.STORE_ONLY} or not {value} > -math.inf"):
        code.line(f"return {value}")
    points.decode(code, structure, [variable.name for variable in own])
    return code.routine(f"{value} + {code.result(remainder)}")


def _explore(block: targets.Block, density: Routine, alone: bool) -> Routine:
    n, ellipse = block.size, targets.Ellipse(block)
    origin, prepare, along, code = Buffer(n), Code(), Code(), Code()
    prepare.call(loop.copy, origin, block.position)
    along.call(slicing.move_along, block.position, origin, ellipse.factor, ELEMENT, VALUE)
    arrays = density, block.position, ellipse.centre, ellipse.factor
    record, work = Buffer(3, initial=leaps.NO_RECORD), Buffer(3 * n * (n + 1))
    with code.block(f"if {TUNING} and {code.invocation(leaps.needs_a_fit, record)}"):
        fit = kernel_routine(laplace.fit, RNG, *arrays, work, seldom=True)
        with code.block(f"if {code.result(fit)}"):
            code.call(leaps.trust_the_fit, record)
            ellipse.restart(code)
    leap = kernel_routine(leaps.leap, RNG, STATUS, *arrays, work, record, TUNING, alone)
    with code.block(f"if {code.result(leap, TUNING)}"):
        distance = Variable("distance", [n])
        slice_along(code, distance, prepare.routine(), along.routine(along.result(density)))
    with code.block(f"if {TUNING}"):
        code.line(ellipse.learn(code, "1.0"))
    return code.routine()


def write_slices(code: Code, variable: Variable, factors: Sequence[Factor]) -> None:
    slice_along(code, variable, *targets.site_routines(code, variable, factors))


def slice_along(code: Code, x: Variable, prepare: Routine, density: Routine) -> None:
    tuning = Buffer(x.size, initial=2.0), TUNING, Buffer(1, np.int64)
    arguments = RNG, STATUS, prepare, density, x, x.lower, x.upper, x.discrete, *tuning
    code.run(kernel_routine(slicing.update_sites, *arguments), TUNING)
