"""Slice sampling."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Routine
from custom_steps.compiler.source import ELEMENT, TUNING, VALUE
from custom_steps.kernels import covariance, loop, random, slicing
from custom_steps.steps import targets
from custom_steps.steps.base import Step
from custom_steps.structure.factors import Factor
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import Variable

_LEAST_ACCEPTANCE = 0.15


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
    (Tibbits, Groendyke, Haran and Liechty, 2014). Where a t distribution with that covariance
    proves a good proposal, it takes over most of the work.
    """

    conditional = "learnt directions"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        write_block_slices(code, structure, self.variables(structure), structure.factors)


def write_block_slices(
    code: Code, structure: Structure, own: Sequence[Variable], factors: Sequence[Factor]
) -> None:
    with targets.free_coordinates(code, structure, own, factors, unbounded=True) as (
        variables,
        charted,
    ):
        block = targets.Block(variables, charted)
        code.run(_explore(block, block.enter(code)), TUNING)


def _explore(block: targets.Block, density: Routine) -> Routine:
    n, ellipse = block.size, targets.Ellipse(block)
    origin, prepare, along, code = Buffer(n), Code(), Code(), Code()
    prepare.call(loop.copy, origin, block.position)
    along.call(slicing.move_along, block.position, origin, ellipse.factor, ELEMENT, VALUE)
    acceptance = f"{code.pointer(Buffer(1))}[0]"
    arrays = block.position, ellipse.centre, ellipse.factor, Buffer(2 * n)
    leaps = f"{acceptance} > {_LEAST_ACCEPTANCE}"
    with code.block(f"if {TUNING}"):
        share = code.invocation(covariance.leap, RNG, STATUS, density, *arrays, 2)
        code.line(f"{acceptance} += 0.02 * ({share} - {acceptance})")
    with code.block(
        "else"
    ):  # Even poor proposals are worth a few tries, as they reach other modes.
        count = f"int(2 / {acceptance}) if {leaps} else {code.argument(n)}"
        code.call(covariance.leap, RNG, STATUS, density, *arrays, count)
    # Slices go on at a low rate, since they reach what the proposals miss.
    rate = f"(0.1 if {TUNING} else {code.argument(0.25 / n)})"
    with code.block(f"if not {leaps} or {code.invocation(random.uniform, RNG)} < {rate}"):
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
