"""The sweep loop."""

from custom_steps.kernels.frames import Handle, Integers, Reals, call
from custom_steps.kernels.jit import kernel
from custom_steps.kernels.scheduling import Pace


@kernel
def advance(
    status: Integers,
    steps: Integers,
    pacing: Handle,
    pace: Pace,
    record: Handle,
    clock: Integers,
    sweeps: int,
    tuning: int,
    thin: int,
) -> int:
    """Run some sweeps and record every `thin`-th. After a fault, return the step that had it.

    After tuning, a sweep makes `pace.passes` passes over the steps. `clock` holds the sweeps until
    the next record, and that record's row.
    """
    passes = pace.made = 1 if tuning else int(pace.passes)
    for _ in range(sweeps):
        for _ in range(passes):
            for k in range(steps.size):
                call(steps[k], tuning, 0.0)
                if status[0]:
                    return k
        if tuning:
            call(pacing, 0, 0.0)
        clock[0] -= 1
        if clock[0] == 0:
            call(record, clock[1], 0.0)
            if status[0]:
                return steps.size
            clock[0] = thin
            clock[1] += 1
    return -1


@kernel
def copy(out: Reals, values: Reals) -> None:
    for i in range(values.size):
        out[i] = values[i]


@kernel
def restore_unchanged(values: Reals, reference: Reals, original: Reals) -> None:
    for i in range(values.size):
        if values[i] == reference[i]:
            values[i] = original[i]


@kernel
def copy_first(out: Reals, start: int, values: Reals, count: int) -> None:
    for i in range(count):
        out[start + i] = values[i]


@kernel
def clear(out: Reals) -> None:
    for i in range(out.size):
        out[i] = 0.0
