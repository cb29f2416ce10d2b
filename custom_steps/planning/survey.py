"""What rules may ask about a model, and how they make their offers."""

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from custom_steps.graphs.wishart import wishart_conditional
from custom_steps.planning.barren import barren_variables
from custom_steps.planning.candidates import Candidate, Stage
from custom_steps.planning.constants import FEW, RELIEVED_SHARE, Mixing
from custom_steps.structure.factors import Declined, Factor, linked, prior_of
from custom_steps.structure.gaussian import is_unbounded, require_quadratic
from custom_steps.structure.incidence import reads_per_row
from custom_steps.structure.model import Structure
from custom_steps.structure.sites import Site
from custom_steps.symbolic.expressions import Computed, Read, Variable
from custom_steps.updates import Conjugate, Gaussian, Move, Schedule, Target
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.exact.family import Exact
from custom_steps.updates.move import Trait
from custom_steps.updates.target import View
from custom_steps.updates.update import Update

type Group = list[Variable]


class Survey:
    """`variables` are those that need a step, but for the `barren` ones and those `with_atoms`."""

    def __init__(self, whole: Structure, covered: Collection[str]) -> None:
        self.whole, self.graphs = whole, whole.graphs
        names = [name for name, x in whole.variables.items() if name not in covered and x.size]
        self.barren = barren_variables(whole, names)  # Each with its ancestors.
        names = [name for name in names if name not in self.barren]
        zero_sum = tuple(filter(self.graphs.is_zero_sum, names))
        self._view = View(tuple(self.barren), (), zero_sum)
        self.structure = self._view.of(whole)
        self.with_atoms = [n for n in names if n in (*self.graphs.atoms, *self.graphs.hidden_atoms)]
        self.variables = [self.structure.variables[n] for n in names if n not in self.with_atoms]
        self.reals = [x for x in self.variables if not x.discrete]
        self.blocks: list[Group] = []  # Once the main steps are chosen, what each of them moves.
        self._reasons: dict[Variable, str] = {}

    def offer(
        self,
        target: Any,
        move: Move,
        passes: float = Mixing.SINGLE,
        stage: Stage = Stage.PARAMETERS,
        *,
        conditional: str = "",
        note: str = "",
    ) -> Candidate:
        """A step that could be its variables' only one, needing `passes` for an effective draw."""
        target = target if isinstance(target, Target) else Target(target)
        update = Update(target, move, Schedule())
        if not 0 < passes < math.inf:
            raise ValueError(f"an offer needs a positive number of passes, not {passes}")
        if not update.has(Trait.READS_GRAPHS):
            below = [name for name, above in self.barren.items() if above & set(target.moved)]
            update.target = replace(target, view=replace(self._view, redrawn=tuple(below)))
        with suppress(Declined):  # The chooser will find that out, and say why.
            if not (update.suffices(self.whole) or move.fallback_share):
                stage = Stage.SUPPLEMENTS
        return Candidate(update, self.whole, stage, passes, conditional, note)

    def supplement(
        self, target: Any, move: Move, share: float = 1.0, *, on_trial: bool = False, **words: Any
    ) -> Candidate:
        """A step to run as well as the others. On trial, `share` is how it starts."""
        candidate = self.offer(target, move, stage=Stage.SUPPLEMENTS, **words)
        candidate.reschedule(share=share, on_trial=on_trial, leaves=RELIEVED_SHARE)
        return candidate

    def conditional(self, *variables: Variable) -> Conditional:
        return Conditional.full(self.structure, variables)

    def exact[T: Exact](self, family: type[T], *variables: Variable) -> T | None:
        """The variables' joint conditional, if it is of a family."""
        try:
            return family.of(self.conditional(*variables))
        except Declined as reason:
            self._reasons = dict.fromkeys(variables, str(reason)) | self._reasons
            return None

    def reason(self, variables: Sequence[Variable]) -> str:
        """Why some variables have no exact draw."""
        return next((self._reasons[x] for x in variables if x in self._reasons), "")

    @cached_property
    def gaussian_groups(self) -> list[Group]:
        groups = self.largest_sets(require_quadratic)
        return [g for g in groups if not self.is_separable(*g)]

    @cached_property
    def inexact(self) -> Group:
        """The real variables that have no exact draw."""
        drawn = {x for g in self.gaussian_groups if self.exact(Gaussian, *g) for x in g}
        return [
            x
            for x in self.reals
            if not (x in drawn or self.exact(Conjugate, x))
            and wishart_conditional(self.graphs, x.name) is None
        ]

    def largest_sets(self, require: Callable[[Group, list[Factor]], object]) -> list[Group]:
        """Greedy groups of unbounded variables that meet a requirement. A product splits them."""

        def admit(members: Group, x: Variable) -> bool:
            try:
                require([*members, x], self.structure.blanket(x))  # The members suit the others.
            except Declined:
                return False
            members.append(x)
            return True

        sets: list[Group] = []
        for x in self.reals:
            if is_unbounded(x) and not self.structure.is_curved(x.name):
                new: Group = []
                if not any(admit(members, x) for members in sets) and admit(new, x):
                    sets.append(new)
        groups = []
        for k, members in enumerate(sets):
            # A later set also takes what it can of earlier ones, as a slope does its intercept.
            widened = list(members)
            for x in (x for earlier in sets[:k] for x in earlier if x.size <= FEW):
                admit(widened, x)
            groups += [group for group in self.linked(widened) if set(group) & set(members)]
        return groups

    def linked(self, variables: Group, factors: Sequence[Factor] | None = None) -> list[Group]:
        return linked(variables, self.structure.blanket(*variables) if factors is None else factors)

    def moves_together(self, *variables: Variable) -> bool:
        return any(set(variables) <= set(block) for block in self.blocks)

    def is_separable(self, x: Variable, *others: Variable) -> bool:
        """Whether it is one variable, whose elements are independent given the other variables."""
        structure = self.structure
        return not (others or structure.is_curved(x.name)) and structure.site(x).independent

    def is_field(self, x: Variable) -> bool:
        """Whether its prior links many elements, as a random walk's does."""
        return x.size > FEW and not Site(x, prior_of(x, self.structure.blanket(x))).independent

    def has_parents(self, x: Variable) -> bool:
        return any(f.value.variables != {x} for f in prior_of(x, self.structure.blanket(x)))

    def is_slow(self, variables: Sequence[Variable]) -> bool:
        """Whether each trial value of the variables would run a large or uncompiled function."""
        nodes = (node for f in self.structure.blanket(*variables) for node in f.value.walk())
        sources = (node.source for node in nodes if isinstance(node, Read))
        return any(
            (not x.function.is_compiled or x.size > FEW**2)
            and not x.variables.isdisjoint(variables)
            for x in sources
            if isinstance(x, Computed)
        )


def reads(x: Variable, factors: Sequence[Factor]) -> int:
    """The rows evaluated when each element's conditional is evaluated once."""
    return int(sum(reads_per_row(f, [x]).sum() for f in factors if x in f.value.variables))
