"""A plan compiled into one loop, and the chains that run it."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import STATUS, Buffer, Memory, Routine
from custom_steps.compiler.source import ELEMENT, VALUE
from custom_steps.kernels import loop
from custom_steps.steps.base import Step
from custom_steps.structure.model import Structure
from custom_steps.structure.starts import State
from custom_steps.symbolic.expressions import Array, Flat


@dataclass(frozen=True)
class Schedule:
    """`tune` counts sweeps and `draws` counts stored draws, each `thin` sweeps after the last."""

    draws: int
    tune: int
    thin: int
    keep_warmup: bool

    @property
    def sweeps(self) -> int:
        return self.tune + self.draws * self.thin

    @property
    def warmup_rows(self) -> int:
        return self.tune // self.thin if self.keep_warmup else 0

    @property
    def rows(self) -> int:
        return self.warmup_rows + self.draws

    @property
    def unrecorded_sweeps(self) -> int:
        return self.sweeps - self.rows * self.thin

    def rows_after(self, sweeps: int) -> int:
        return max(sweeps - self.unrecorded_sweeps, 0) // self.thin


@dataclass(frozen=True)
class Output:
    """One array of the trace."""

    group: str
    name: str
    shape: tuple[int, ...]
    dtype: Any
    storage: Buffer  # Stands for the rows that a chain writes to.


class Sampler:
    """The routines of a plan's steps, and the one that records a draw."""

    def __init__(
        self, structure: Structure, steps: Sequence[Step], var_names: Sequence[str]
    ) -> None:
        self.structure, self.steps = structure, list(steps)
        self.routines = [step.routine(structure)[0] for step in steps]
        self.outputs: list[Output] = []
        code = Code()
        for name in var_names:
            self._record_values(code, name, structure.named(name).flat)
        for step in steps:
            self._record_statistics(code, step)
        self.record: Routine = code.routine()

    def _record_values(self, code: Code, name: str, flat: Flat) -> None:
        is_real = np.dtype(self.structure.graphs.model[name].dtype).kind == "f"
        storage = self._output("posterior", name, flat.shape, np.float64 if is_real else np.int64)
        code.fill(storage, flat, f"{ELEMENT} * {code.count(flat.axis.size)}")

    def _record_statistics(self, code: Code, step: Step) -> None:
        report = step.routine(self.structure)[1]
        for slot, (name, dtype) in enumerate(step.statistic_types.items()):
            taken = sum(
                output.name.partition("#")[0] == name
                for output in self.outputs
                if output.group != "posterior"
            )
            storage = self._output(
                "sample_stats", f"{name}#{taken + 1}" if taken else name, (), dtype
            )
            code.store(storage, ELEMENT, f"{code.pointer(report)}[{slot}]")

    def _output(self, group: str, name: str, shape: tuple[int, ...], dtype: Any) -> Buffer:
        storage = Buffer(0, np.int8 if np.dtype(dtype).kind == "b" else dtype)
        self.outputs.append(Output(group, name, shape, np.dtype(dtype), storage))
        return storage

    @property
    def bytes_per_draw(self) -> int:
        return sum(math.prod(output.shape) * output.dtype.itemsize for output in self.outputs)


class Chain:
    """One chain. It writes its draws to `rows`, which has an array for each output."""

    def __init__(
        self,
        sampler: Sampler,
        schedule: Schedule,
        seed: Any,
        start: State,
        rows: Mapping[Output, Array],
    ) -> None:
        self.sampler, self.schedule = sampler, schedule
        self.sweeps = 0
        self.cpu_time = 0.0
        self.memory = memory = Memory(seed, schedule.tune, schedule.draws * schedule.thin)
        for name, variable in sampler.structure.variables.items():
            memory[variable][:] = start[name].ravel()
        for output, array in rows.items():
            memory.arrays[output.storage] = array
        # The sweeps until the next record, and that record's row.
        self.clock = Buffer(2, np.int64, initial=[schedule.unrecorded_sweeps + schedule.thin, 0])
        handles = np.array(
            [memory.link(routine).handle for routine in sampler.routines], dtype=np.int64
        )
        code = Code()
        run = code.invocation(
            loop.advance,
            STATUS,
            handles,
            sampler.record,
            self.clock,
            ELEMENT,
            f"int64({VALUE})",
            schedule.thin,
        )
        self._advance = memory.link(code.routine(run))

    @property
    def finished(self) -> bool:
        return self.sweeps >= self.schedule.sweeps

    def advance(self, sweeps: int) -> None:
        """Run up to so many sweeps, stopping where tuning ends."""
        tuning = self.sweeps < self.schedule.tune
        sweeps = min(sweeps, (self.schedule.tune if tuning else self.schedule.sweeps) - self.sweeps)
        started = time.thread_time()
        failed = int(self._advance(sweeps, tuning))
        self.cpu_time += time.thread_time() - started
        if failed >= 0:
            activities = [
                *(step.activity for step in self.sampler.steps),
                "computing the Deterministics",
            ]
            self.memory.raise_fault(activities[failed])
        self.sweeps += sweeps
