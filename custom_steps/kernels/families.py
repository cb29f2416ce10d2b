"""Accept or refuse new values for the families from `first` up to `last`, each on its own.

`starts` and `members` list each family's elements, or its rows.
"""

import math

from custom_steps.kernels import random
from custom_steps.kernels.frames import Integers, Reals
from custom_steps.kernels.jit import kernel
from custom_steps.kernels.random import Rng


@kernel
def other_values(rng: Rng, new: Reals, x: Reals, lower: Reals, upper: Reals) -> None:
    """For each label, one of its other values at random."""
    for i in range(x.size):
        value = lower[i] + random.below(rng, int(upper[i] - lower[i]))
        new[i] = value + (value >= x[i])


@kernel
def adopt(
    x: Reals,
    new: Reals,
    lower: Reals,
    upper: Reals,
    starts: Integers,
    members: Integers,
    refused: Integers,
    first: int,
    last: int,
) -> None:
    for family in range(first, last):
        for i in members[starts[family] : starts[family + 1]]:
            if lower[i] <= new[i] <= upper[i]:
                x[i] = new[i]
            else:
                refused[family] = 1


@kernel
def decide(
    rng: Rng,
    before: Reals,
    after: Reals,
    starts: Integers,
    members: Integers,
    refused: Integers,
    first: int,
    last: int,
) -> float:
    """Returns the share accepted."""
    accepted = 0
    for family in range(first, last):
        log_ratio = 0.0
        for row in members[starts[family] : starts[family + 1]]:
            log_ratio += after[row] - before[row]
        if not -random.exponential(rng) < log_ratio < math.inf:
            refused[family] = 1
        accepted += 1 - refused[family]
    return accepted / (last - first)


@kernel
def restore(
    x: Reals,
    old: Reals,
    starts: Integers,
    members: Integers,
    refused: Integers,
    first: int,
    last: int,
) -> None:
    for family in range(first, last):
        if refused[family]:
            for i in members[starts[family] : starts[family + 1]]:
                x[i] = old[i]
