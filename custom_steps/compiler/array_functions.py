"""Call, from compiled code, the array functions that only Python can compute."""

from collections.abc import Callable, Sequence

import numpy as np

from custom_steps.compiler.routines import Callback, Memory, Storage
from custom_steps.symbolic.expressions import ArrayFunction


def in_python(
    function: ArrayFunction,
    inputs: Sequence[Storage],
    shapes: Sequence[tuple[int, ...]],
    result: Storage,
) -> Callback:
    """Computes `result` again whenever the inputs have changed."""

    def bind(memory: Memory) -> Callable[[int], None]:
        arrays = [memory[x].reshape(shape) for x, shape in zip(inputs, shapes, strict=True)]
        output = memory[result]
        last: list[bytes] = []

        def compute(_: int) -> None:
            if (now := [array.tobytes() for array in arrays]) != last:
                output[:] = np.ravel(function.compute(*arrays))
                last[:] = now

        return compute

    return Callback(bind)
