"""Hand some elements of the state to a kernel of `kernels.probation`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import Argument, Buffer
from custom_steps.kernels import loop
from custom_steps.symbolic.expressions import Variable

_MOST_ELEMENTS = 20  # Of each variable.


def watch(
    code: Code, variables: Sequence[Variable], kernel: Callable[..., None], *settings: Argument
) -> None:
    positive = np.concatenate([v.lower[:_MOST_ELEMENTS] > 0 for v in variables]).astype(np.int64)
    values, start = Buffer(positive.size), 0
    for variable in variables:
        count = min(variable.size, _MOST_ELEMENTS)
        code.run(kernel_routine(loop.copy_first, values, start, variable, count))
        start += count
    code.run(kernel_routine(kernel, values, positive, Buffer(4 * positive.size), *settings))
