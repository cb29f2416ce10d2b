"""Update parameters with their discrete variables summed out, then draw those anew."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import RNG, Buffer
from custom_steps.compiler.source import TUNING
from custom_steps.kernels import random
from custom_steps.kernels.packing import LARGEST_INTEGER
from custom_steps.steps.base import Step, relief
from custom_steps.steps.collapsed import Collapsing
from custom_steps.steps.enumeration import Choices, write_enumeration
from custom_steps.steps.network import elimination_of, network_of
from custom_steps.steps.slice import write_block_slices
from custom_steps.structure.condensing import condensed
from custom_steps.structure.factors import Declined, Factor
from custom_steps.structure.model import Structure
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Axis, Const, Flat, Read, Variable
from custom_steps.symbolic.rewriting import Substitution, total

_WINDOW = 48  # The values of a count that are summed.
_RELIEVED_SHARE = 0.9
_MOST_ENTRIES = 20_000_000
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
    def elements_summed(self, structure: Structure, partners: list[Variable]) -> int:
        """The discrete elements that are left once repeats are merged."""

    def break_even(self, structure: Structure) -> float:
        return 1.1 * (1 + _EVALUATIONS * self._share(structure))

    def rows_evaluated(self, structure: Structure) -> int:
        rows = Step.rows_evaluated(self, structure)
        return int(_EVALUATIONS * self._share(structure) * rows)


class CollapsedLabels(Summing):
    """Update a mixture's parameters with its labels summed out.

    Counts with too many values are summed over the lowest few. That is a move within the states in
    which every count is so low, and it waits while any is not.
    """

    def elements_summed(self, structure: Structure, partners: list[Variable]) -> int:
        return sum(factor.rows.size for factor in summed_out(structure, partners[0]))

    def write_move(
        self, code: Code, structure: Structure, own: list[Variable], partners: list[Variable]
    ) -> None:
        (x,) = partners
        labels, factors = _as_labels(structure, x)
        marginal = [*_apart_from(structure, partners), *summed_out(structure, x)]
        with _within_the_window(code, structure, x, labels):
            write_block_slices(code, structure, own, marginal)
            write_enumeration(code, labels, factors)


@contextmanager
def _within_the_window(
    code: Code, structure: Structure, x: Variable, labels: Variable
) -> Iterator[None]:
    """A block that draws `labels`, from which `x` is then set. It runs if they can stand for it."""
    flag, each = relief(structure, [x.name]), Axis(x.size)
    if labels is x:
        yield
        code.store(flag, "0", "1")
        return
    lowest = alg.lookup(x.lower, each.index)
    is_low = alg.less(alg.subtract(Read(x, each.index), lowest), Const(_WINDOW))
    inside, often = code.let(code.test(total("and", each, is_low))), f"{code.pointer(Buffer(1))}[0]"
    with code.block(f"if {inside}", writes=[*structure.variables.values(), labels]):
        yield
        code.fill(x, Flat(each, alg.add(lowest, Read(labels, each.index)), x.shape))
    # Only the counts' own step can take them higher, so it keeps some of its turns. Which ones
    # must not depend on the present state.
    with code.block(f"if {TUNING}"):
        code.line(f"{often} += 0.03 * ({inside} - {often})")
    coin = f"{code.invocation(random.uniform, RNG)} < {_RELIEVED_SHARE}"
    code.store(flag, "0", f"{often} > 0.98 and {coin}")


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
        code.store(relief(structure, self.names[-self.partners :]), "0", "1")


def _apart_from(structure: Structure, variables: list[Variable]) -> list[Factor]:
    return [factor for factor in structure.factors if factor.value.variables.isdisjoint(variables)]


def _as_labels(structure: Structure, x: Variable) -> tuple[Variable, list[Factor]]:
    """A variable with few values, and its factors: `x`, or else its excess over its lower bound."""

    def derive() -> tuple[Variable, list[Factor]]:
        if Choices(x).count <= _WINDOW:
            return x, structure.blanket(x)
        if x.lower.min() <= -LARGEST_INTEGER:
            raise Declined(f"{x.name} has no lower bound")
        excess = x.within(0, np.minimum(x.upper - x.lower, _WINDOW - 1))
        shifted = Substitution(
            variables={x: lambda at: alg.add(alg.lookup(x.lower, at), Read(excess, at))}
        )
        return excess, [replace(f, value=shifted(f.value)) for f in structure.blanket(x)]

    return structure.remember(("as labels", x), derive)


def summed_out(structure: Structure, x: Variable) -> list[Factor]:
    """What takes the place of the factors of a discrete variable with independent elements."""

    def derive() -> list[Factor]:
        labels, factors = _as_labels(structure, x)
        choices = Choices(labels, with_fixed=True)
        if choices.count * x.size > _MOST_ENTRIES:
            raise Declined(f"{x.name} has too many values to sum")
        marginal = total("logaddexp", choices.candidate, choices.table(factors))
        return condensed([Factor(x.name, choices.visit, marginal)])

    return structure.remember(("summed out", x), derive)
