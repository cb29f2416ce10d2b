"""The samplers that steps are compared with."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Memory, Record, Routine
from custom_steps.compiler.source import ELEMENT, VALUE
from custom_steps.kernels import loop
from custom_steps.kernels.frames import Frame
from custom_steps.kernels.scheduling import Pace
from custom_steps.structure.model import Structure
from custom_steps.structure.starts import find_start
from custom_steps.structure.states import State
from custom_steps.symbolic.expressions import Array
from custom_steps.updates import Independence, Move, Schedule, SiteFlip, Slice, Target
from custom_steps.updates.update import Update

CHAINS = 4
TUNING_SWEEPS = 1000
CLOCK = Buffer(2, np.int64)  # The sweeps until the next record, and that record's row.
_SWEEPS_BETWEEN_STATES = 40
_LARGEST_BLOCK = 64


class Untestable(Exception):
    """The reference cannot give independent draws to compare a step with."""


class Sweeps:
    """Some routines, to be run over and over on one memory. A fault becomes an `error`."""

    def __init__(
        self,
        memory: Memory,
        routines: Sequence[Routine],
        activities: Sequence[str],
        error: type[Exception],
        record: Routine,
    ) -> None:
        self._memory, self._error = memory, error
        self._activities = [*activities, "computing the log density"]
        handles = np.array([memory.link(routine).handle for routine in routines], np.int64)
        arguments = (x for routine in routines for x in routine.walk() if isinstance(x, Buffer))
        self._learnt = set(arguments) - {RNG, STATUS}

        def linked(tuning: int) -> Frame:
            code = Code()
            one_pass = Code().routine(), Record.of(Pace())
            settings = *one_pass, record, CLOCK, ELEMENT, tuning, f"int64({VALUE})"
            return memory.link(
                code.routine(code.invocation(loop.advance, STATUS, handles, *settings))
            )

        self._frames, self._clock = (linked(0), linked(1)), memory[CLOCK]

    def retune(self, sweeps: int) -> None:
        """Forget all tuning, and tune to the present state of the other variables."""
        for buffer in self._learnt:
            self._memory[buffer][:] = buffer.initial
        self(sweeps, tuning=True)

    def __call__(self, sweeps: int, times: int = 1, tuning: bool = False) -> None:
        """Make so many sweeps and then a record, so many times."""
        self._clock[0] = sweeps
        if (failed := self._frames[tuning](sweeps * times, sweeps)) >= 0:
            try:
                self._memory.raise_fault(self._activities[int(failed)])
            except (ValueError, IndexError) as fault:
                raise self._error(str(fault)) from fault


def reference(
    memory: Memory, structure: Structure, names: Sequence[str], record: Routine
) -> Sweeps:
    """Steps that use nothing but the log density, and so share no derivation with any other."""
    graphs = structure.graphs
    variables = [structure.variables[name] for name in names if structure.variables[name].size]
    parts: list[tuple[Any, Move]] = [(x, SiteFlip() if x.is_binary else Slice()) for x in variables]
    real = [x for x in variables if not (x.discrete or x.name in graphs.atoms)]
    if 2 <= sum(x.size for x in real) <= _LARGEST_BLOCK:
        parts.append((real, Independence()))
    updates = [Update(Target(own), move, Schedule()) for own, move in parts]
    routines = [update.routine(structure) for update in updates]
    return Sweeps(memory, routines, [x.activity for x in updates], Untestable, record)


class Background:
    """Dispersed chains over all the variables, at whose states the steps are tested.

    They need not have converged: a right step keeps its conditional at any state of the others.
    """

    def __init__(self, structure: Structure, rng: np.random.Generator) -> None:
        self._memory = Memory(rng.integers(2**63), CHAINS * TUNING_SWEEPS)
        self._sweeps = reference(
            self._memory, structure, list(structure.variables), Code().routine()
        )
        self._variables = structure.variables
        starts = (find_start(structure, rng) for _ in range(CHAINS))
        self._states = [[start[name].ravel() for name in self._variables] for start in starts]
        for _ in range(CHAINS):
            self._advance(TUNING_SWEEPS, tuning=True)

    def place(self, memory: Memory) -> None:
        """Put the next chain's next state in a memory."""
        self._advance(_SWEEPS_BETWEEN_STATES)
        self._load(memory, self._states[-1])

    def state(self) -> State:
        """The next chain's next state."""
        self._advance(_SWEEPS_BETWEEN_STATES)
        pairs = zip(self._variables.values(), self._states[-1], strict=True)
        return {x.name: x.natural(stored) for x, stored in pairs}

    def _advance(self, sweeps: int, tuning: bool = False) -> None:
        self._load(self._memory, self._states.pop(0))
        try:
            self._sweeps(sweeps, tuning=tuning)
        finally:
            self._states.append([self._memory[x].copy() for x in self._variables.values()])

    def _load(self, memory: Memory, state: Sequence[Array]) -> None:
        for variable, value in zip(self._variables.values(), state, strict=True):
            memory[variable][:] = value
