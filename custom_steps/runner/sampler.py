"""A plan as routines, and what they record when."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from custom_steps.compiler.code import Code, in_turn
from custom_steps.compiler.routines import Argument, Buffer, Record, Routine
from custom_steps.compiler.source import ELEMENT
from custom_steps.diagnostics import PASSES, ROUND_TRIPS
from custom_steps.graphs.dependence import draws_random_numbers
from custom_steps.runner.deferral import deferring, step_routine
from custom_steps.runner.log_density import LP, has_lp, lp_routine
from custom_steps.runner.pacing import pacing
from custom_steps.steps.step import Step
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import Array
from custom_steps.tempering.routines import Tempering
from custom_steps.updates import drawing

_RECORDED_TOGETHER = 16  # Variables, in one routine. A call for each would slow a short sweep.


@dataclass(frozen=True)
class Lengths:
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

    def sweeps_until(self, rows: int) -> int:
        return self.unrecorded_sweeps + rows * self.thin


@dataclass(frozen=True)
class Output:
    """One array of the trace."""

    group: str
    name: str
    shape: tuple[int, ...]
    dtype: Any
    storage: Buffer  # Stands for the rows that a chain writes to.

    @property
    def bytes_per_draw(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Sampler:
    """The routines of a plan's steps, and the one that records a draw."""

    def __init__(
        self,
        structure: Structure,
        steps: Sequence[Step],
        var_names: Sequence[str],
        defers_lp: bool = False,
        is_tempered: bool = False,
    ) -> None:
        self.structure, self.steps, self.var_names = structure, list(steps), list(var_names)
        self.pacing, self.pace = pacing(structure, steps)
        self.outputs: list[Output] = []
        code, parts = Code(), list[Routine]()
        for count, name in enumerate(var_names, 1):
            self._record_values(code, name)
            if count % _RECORDED_TOGETHER == 0:
                code, parts = Code(), [*parts, code.routine()]
        recorded = set(in_turn([*parts, code.routine()]).variables())
        self.tempering = Tempering(structure, steps) if is_tempered else None
        # A swap of temperatures reads every variable, so no draw can be put off.
        self.deferred = {} if is_tempered else deferring(structure, steps, recorded)
        self.routines = [step_routine(structure, step, self.deferred) for step in steps]
        for step in steps:
            self._record_statistics(code, step)
        passes = self._output("sample_stats", PASSES, (), np.int8)
        code.store(passes, ELEMENT, code.field(self.pace, "made"))
        if self.tempering:
            self._record_tally(code, self.tempering.tally)
        is_whole = set(var_names) >= structure.variables.keys()
        self.has_lp = is_whole and LP not in self.keys and has_lp(structure)  # NUTS has its own.
        self.defers_lp = defers_lp
        if self.has_lp and not self.defers_lp:
            lp = self._output(*LP, (), np.float64)
            code.store(lp, ELEMENT, code.result(lp_routine(structure)))
        self.record = in_turn([*parts, code.routine()])

    def _record_values(self, code: Code, name: str) -> None:
        structure, graph = self.structure, self.structure.graphs.stored(name)
        if (kind := np.dtype(graph.dtype).kind) == "c":
            raise ValueError(f"{name} is complex: store its real and imaginary parts instead")
        if draws_random_numbers(graph):
            flat = drawing.draw(code, structure, graph, structure.lower.shape_of(graph)).flat
        else:
            flat = structure.named(name).flat
        dtype = {"f": np.float64, "b": np.bool_}.get(kind, np.int64)
        storage = self._output("posterior", name, flat.shape, dtype)
        code.fill(storage, flat, f"{ELEMENT} * {code.count(flat.axis.size)}")

    def _record_statistics(self, code: Code, step: Step) -> None:
        _, report = step.update.body(self.structure)
        for name, (field, dtype) in step.update.statistics.items():
            taken = sum(
                output.name.partition("#")[0] == name
                for output in self.outputs
                if output.group != "posterior"
            )
            storage = self._output(
                "sample_stats", f"{name}#{taken + 1}" if taken else name, (), dtype
            )
            code.store(storage, ELEMENT, code.field(report, field))

    def _record_tally(self, code: Code, tally: Record) -> None:
        for name, dtype in (ROUND_TRIPS, np.int64), ("rungs", np.int64), ("swap_accept", float):
            storage = self._output("sample_stats", name, (), dtype)
            code.store(storage, ELEMENT, code.field(tally, name))
        code.assign(tally, ROUND_TRIPS, "0.0")

    def _output(self, group: str, name: str, shape: tuple[int, ...], dtype: Any) -> Buffer:
        storage = Buffer(0, np.int8 if np.dtype(dtype).kind == "b" else dtype)
        self.outputs.append(Output(group, name, shape, np.dtype(dtype), storage))
        return storage

    @property
    def bytes_per_draw(self) -> int:
        return sum(output.bytes_per_draw for output in self.outputs)

    @property
    def keys(self) -> list[tuple[str, str]]:
        return [(output.group, output.name) for output in self.outputs]

    @property
    def calls_python(self) -> bool:
        return any(routine.calls_python for routine in (*self.routines, self.record))

    def arguments(self) -> Iterator[Argument]:
        """Every routine, each followed by its arguments."""
        for routine in (*self.routines, self.pacing, self.record):
            yield from routine.walk()
        yield from self.tempering.arguments() if self.tempering else ()

    def empty_rows(self, *leading: int) -> list[Array]:
        """Room for draws of each output."""
        return [np.empty((*leading, *output.shape), output.dtype) for output in self.outputs]
