"""Find a function that uses a value from its last call.

Ranks are taken while the other variables stand still, where a stale value is as good as a new one.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from custom_steps.references.sweeps import Background
from custom_steps.structure.factors import Density
from custom_steps.structure.model import Structure
from custom_steps.structure.states import State, density_at
from custom_steps.symbolic.expressions import Array
from custom_steps.updates.moves.function import Function

# A stale density shows only if the call before accepted, and then only in some decisions.
_TRIES, _SEEDS = 100, 8
_REPEATS = 40
_TOLERANCE = 1e-3  # A search that starts from its last result may end a little differently.


class Replay:
    """Calls of a Python function that moves the variables `names`, on chosen random numbers."""

    def __init__(self, move: Function, names: list[str], structure: Structure) -> None:
        self._move, self._structure = move, structure
        self._own = [structure.variables[name] for name in names]
        self._density = Density.of(structure.blanket(*self._own))

    def is_stale(self, background: Background, rng: np.random.Generator) -> bool:
        """Whether its result depends on the state in the call before."""
        with _restoring_global_generators():
            pairs = pairwise(background.state() for _ in range(_TRIES + 1))
            return any(self._remembers(pair, rng) for pair in pairs)

    def has_own_generator(self, state: State) -> bool:
        """Whether its result varies although it draws from none that can be seeded."""
        with _restoring_global_generators():
            untouched, results = _next_draws(_seeded(0)), set()
            for _ in range(_REPEATS):
                results.add(self._call(state, rng := _seeded(0)).tobytes())
                if _next_draws(rng) != untouched:
                    return False
        return len(results) > 1

    def _remembers(self, earlier: tuple[State, State], rng: np.random.Generator) -> bool:
        """Whether some result tells, time after time, at which of two states it was last called."""
        first_seed, *seeds = rng.integers(2**32, size=1 + _SEEDS).tolist()
        state = self._next_sweep(*earlier, first_seed)

        def result(before: State, seed: int) -> Array:
            self._call(before, _seeded(first_seed))
            return self._call(state, _seeded(seed))

        def results(before: State) -> Array:
            return np.nan_to_num([result(before, seed) for seed in seeds], posinf=0, neginf=0)

        expected = np.array([results(before) for before in earlier])
        tolerance = _TOLERANCE * abs(expected).max((0, 1))
        tells = abs(expected[0] - expected[1]) > tolerance
        # The order is random, so that a counter or an adapting scale cannot keep in step.
        for i in rng.integers(2, size=_REPEATS):
            if not tells.any():
                break
            tells &= abs(results(earlier[i]) - expected[i]) <= tolerance / 2
        return bool(tells.any())

    def _next_sweep(self, last: State, others: State, seed: int) -> State:
        """What it made of `last`, among the other variables of `others` if the model allows."""
        own = {x.name: last[x.name] for x in self._own}  # As after a proposal that was refused.
        if not self._move.hastings:
            ends = np.cumsum([x.size for x in self._own])
            parts = np.split(self._call(last, _seeded(seed)), ends[:-1])
            own = {x.name: part.reshape(x.shape) for x, part in zip(self._own, parts, strict=True)}
        is_allowed = density_at(self._density, self._structure.variables, others | own) > -np.inf
        return others | own if is_allowed else others

    def _call(self, state: State, rng: np.random.Generator) -> Array:
        return _flat(self._move.call(self._structure, state, rng))


def _seeded(seed: int) -> np.random.Generator:
    """A new generator. The global ones are seeded too, since a function may draw from those."""
    np.random.seed(seed)
    random.seed(seed + 1)
    return np.random.default_rng(seed)


def _next_draws(rng: np.random.Generator) -> tuple[float, ...]:
    return rng.random(), np.random.random(), random.random()


@contextmanager
def _restoring_global_generators() -> Iterator[None]:
    numpys, pythons = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpys)
        random.setstate(pythons)


def _flat(value: Any) -> Array:
    if isinstance(value, tuple | list):
        return np.hstack(list(map(_flat, value)))
    return np.array(value, float).ravel()
