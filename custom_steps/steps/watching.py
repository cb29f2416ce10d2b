"""Moves that run only where tuning shows a need for them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import Argument, Buffer
from custom_steps.compiler.source import TUNING
from custom_steps.kernels import loop, probation
from custom_steps.kernels.packing import POSITIVE
from custom_steps.symbolic.expressions import Variable

ON_PROBATION = "runs only if tuning shows slow mixing"
_MOST_ELEMENTS = 20  # Of each variable.


def watch(
    code: Code, variables: Sequence[Variable], kernel: Callable[..., None], *settings: Argument
) -> None:
    kinds = np.concatenate(
        [(v.lower[:_MOST_ELEMENTS] > 0) * (v.packing or POSITIVE) for v in variables]
    ).astype(np.int64)
    values, start = Buffer(kinds.size), 0
    for variable in variables:
        count = min(variable.size, _MOST_ELEMENTS)
        code.run(kernel_routine(loop.copy_first, values, start, variable, count))
        start += count
    code.run(kernel_routine(kernel, values, kinds, *settings))


def sums_for(variables: Sequence[Variable]) -> Buffer:
    """Room for the running sums that a watching kernel keeps."""
    return Buffer(4 * sum(min(variable.size, _MOST_ELEMENTS) for variable in variables))


def run_if_slow(code: Code, variables: Sequence[Variable], move: Code, slow: float) -> None:
    """Run a move if, early in tuning, the variables take over `slow` sweeps for each new draw."""
    verdict = Buffer(2, np.int64)
    with code.block(f"if {TUNING}"):
        watch(code, variables, probation.judge, sums_for(variables), verdict, slow)
    with code.block(f"if {code.pointer(verdict)}[0]"):
        code.run(move.routine(seldom=True), TUNING)


def run_if_useful(code: Code, variables: Sequence[Variable], move: Code, least: float) -> None:
    """Run a move if, in tuning, its squared jumps are `least` times those of all other steps."""
    verdict = Buffer(2, np.int64)
    settings = sums_for(variables), verdict, least
    with code.block(f"if {TUNING} or not {code.pointer(verdict)}[0]"):
        routine = move.routine()
        with code.block(f"if {TUNING}"):
            watch(code, variables, probation.weigh_jumps, *settings, False)
        code.run(routine, TUNING)
        with code.block(f"if {TUNING}"):
            watch(code, variables, probation.weigh_jumps, *settings, True)
