"""Which density an update works on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from custom_steps.compiler.code import Code
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import loop
from custom_steps.structure.factors import Declined, Factor, involving
from custom_steps.structure.model import Structure
from custom_steps.structure.symmetries import Symmetry
from custom_steps.symbolic.expressions import Variable
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.coordinates import decode, encode
from custom_steps.updates.drawing import draw_from_priors
from custom_steps.updates.exact.family import Exact, required_family

type SymmetryOf = Callable[[Variable, Sequence[Variable], Sequence[Factor]], Symmetry | None]


@dataclass(frozen=True)
class View:
    """A simpler form of the model, with the same posterior for the variables that it keeps."""

    ignored: tuple[str, ...] = ()  # No data inform these, so they are integrated out.
    redrawn: tuple[str, ...] = ()  # Those among them that must follow the variables that move.
    straightened: tuple[str, ...] = ()  # Zero-sum variables, which are seen in free coordinates.

    def of(self, whole: Structure) -> Structure:
        return whole.without(self.ignored).in_coordinates(self.straightened)


@dataclass(frozen=True)
class Target:
    """The conditional of a variable, or of a list of them, given all the others."""

    variables: Any  # Kept as a tuple of names.
    partners: tuple[str, ...] = ()
    family: type[Exact] | None = None
    symmetry: SymmetryOf | None = None
    view: View = View()

    def __post_init__(self) -> None:
        object.__setattr__(self, "variables", names_of(self.variables))

    def without(self, partners: Any, family: type[Exact]) -> Target:
        """With partners integrated out, whose conditional is of the family. They are then drawn."""
        if self.partners or not names_of(partners):
            raise ValueError("a target goes without one list of partners, which is not empty")
        return replace(self, partners=names_of(partners), family=required_family(family))

    def along(self, symmetry: SymmetryOf) -> Target:
        """Only along `rescaling` or `shifting` of the first variable against the others."""
        if not callable(symmetry):
            raise TypeError(f"a symmetry is cs.updates.rescaling or shifting, not {symmetry!r}")
        return replace(self, symmetry=symmetry)

    @property
    def moved(self) -> tuple[str, ...]:
        return *self.variables, *self.partners

    def removed(self, whole: Structure) -> Exact | None:
        """The partners' conditional."""
        return self.family.of(self._full(whole, self.partners)) if self.family else None

    def conditional(self, whole: Structure) -> Conditional:
        return whole.remember(self, lambda: self._derive(whole))[0]

    @contextmanager
    def entered(self, code: Code, whole: Structure) -> Iterator[Conditional]:
        """The density, for a move that is written inside this block."""
        conditional, symmetry = whole.remember(self, lambda: self._derive(whole))
        removed = self.removed(whole)
        encode(code, whole, self.view.straightened)
        with removed.integrated_out(code) if removed else nullcontext():
            if symmetry:
                code.call(loop.copy, symmetry.amount, np.zeros(symmetry.amount.size))
            yield conditional
            # Each new value reads only its own old one, and variables that do not move.
            for x, at in symmetry.moved.items() if symmetry else ():
                code.fill(x, Tensor(x.shape, at).flat)
        decode(code, whole, set(self.view.straightened) & set(self.moved))
        draw_from_priors(code, whole, self.view.redrawn)

    def _full(self, whole: Structure, names: Sequence[str]) -> Conditional:
        seen = self.view.of(whole)
        return Conditional.full(seen, [seen.variables[name] for name in names])

    def _derive(self, whole: Structure) -> tuple[Conditional, Symmetry | None]:
        found = self._full(whole, self.variables)
        seen, own = found.structure, found.variables
        if removed := self.removed(whole):
            marginal, integral = removed.marginal(own)
            gone = set(removed.conditional.factors)
            factors = [*(f for f in found.factors if f not in gone), *involving(marginal, own)]
            found = Conditional(seen, own, factors, integral)
        if self.symmetry is None:
            return found, None
        found.require_factors()
        is_straight = not any(x.discrete or x.simplex or seen.is_curved(x.name) for x in own)
        if not (is_straight and (symmetry := self.symmetry(own[0], own[1:], found.factors))):
            raise Declined(
                f"the model has no {self.symmetry.__name__} of {found}, with the effect first"
            )
        factors = symmetry.factors(found.factors)
        return Conditional(seen, [symmetry.amount], factors, is_relative=True), symmetry


def as_list(items: Any) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else [items]


def names_of(variables: Any) -> tuple[str, ...]:
    return tuple(str(getattr(x, "name", x)) for x in as_list(variables))
