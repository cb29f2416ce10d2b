"""A step that a rule offers, with its price and the reason for it."""

import enum
from dataclasses import replace
from typing import Any, Self

from custom_steps.planning.constants import CLOSE, OVERHEAD, RELIEVED_SHARE, Mixing
from custom_steps.steps.step import Step
from custom_steps.structure.model import Structure
from custom_steps.updates.move import Trait
from custom_steps.updates.update import Update


class Stage(enum.IntEnum):
    """The order of a pass. Locations go first and labels last, so a far start does no harm."""

    LOCATIONS = enum.auto()
    PARAMETERS = enum.auto()
    SUPPLEMENTS = enum.auto()
    LABELS = enum.auto()
    PREDICTIONS = enum.auto()


class Candidate(Step):
    """It needs `passes` for an effective draw. A plan shows its `conditional` and `note`."""

    def __init__(
        self,
        update: Update,
        whole: Structure,
        stage: Stage,
        passes: float,
        conditional: str,
        note: str,
    ) -> None:
        self._adopt(update, whole.graphs.model)
        self.stage, self.passes, self.note = stage, passes, note
        self.conditional = conditional or update.move.summary
        self.operations = 0.0

    @property
    def is_supplement(self) -> bool:
        """Whether its variables need other steps as well."""
        return self.stage is Stage.SUPPLEMENTS

    def reschedule(self, **changes: Any) -> None:
        self.update.schedule = replace(self.update.schedule, **changes)

    def against(self, chosen: Candidate, share: float) -> Self:
        """Put it on trial, as a rival to the step that was chosen for the same target."""
        self.stage, self.note = Stage.SUPPLEMENTS, f"replaces {chosen.kind}"
        best_time = min(max(self.passes / chosen.passes, CLOSE), Mixing.SLICED)
        # A gradient may be what fails, so only a move without one takes every turn.
        leaves = RELIEVED_SHARE if self.update.has(Trait.NEEDS_GRADIENT) else 0.0
        self.reschedule(share=share, on_trial=True, best_time=float(best_time), leaves=leaves)
        return self

    def price(self, whole: Structure) -> float:
        """The operations for an effective draw. Raises `Declined` if it turns out not to apply."""
        self.operations = self.operations or self.update.operations(whole) + OVERHEAD
        return self.operations * self.passes
