"""Call, from compiled code, the array functions that only Python can compute."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from custom_steps.compiler.routines import (
    Buffer,
    Callback,
    Memory,
)
from custom_steps.symbolic.expressions import (
    Computed,
)


def in_python(source: Computed, inputs: Sequence[Buffer], result: Buffer) -> Callback:
    """Computes `result` again whenever the inputs have changed."""

    def bind(memory: Memory) -> Callable[[int], None]:
        arrays = [
            memory[x].reshape(flat.shape) for x, flat in zip(inputs, source.arguments, strict=True)
        ]
        output = memory[result]
        last: list[bytes] = []

        def compute(_: int) -> None:
            if (now := [array.tobytes() for array in arrays]) != last:
                output[:] = np.ravel(source.function.compute(*arrays))
                last[:] = now

        return compute

    return Callback(bind)
