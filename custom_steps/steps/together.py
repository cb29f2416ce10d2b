"""A joint move for variables that have steps of their own, in case those crawl along a ridge."""

from __future__ import annotations

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer
from custom_steps.steps.base import Step
from custom_steps.steps.newton import write_newton
from custom_steps.steps.slice import write_block_slices
from custom_steps.steps.watching import ON_PROBATION, run_if_slow
from custom_steps.structure.model import Structure

MOST_WITHOUT_GRADIENT = 8
_SLOW = 7.0


class Together(Step):
    """Move the variables as one block, if tuning shows that they mix slowly without that."""

    conditional = "one block"
    note = ON_PROBATION

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        own, move = self.variables(structure), Code()
        if sum(variable.size for variable in own) <= MOST_WITHOUT_GRADIENT:
            write_block_slices(move, structure, own, structure.factors, alone=True)
        else:
            write_newton(move, structure, own, climbs=False)
        run_if_slow(code, own, move, _SLOW)
