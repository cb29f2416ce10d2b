"""Update parameters with their discrete variables summed out, then draw those anew."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from custom_steps.compiler.code import Code
from custom_steps.steps.base import Step
from custom_steps.steps.collapsed import Collapsing
from custom_steps.steps.enumeration import Choices, just_drawn, write_enumeration
from custom_steps.steps.network import elimination_of, network_of
from custom_steps.steps.slice import write_block_slices
from custom_steps.structure.condensing import condensed
from custom_steps.structure.factors import Declined, Density, Factor
from custom_steps.structure.model import Structure
from custom_steps.structure.sites import single_reads
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ZERO, Axis, Const, Variable
from custom_steps.symbolic.rewriting import Substitution, total, total_by

_EVALUATIONS = 4  # Of the marginal density, in a typical move.
_OVERHEAD = 20  # Of an evaluation, in discrete elements.


class Summing(Collapsing):
    """A move whose cost is that of a few sums over the discrete variables."""

    def _share(self, structure: Structure) -> float:
        """The cost of a sum over that of a draw. It is small where the data repeat."""
        partners = self.variables(structure)[-self.partners :]
        free = sum(Choices(variable).elements.size for variable in partners)
        return min(1.0, (self.elements_summed(structure, partners) + _OVERHEAD) / max(free, 1))

    @abstractmethod
    def elements_summed(self, structure: Structure, partners: list[Variable]) -> int: ...

    def break_even(self, structure: Structure) -> float:
        return 1.3 * (1 + _EVALUATIONS * self._share(structure))

    def rows_evaluated(self, structure: Structure) -> int:
        rows = Step.rows_evaluated(self, structure)
        return int(_EVALUATIONS * self._share(structure) * rows)


class CollapsedLabels(Summing):
    """Update a mixture's parameters with its labels summed out."""

    def elements_summed(self, structure: Structure, partners: list[Variable]) -> int:
        return sum(factor.rows.size for factor in summed_out(structure, partners[0]))

    def write_move(
        self, code: Code, structure: Structure, own: list[Variable], partners: list[Variable]
    ) -> None:
        (labels,) = partners
        factors = [*_apart_from(structure, partners), *summed_out(structure, labels)]
        write_block_slices(code, structure, own, factors)
        write_enumeration(code, labels, structure.factors)
        code.store(just_drawn(structure, partners), "0", "1")


class CollapsedNetwork(Summing):
    """Update the parameters of hidden chains or trees with all of their states summed out."""

    def elements_summed(self, structure: Structure, partners: list[Variable]) -> int:
        return network_of(structure, partners).eliminated.size

    def write_move(
        self, code: Code, structure: Structure, own: list[Variable], partners: list[Variable]
    ) -> None:
        elimination = elimination_of(structure, partners)
        factors = [*_apart_from(structure, partners), *network_of(structure, partners).settled()]
        write_block_slices(code, structure, own, factors, elimination.integral)
        elimination.draw(code)
        code.store(just_drawn(structure, partners), "0", "1")


def _apart_from(structure: Structure, variables: list[Variable]) -> list[Factor]:
    return [factor for factor in structure.factors if factor.value.variables.isdisjoint(variables)]


def summed_out(structure: Structure, labels: Variable) -> list[Factor]:
    """What takes the place of the factors of a discrete variable with independent elements."""

    def derive() -> list[Factor]:
        element, value = Axis(labels.size), Axis(int(labels.upper.max() - labels.lower.min() + 1))
        candidate = Const(labels.lower.min() + np.arange(value.size), [value])
        lower, upper = (alg.lookup(ends, element.index) for ends in (labels.lower, labels.upper))
        inside = alg.all_of(alg.at_most(lower, candidate), alg.at_most(candidate, upper))
        terms = [Density(inside, ZERO).expr]
        for factor in structure.blanket(labels):
            reads = single_reads(factor, labels)
            if len(reads) != 1 or not reads[0].position.static or factor.is_constraint:
                raise Declined(f"{labels.name} cannot be summed out of {factor}")
            at_candidate = Substitution(nodes={reads[0]: candidate})(factor.value)
            terms.append(total_by("add", factor.rows, at_candidate, reads[0].position, element))
        return condensed([Factor(labels.name, element, total("logaddexp", value, alg.add(*terms)))])

    return structure.remember(("summed out", labels), derive)
