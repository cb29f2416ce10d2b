"""An update is three independent choices: a target, a move and a schedule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from custom_steps.audit.densities import OurDensity
from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Record, Routine
from custom_steps.compiler.source import TUNING
from custom_steps.structure.factors import Declined
from custom_steps.structure.model import Structure
from custom_steps.structure.states import State
from custom_steps.updates.move import Move, Trait
from custom_steps.updates.schedule import Schedule
from custom_steps.updates.target import Target

_LONGEST_LABEL = 120  # NetCDF limits the length of a name.


@dataclass(eq=False)
class Update:
    target: Target
    move: Move
    schedule: Schedule
    _written: tuple[Structure, Routine, Record] | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.move, Move):
            raise TypeError(f"a move is an instance, such as cs.updates.Slice(), not {self.move!r}")
        if not isinstance(self.schedule, Schedule):
            raise TypeError(f"a schedule is a cs.Schedule, not {self.schedule!r}")

    def body(self, structure: Structure) -> tuple[Routine, Record]:
        """One transition, and the record in which it reports. Raises `Declined` if it has none."""
        if self._written is None or self._written[0] is not structure:
            # Until the move sets them, its statistics are missing, or zero if they cannot be.
            kinds = {name: np.dtype(kind).kind for name, kind in self.move.statistics.items()}
            idle = {name: math.nan if kind == "f" else 0.0 for name, kind in kinds.items()}
            idle |= {"ran": 0.0, "effort": 1.0}
            code, report = Code(), Record(len(idle), float, list(idle.values()), tuple(idle))
            self._require_suitable(structure)
            with self.target.entered(code, structure) as conditional:
                self.move.write(code, conditional, report)
            self._written = structure, code.routine(), report
        return self._written[1:]

    def routine(
        self, structure: Structure, before: Routine | None = None, **changes: Any
    ) -> Routine:
        """The transition on its schedule, which a runner may amend and put something `before`."""
        body, report = self.body(structure)
        if before is not None:
            (code := Code()).run(before)
            code.run(body, TUNING)
            body = code.routine()
        if self.schedule.is_always:
            return body
        own = [structure.variables[name] for name in self.target.variables]
        return replace(self.schedule, **changes).around(body, report, structure, self.label, own)

    def operations(self, structure: Structure) -> float:
        removed = self.target.removed(structure)
        own = self.move.operations(self.target.conditional(structure))
        return own + (removed.operations if removed else 0)

    def audit(self, ours: OurDensity, states: Sequence[State]) -> None:
        self.move.audit(ours, self.target.conditional(ours.structure), states)
        if removed := self.target.removed(ours.structure):
            removed.audit(ours, states)

    def suffices(self, structure: Structure) -> bool:
        """Whether its variables can do without any other update."""
        removed, schedule = self.target.removed(structure), self.schedule
        is_whole = self.target.symmetry is None and (removed is None or removed.is_whole)
        return (
            is_whole and schedule.share > 0 and not (schedule.on_trial or self.has(Trait.PARTIAL))
        )

    def has(self, trait: Trait) -> bool:
        return trait in self.move.traits

    @property
    def label(self) -> str:
        target = self.target
        along = [target.symmetry.__name__] if target.symmetry else []
        without = ["without", *target.partners] if target.partners else []
        return "_".join([self.move.name, *along, *target.variables, *without])[:_LONGEST_LABEL]

    @property
    def activity(self) -> str:
        redrawn = ", ".join(self.target.view.redrawn)
        then = f" and then drawing {redrawn}" if redrawn else ""
        return f"updating {', '.join(self.target.moved)} with {self.move.name}{then}"

    @property
    def statistics(self) -> dict[str, tuple[str, Any]]:
        """By its name in `sample_stats`, each statistic's field in the report, and its type."""
        own = {**self.move.statistics, **({} if self.schedule.is_always else {"ran": np.bool_})}
        # Where a step on trial diverges, the steps that it relieves still take their turns.
        standard = () if self.schedule.on_trial else self.move.standard_statistics
        return {k if k in standard else f"{self.label}_{k}": (k, x) for k, x in own.items()}

    def _require_suitable(self, structure: Structure) -> None:
        graphs, target, name = structure.graphs, self.target, self.move.name
        is_full = not (target.partners or target.symmetry)
        if self.has(Trait.NEEDS_FULL_CONDITIONAL) and not is_full:
            raise Declined(f"{name} works only on a full conditional")
        if structure.altered and self.has(Trait.READS_GRAPHS) and not self.has(Trait.PREDICTS):
            parents = {x for term in structure.altered for x in graphs.term_parents[term]}
            if not (self.has(Trait.EXACT) and parents.isdisjoint(target.moved)):
                raise Declined(f"{name} knows only the posterior itself, and no tempered density")
        for x in () if is_full and self.has(Trait.KNOWS_ATOMS) else target.moved:
            if x in graphs.atoms or x in graphs.hidden_atoms:
                raise Declined(
                    f"{x} has point masses, which {name} cannot reach. Leave it to cs.Slice or "
                    "the automatic plan, or make it a Deterministic of a smooth variable and a "
                    "switch"
                )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_written": None}
