"""Slice sampling."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pymc as pm

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Routine
from custom_steps.compiler.source import TUNING
from custom_steps.kernels import slicing
from custom_steps.steps import targets
from custom_steps.steps.base import Step, Variables
from custom_steps.structure.factors import Factor
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import Variable


class Slice(Step):
    """Slice-sample each element in turn (Neal, 2003). It needs no tuning constant.

    It serves real and integer variables. One with a bound is sliced on the log or logit scale, so
    that its order of magnitude need not be known.

    Parameters
    ----------
    var
        A free variable, or a list of them.
    """

    def __init__(self, var: Variables, *, model: pm.Model | None = None) -> None:
        super().__init__(var, model)
        self.validate()

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        with targets.free_coordinates(code, structure, self.variables(structure)) as (
            variables,
            factors,
        ):
            for variable in variables:
                write_slices(code, variable, factors)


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
