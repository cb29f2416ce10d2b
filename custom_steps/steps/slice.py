"""Slice sampling."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Routine
from custom_steps.compiler.source import ELEMENT, TUNING, VALUE
from custom_steps.kernels import loop, slicing
from custom_steps.steps import targets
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
        with targets.free_coordinates(code, structure, self.variables(structure)) as (
            variables,
            factors,
        ):
            for variable in variables:
                write_slices(code, variable, factors)


class BlockSlice(Step):
    """Slice along directions that make a few correlated variables independent.

    The directions are the columns of a Cholesky factor of their covariance, on the unconstrained
    scale, learnt during tuning (Tibbits, Groendyke, Haran and Liechty, 2014).
    """

    conditional = "learnt directions"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        own = self.variables(structure)
        with targets.free_coordinates(code, structure, own, unbounded=True) as (variables, factors):
            block = targets.Block(variables, factors)
            n, density = block.size, block.enter(code)
            origin, factor = Buffer(n), Buffer(n * n, initial=np.eye(n).ravel())
            prepare, along = Code(), Code()
            prepare.call(loop.copy, origin, block.position)
            along.call(slicing.move_along, block.position, origin, factor, ELEMENT, VALUE)
            height = along.invocation("call", density, "0", "0.0")
            slice_along(code, Variable("distance", [n]), prepare.routine(), along.routine(height))
            block.learn_covariance(code, factor, Buffer(1))


def write_slices(code: Code, variable: Variable, factors: Sequence[Factor]) -> None:
    slice_along(code, variable, *targets.site_routines(code, variable, factors))


def slice_along(code: Code, x: Variable, prepare: Routine, density: Routine) -> None:
    width, count = Buffer(x.size, initial=2.0), Buffer(1, np.int64)
    code.call(
        slicing.update_sites,
        RNG,
        STATUS,
        prepare,
        density,
        x,
        x.lower,
        x.upper,
        x.discrete,
        width,
        TUNING,
        count,
    )
