"""What the exact families share, and the move that draws from any of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self

from custom_steps.audit.densities import OurDensity
from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Record, Routine
from custom_steps.structure.factors import Declined, Factor
from custom_steps.structure.model import CONDITIONAL
from custom_steps.structure.states import State
from custom_steps.symbolic.expressions import Flat, Variable
from custom_steps.updates.conditional import Conditional, Integral
from custom_steps.updates.move import Move, Trait


class Exact(ABC):
    """A conditional that can be drawn from and integrated. The constructor declines any other."""

    traits = Trait.EXACT
    is_whole = True  # Whether `marginal` sums over every value.
    draw_name: str  # What a plan calls a draw from it.
    operations: float  # Of a draw.

    def __init__(self, conditional: Conditional) -> None:
        self.conditional, self.structure = conditional, conditional.structure
        # A runner may allow a draw to be put off until something reads it.
        self.debt = Record(2, names=("is_allowed", "is_owed"))

    @classmethod
    def of(cls, conditional: Conditional) -> Self:
        def derive() -> Any:
            try:
                return cls(conditional)
            except Declined as reason:
                return str(reason)

        found: Any = conditional.structure.remember((cls, conditional), derive)
        if isinstance(found, str):
            raise Declined(found)
        return found

    @abstractmethod
    def draw(self, code: Code) -> None: ...

    @abstractmethod
    def marginal(self, others: Sequence[Variable]) -> tuple[list[Factor], Integral | None]:
        """What is left of the factors without its variables, as a density of some `others`."""

    def ordinate(self, code: Code) -> list[Flat]:
        """Set the variables to likely values, and give each element's share of their log density.

        The shares of a set of elements that is independent of the rest add up to its own.
        """
        raise Declined(f"{type(self).__name__} gives no normalised density")

    @contextmanager
    def integrated_out(self, code: Code) -> Iterator[None]:
        """Code that may ignore the variables, which are then drawn anew."""
        yield
        with code.block(f"if {code.field(self.debt, 'is_allowed')}"):
            code.assign(self.debt, "is_owed", "1.0")
        with code.block("else"):
            code.run(self.redrawing)

    def settle(self, code: Code) -> None:
        """Make the draw that `integrated_out` has put off, if there is one."""
        with code.block(f"if {code.field(self.debt, 'is_owed')}"):
            code.run(self.redrawing)
            code.assign(self.debt, "is_owed", "0.0")

    def redraw(self, code: Code) -> None:
        """The draw that follows a move without the variables."""
        self.draw(code)

    @cached_property
    def redrawing(self) -> Routine:
        self.redraw(code := Code())
        return code.routine()

    def audit(self, ours: OurDensity, states: Sequence[State]) -> None:  # noqa: B027
        """Raise if it differs from the model's full conditional at some visited states."""

    def _require_trusted_factors(self) -> None:
        self.conditional.require_factors()
        parts = ((CONDITIONAL, x.name) for x in self.conditional.variables)
        if not self.structure.distrusted.isdisjoint(parts):
            raise Declined("its derived conditional failed the audit")


def required_family(family: Any) -> type[Exact]:
    if not (isinstance(family, type) and issubclass(family, Exact)):
        raise TypeError(f"a family is a class, such as cs.updates.Gaussian, not {family!r}")
    return family


class Draw(Move):
    """A Gibbs update: an exact draw from a conditional of the given family."""

    def __init__(self, family: type[Exact], name: str = "") -> None:
        self.family, self.traits, self._name = (
            required_family(family),
            family.traits,
            name or family.draw_name,
        )

    @property
    def name(self) -> str:
        return self._name

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        self.family.of(conditional).draw(code)

    def operations(self, conditional: Conditional) -> float:
        return self.family.of(conditional).operations

    def audit(self, ours: OurDensity, conditional: Conditional, states: Sequence[State]) -> None:
        if conditional.is_full:
            self.family.of(conditional).audit(ours, states)
