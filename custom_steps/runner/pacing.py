"""Repeat a cheap automatic plan within each sweep, where tuning shows that it mixes slowly.

That costs no effective draws per second, and spares a default run a warning about low ESS.
"""

from __future__ import annotations

from collections.abc import Sequence

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer, Routine
from custom_steps.kernels import probation
from custom_steps.steps.base import Step
from custom_steps.steps.watching import sums_for, watch
from custom_steps.structure.model import Structure

_MOST_PASSES = 20
_ROWS_PER_SWEEP = 60_000  # Well under a millisecond.


def pacing(structure: Structure, steps: Sequence[Step], pace: Buffer) -> Routine:
    """The routine that ends each tuning sweep. It leaves the passes to make in `pace[0]`."""
    code = Code()
    watched = [
        v for v in structure.variables.values() if v.size == 1 or (v.size and not v.discrete)
    ]
    if watched and all(
        step.is_automatic and not step.routine(structure)[0].calls_python for step in steps
    ):
        rows = sum(step.rows_evaluated(structure) for step in steps)
        most = min(_MOST_PASSES, _ROWS_PER_SWEEP // max(rows, 1))
        watch(code, watched, probation.set_pace, sums_for(watched), pace, most)
    return code.routine()
