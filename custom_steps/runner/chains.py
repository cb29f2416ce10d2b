"""One chain of the compiled loop, and the legs in which its work is handed over."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import STATUS, Buffer, Memory
from custom_steps.compiler.source import ELEMENT, VALUE
from custom_steps.kernels import loop
from custom_steps.kernels.scheduling import SWEEPS_PER_PASS
from custom_steps.runner import states
from custom_steps.runner.sampler import Lengths, Sampler
from custom_steps.structure.states import State
from custom_steps.symbolic.expressions import Array
from custom_steps.tempering.ladders import Ladder

STRETCH_SECONDS = 0.1
LEG_BYTES = 2**24


@dataclass(frozen=True)
class Snapshot:
    """All that a chain needs in order to carry on, in any process."""

    sweeps: int
    cpu_time: float
    arrays: list[Array]  # The variables come first.
    objects: str  # JSON: the generator's state, and those of PyMC's steps.


@dataclass(frozen=True)
class Position:
    """Where a chain stands: at its start, or at a snapshot."""

    seed: np.random.SeedSequence
    at: State | Snapshot

    @property
    def sweeps(self) -> int:
        return self.at.sweeps if isinstance(self.at, Snapshot) else 0

    @property
    def cpu_time(self) -> float:
        return self.at.cpu_time if isinstance(self.at, Snapshot) else 0.0


@dataclass(frozen=True)
class Leg:
    """Some consecutive draws of each output, and the state after them."""

    first_row: int
    rows: list[Array]
    end: Snapshot


class Chain:
    """Writes its next draws to `rows`, which has an array for each output.

    Without `rows` it has a small window of its own, which `hand_over` empties.
    """

    def __init__(
        self,
        sampler: Sampler,
        lengths: Lengths,
        position: Position,
        rows: Sequence[Array] | None = None,
    ) -> None:
        self.sampler, self.lengths = sampler, lengths
        self.sweeps, self.cpu_time = position.sweeps, position.cpu_time
        window = min(max(1, LEG_BYTES // max(1, sampler.bytes_per_draw)), lengths.rows)
        self._rows = sampler.empty_rows(window) if rows is None else rows
        self._first_row = lengths.rows_after(self.sweeps)
        self._stretch = 1
        # Spawning changes a seed, and a position may be used more than once.
        seed = np.random.SeedSequence(**position.seed.state)
        self.memory = Memory(seed, lengths.tune, lengths.draws * lengths.thin)
        hot = sampler.tempering
        self.ladder = Ladder(sampler.structure, hot, self.memory) if hot else None
        self._link()
        if isinstance(position.at, Snapshot):
            self._restore(position.at)
        else:
            for name, variable in sampler.structure.variables.items():
                self.memory[variable][:] = position.at[name].ravel()
            if self.ladder:
                self.ladder.start()

    def _link(self) -> None:
        sampler, memory = self.sampler, self.memory
        variables = {x: memory[x] for x in sampler.structure.variables.values()}
        routines = [*([self.ladder.scan] if self.ladder else []), *sampler.routines]
        handles = np.array([memory.link(routine).handle for routine in routines], np.int64)
        memory.link(sampler.pacing)
        memory[sampler.pace]
        self._values, self._state = (
            list(variables.values()),
            list((variables | memory.arrays).values()),
        )
        for output, array in zip(sampler.outputs, self._rows, strict=True):
            memory.arrays[output.storage] = array
        wait = self.lengths.sweeps_until(self._first_row + 1) - self.sweeps
        clock = Buffer(2, np.int64, initial=[wait, 0])
        code = Code()
        settings = ELEMENT, f"int64({VALUE})", self.lengths.thin
        pacing = sampler.pacing, sampler.pace
        run = code.invocation(
            loop.advance, STATUS, handles, *pacing, sampler.record, clock, *settings
        )
        self._advance, self._clock = memory.link(code.routine(run)), memory[clock]

    @property
    def finished(self) -> bool:
        return self.sweeps >= self.lengths.sweeps

    @property
    def room(self) -> int:
        """The sweeps that can be made before the rows are full or the chain is finished."""
        full = self.lengths.sweeps_until(self._first_row + len(self._rows[0]))
        return min(full, self.lengths.sweeps) - self.sweeps

    def run_stretch(self) -> None:
        """Run for a moment. Where a stretch ends has no effect on the draws."""
        tuning = self.sweeps < self.lengths.tune
        sweeps = min(self._stretch, self.room)
        if tuning:
            ends = *(self.ladder.rounds if self.ladder else ()), self.lengths.tune
            sweeps = min(sweeps, *(end - self.sweeps for end in ends if end > self.sweeps))
        started, cpu_started = time.perf_counter(), time.thread_time()
        failed = int(self._advance(sweeps, tuning))
        self.cpu_time += time.thread_time() - cpu_started - self.memory.seconds_compiling
        self.memory.seconds_compiling = 0.0
        if failed >= 0:
            activities = ["moving the tempered chains"] if self.ladder else []
            activities += [step.update.activity for step in self.sampler.steps]
            self.memory.raise_fault([*activities, "computing the Deterministics"][failed])
        self.sweeps += sweeps
        if self.ladder:
            self._tune_ladder(self.ladder)
        rate = sweeps / (time.perf_counter() - started + 1e-9)
        self._stretch = max(1, int(min(rate * STRETCH_SECONDS, 8 * self._stretch)))

    def _tune_ladder(self, ladder: Ladder) -> None:
        if self.sweeps in ladder.rounds:
            ladder.retune(self.sweeps)
        elif self.sweeps == self.lengths.tune:
            ladder.tally.round_trips = ladder.refusals[0] = 0
            pace = self.memory.record(self.sampler.pace)
            wanted = ladder.scans_per_round_trip() / SWEEPS_PER_PASS
            pace.passes = int(max(1, min(wanted, pace.most, pace.budget / ladder.betas.size)))

    def hand_over(self, resumable: bool = True) -> Leg:
        """The draws since the last call. They are overwritten once the chain runs again."""
        end = (
            self._snapshot()
            if resumable
            else Snapshot(self.sweeps, self.cpu_time, self._values, "")
        )
        leg = Leg(self._first_row, [x[: self._clock[1]] for x in self._rows], end)
        self._first_row += int(self._clock[1])
        self._clock[1] = 0
        return leg

    def _snapshot(self) -> Snapshot:
        objects = [
            states.of_generator(self.memory.generator),
            *(states.encode(holder.sampling_state) for holder in self.memory.stateful),
        ]
        arrays = [array.copy() for array in (*self._state, *self._other_rungs())]
        return Snapshot(self.sweeps, self.cpu_time, arrays, json.dumps(objects))

    def _restore(self, snapshot: Snapshot) -> None:
        own = len(self._state)
        _refill(self._state, snapshot.arrays[:own])
        _refill(self._other_rungs(), snapshot.arrays[own:])
        generator, *others = json.loads(snapshot.objects)
        states.restore_generator(self.memory.generator, generator)
        for holder, saved_state in zip(self.memory.stateful, others, strict=True):
            holder.sampling_state = states.decode(saved_state, holder.sampling_state)

    def _other_rungs(self) -> list[Array]:
        return self.ladder.arrays() if self.ladder else []

    def close(self) -> None:
        while self.memory.stateful:
            self.memory.stateful.pop().release()


def _refill(arrays: Sequence[Array], saved: Sequence[Array]) -> None:
    if [(x.size, x.dtype) for x in saved] != [(x.size, x.dtype) for x in arrays]:
        raise ValueError("the saved state of a chain does not fit these steps")
    for array, values in zip(arrays, saved, strict=True):
        array[:] = values
