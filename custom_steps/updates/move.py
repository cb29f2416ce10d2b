"""What every transition has."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from custom_steps.audit.densities import OurDensity
from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Record
from custom_steps.structure.states import State
from custom_steps.updates.conditional import Conditional


class Trait(enum.Flag):
    """What a move needs, and what an audit of its draws may rely on."""

    NEEDS_FULL_CONDITIONAL = enum.auto()
    NEEDS_GRADIENT = enum.auto()
    READS_GRAPHS = enum.auto()  # It works from PyMC's graphs, and so from the whole model.
    KNOWS_ATOMS = enum.auto()  # It is right for a variable with point masses.
    PARTIAL = enum.auto()  # It cannot reach every value, so its variables need another step.
    EXACT = enum.auto()  # It draws without comparing densities, so they cannot round.
    PREDICTS = enum.auto()  # It draws from priors, as no data inform its variables.
    ENUMERATES = enum.auto()  # It weighs every value of each element.
    MOVES_FREELY = enum.auto()  # No hard constraint among its variables can trap it.


class Move(ABC):
    """A transition that leaves a conditional invariant.

    It holds only its settings, because it is written anew whenever the model's data change.
    """

    traits = Trait(0)
    fallback_share = 0.0  # Of the passes, that a move without a gradient must make in its place.
    summary = ""  # A few words on what it draws from.
    statistics: Mapping[str, Any] = {}  # The type of each field that `write` sets in its report.
    standard_statistics: Sequence[str] = ()  # ArviZ looks for these by name.

    @abstractmethod
    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        """Write one transition, or raise `Declined` if the conditional does not suit it."""

    def operations(self, conditional: Conditional) -> float:
        """Roughly, of one transition."""
        return 2 * conditional.operations

    def audit(self, ours: OurDensity, conditional: Conditional, states: Sequence[State]) -> None:  # noqa: B027
        """Raise if what it has derived from the conditional is wrong at some visited states."""

    def with_nuts_options(self, options: Mapping[str, Any]) -> Move:
        return self

    @property
    def name(self) -> str:
        return type(self).__name__


ACCEPTANCE: Mapping[str, Any] = {"accept": float}
