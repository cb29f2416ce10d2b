"""Discrete elements that are drawn, or summed out, by weighing every value."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np

from custom_steps.audit.conditionals import audit_elements
from custom_steps.audit.densities import OurDensity
from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer
from custom_steps.kernels import discrete
from custom_steps.kernels.packing import LARGEST_INTEGER
from custom_steps.structure.condensing import condensed
from custom_steps.structure.factors import Declined, Factor
from custom_steps.structure.states import State
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Axis, Const, Expr, Flat, Read, Variable
from custom_steps.symbolic.rewriting import Substitution, total
from custom_steps.updates.conditional import Conditional, Integral
from custom_steps.updates.exact.enumeration import Choices, write_enumeration
from custom_steps.updates.exact.family import Exact
from custom_steps.updates.move import Trait

_WINDOW = 48  # The values of a count that are summed.
_MOST_VALUES, _MOST_ENTRIES = 1_000_000, 20_000_000


class Labels(Exact):
    """Counts with too many values are summed over the lowest few.

    That is a move within the states in which every count is so low, and it waits while any is not.
    Such counts need a step of their own as well.
    """

    draw_name, traits = "Enumerate", Trait.ENUMERATES

    def __init__(self, conditional: Conditional) -> None:
        super().__init__(conditional)
        self._x = conditional.variable
        if not self._x.discrete:
            raise Declined(f"{self._x.name} is not discrete")
        self._count = Choices(self._x).count
        self.is_whole = self._count <= _WINDOW

    @property
    def operations(self) -> float:  # type: ignore[override]
        values, free = min(self._count, _WINDOW), Choices(self._x).elements.size
        return (
            (self.conditional.site_operations(values) + 5 * values * self._x.size)
            * free
            / self._x.size
        )

    def draw(self, code: Code) -> None:
        x = self._x
        if self._count > _MOST_VALUES:
            raise Declined(f"{x.name} has too many values to weigh")
        if self.conditional.integral is None:
            write_enumeration(code, x, self.conditional.factors)
            return
        _, density = self.conditional.site_routines(code, x)
        arguments = x, x.lower, x.upper, density, Buffer(2 * self._count)
        code.run(kernel_routine(discrete.heat_bath, RNG, STATUS, *arguments))

    def audit(self, ours: OurDensity, states: Sequence[State]) -> None:
        site = self.conditional.site

        def density(value: Expr) -> Expr:
            return Substitution(nodes={site.value: value})(site.density.value)

        if not site.residuals and site.independent:  # Otherwise it weighs the factors themselves.
            audit_elements(ours, self.structure, site, density, states)

    def marginal(self, others: Sequence[Variable]) -> tuple[list[Factor], Integral | None]:
        labels, factors = self._windowed
        choices = Choices(labels, with_fixed=True)
        if choices.count * labels.size > _MOST_ENTRIES:
            raise Declined(f"{labels.name} has too many values to sum")
        marginal = total("logaddexp", choices.candidate, choices.table(factors))
        return condensed([Factor(labels.name, choices.visit, marginal)]), None

    @contextmanager
    def integrated_out(self, code: Code) -> Iterator[None]:
        (labels, _), x, each = self._windowed, self._x, Axis(self._x.size)
        lowest = alg.lookup(x.lower, each.index)
        is_low = alg.less(alg.subtract(Read(x, each.index), lowest), Const(_WINDOW))
        inside = True if labels is x else code.test(total("and", each, is_low))
        with (
            code.block(f"if {inside}", writes=self.structure.variables.values()),
            super().integrated_out(code),
        ):
            yield

    def redraw(self, code: Code) -> None:
        (labels, factors), x, each = self._windowed, self._x, Axis(self._x.size)
        write_enumeration(code, labels, factors)
        if labels is not x:
            values = alg.add(alg.lookup(x.lower, each.index), Read(labels, each.index))
            code.fill(x, Flat(each, values, x.shape))

    @cached_property
    def _windowed(self) -> tuple[Variable, Sequence[Factor]]:
        """A variable with few values, and its factors: ours, or its excess over its lower bound."""
        x, factors = self._x, self.conditional.factors
        if self.is_whole:
            return x, factors
        if x.lower.min() <= -LARGEST_INTEGER:
            raise Declined(f"{x.name} has no lower bound")
        excess = x.within(0, np.minimum(x.upper - x.lower, _WINDOW - 1))
        shifted = Substitution(
            variables={x: lambda at: alg.add(alg.lookup(x.lower, at), Read(excess, at))}
        )
        return excess, [replace(f, value=shifted(f.value)) for f in factors]
