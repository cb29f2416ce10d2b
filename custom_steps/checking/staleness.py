"""Find a function that uses a value from its last call.

Ranks are taken while the other variables stand still, where a stale value is as good as a new one.
"""

from typing import Any

import numpy as np
from numba.extending import is_jitted

from custom_steps.references.sweeps import Background
from custom_steps.structure.model import Structure
from custom_steps.structure.states import State
from custom_steps.symbolic.expressions import Array
from custom_steps.updates.moves.function import Function

_TRIES, _CALLS = 10, 40
_TOLERANCE = 1e-3  # A search that starts from its last result may end a little differently.


def staleness(
    move: Function, structure: Structure, background: Background, rng: np.random.Generator
) -> str:
    """Words for a result that depends on the state in the call before, or none if it does not."""
    if is_jitted(move.function):  # It has nowhere to keep one.
        return ""

    def result(before: State, state: State, seed: int) -> Array:
        move.call(structure, before, np.random.default_rng(seed))
        return _flat(move.call(structure, state, np.random.default_rng(seed)))

    for seed in range(_TRIES):
        states = background.state(), background.state()
        first = [result(before, states[0], seed) for before in states]
        # The order is random, so that a counter or a generator of its own cannot keep in step.
        if not _alike(*first) and all(
            _alike(result(states[i], states[0], seed), first[i])
            for i in rng.integers(2, size=_CALLS)
        ):
            return "it uses a stale value, from the state in its last call. Read each from `state`"
    return ""


def _flat(value: Any) -> Array:
    return (
        np.hstack(list(map(_flat, value))) if isinstance(value, tuple | list) else np.ravel(value)
    )


def _alike(first: Array, second: Array) -> bool:
    return np.allclose(first, second, rtol=_TOLERANCE, atol=0, equal_nan=True)
