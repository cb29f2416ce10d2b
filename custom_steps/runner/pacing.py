"""Repeat a cheap automatic plan within each sweep, where tuning shows that it mixes slowly.

That costs no effective draws per second, and spares a default run a warning about low ESS.
"""

from collections.abc import Sequence

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import LEDGER, Record, Routine
from custom_steps.kernels import scheduling
from custom_steps.planning.candidates import Candidate
from custom_steps.planning.constants import MOST_OPERATIONS_IN_A_SWEEP, MOST_PASSES
from custom_steps.steps.step import Step
from custom_steps.structure.model import Structure
from custom_steps.updates.schedule import Watch, is_watchable


def pacing(structure: Structure, steps: Sequence[Step]) -> tuple[Routine, Record]:
    """The routine that ends each tuning sweep, and the record in which it sets the passes."""
    code, pace = Code(), Record.of(scheduling.Pace())
    ours = [step for step in steps if isinstance(step, Candidate)]
    is_compiled = not any(step.update.body(structure)[0].calls_python for step in ours)
    if (
        is_compiled
        and len(ours) == len(steps)
        and any(map(is_watchable, structure.variables.values()))
    ):
        operations = sum(step.operations for step in ours if step.update.schedule.share == 1)
        pace = Record.of(scheduling.Pace(MOST_PASSES, MOST_OPERATIONS_IN_A_SWEEP / operations))
        Watch(list(structure.variables.values())).show(code, scheduling.set_pace, LEDGER, pace)
    return code.routine(), pace
