"""The full conditional of one element of a variable, for all of its elements at once."""

import itertools
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from custom_steps.structure.factors import Density, Factor, involving
from custom_steps.structure.incidence import incidence, reads_per_row
from custom_steps.structure.separation import Separated, Separator, linear_limit, merged
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import (
    ONE,
    ZERO,
    Axis,
    Const,
    Expr,
    Groups,
    Read,
    Variable,
    unique,
)
from custom_steps.symbolic.rewriting import Substitution, gather, group_total, total, total_by


class Site:
    """The conditional of `value`, the variable at `element`, given everything else.

    Its log density is the sum of `statistics` times their coefficients, which the value does not
    enter, plus the rows of the `residuals` that read the element. With `anchored`, squares are
    expanded around `anchor`, which the caller must first set to the variable's current values.
    """

    def __init__(
        self, variable: Variable, factors: Iterable[Factor], *, anchored: bool = False
    ) -> None:
        self.variable = variable
        self.element = Axis(variable.size)
        self.value = Read(variable, self.element.index)
        self.anchor = variable.within(variable.lower, variable.upper)
        self._anchored = anchored
        self.lower: Expr = alg.lookup(variable.lower, self.element.index)
        self.upper: Expr = alg.lookup(variable.upper, self.element.index)
        self.residuals: list[Factor] = []
        self.origins: dict[Expr, str] = {}  # For each statistic, a term that has it.
        self._parts: list[tuple[Expr, Expr]] = []
        self._coupled = False
        for factor in involving(factors, [variable]):
            reads = single_reads(factor, variable)
            absorb = self._absorb_limit if factor.is_constraint else self._absorb_density
            if reads and absorb(factor, reads):
                self._coupled |= len(reads) > 1
            else:
                self.residuals.append(factor)
        self.statistics: Separated = merged(self._parts)

    @cached_property
    def independent(self) -> bool:
        """Whether the elements are independent given the other variables."""
        shared = (reads_per_row(factor, [self.variable]).max() > 1 for factor in self.residuals)
        return self.variable.size == 1 or not (self._coupled or any(shared))

    @cached_property
    def limited(self) -> bool:
        """Whether the bounds depend on the state."""
        return not (alg.is_data(self.lower) and alg.is_data(self.upper))

    @cached_property
    def density(self) -> Density:
        """The conditional log density, for a value within the variable's own bounds."""
        return self.density_with(self.statistics)

    def density_with(self, statistics: Separated) -> Density:
        limits = [alg.at_most(self.lower, self.value), alg.at_most(self.value, self.upper)]
        allowed = [
            limit
            for limit, end in zip(limits, (self.lower, self.upper), strict=True)
            if end.variables
        ]
        terms = [
            alg.where(c, alg.mul(c, s), ZERO) if _may_be_infinite(s) else alg.mul(c, s)
            for s, c in statistics.items()
        ]
        for factor in self.residuals:
            (allowed if factor.is_constraint else terms).append(self._own_rows(factor))
        return Density(alg.all_of(*allowed), alg.add(*terms))

    def _own_rows(self, factor: Factor) -> Expr:
        fold = "and" if factor.is_constraint else "add"
        pattern = incidence(factor.value, factor.rows, self.variable)
        if pattern is None:
            return total(fold, factor.rows, factor.value)
        columns = pattern.tocsc()
        groups = Groups(columns.indptr, columns.indices)
        return group_total(fold, factor.rows, factor.value, groups, self.element.index)

    def _absorb_limit(self, factor: Factor, reads: list[Read]) -> bool:
        limits = [linear_limit(factor.value, read) for read in reads]
        if None in limits:
            # A constraint such as z * p + (1 - z) * q <= 1 holds in each case of z.
            return set(Separator(reads.__contains__)(factor.value)) == {ONE}
        for read, (side, bound) in zip(reads, filter(None, limits), strict=True):
            fold = "max" if side == "lower" else "min"
            tightest = total_by(fold, factor.rows, bound, read.position, self.element)
            setattr(self, side, alg.apply(fold, getattr(self, side), tightest))
        return True

    def _absorb_density(self, factor: Factor, reads: list[Read]) -> bool:
        parts = []
        for read in reads:
            for statistic, coefficient in self._separate(factor, read).items():
                if statistic != ONE:
                    own = self._per_element(statistic, factor.rows, read)
                    if own is None:
                        return False
                    parts.append(
                        (
                            own,
                            total_by("add", factor.rows, coefficient, read.position, self.element),
                        )
                    )
        self._parts += parts
        self.origins |= {statistic: factor.origin for statistic, _ in parts}
        return True

    def _separate(self, factor: Factor, read: Read) -> Separated:
        if self.variable.discrete and _one_row_each(read, factor.rows):
            return {factor.value: ONE}
        anchor = None
        if self._anchored:
            anchor = Substitution(nodes={read: Read(self.anchor, read.position)})
        return Separator(read.__eq__, anchor)(factor.value)

    def _per_element(self, statistic: Expr, rows: Axis, read: Read) -> Expr | None:
        """The statistic as a function of the element, if all of an element's rows agree on it."""
        anchor, own_anchor = (Read(self.anchor, at) for at in (read.position, self.element.index))
        own = Substitution(nodes={read: self.value, anchor: own_anchor})(statistic)
        if not read.position.static:
            return own if set(own.axes) <= {self.element} else None
        if rows not in own.loops:
            return own
        first_row = np.zeros(self.variable.size)
        first_row[read.position.positions(rows)[::-1]] = np.arange(rows.size)[::-1]
        own = gather(own, rows, Const(first_row, [self.element]))
        if _one_row_each(read, rows) or gather(own, self.element, read.position) == statistic:
            return own
        return None


def _may_be_infinite(statistic: Expr) -> bool:
    """An element without data has zero coefficients, and may go where statistics overflow."""
    powers = (alg.split_power(factor) for factor in alg.factors(statistic))
    return not statistic.finite or any(base.op == "exp" or p < 0 for base, p in powers)


def _one_row_each(read: Read, rows: Axis) -> bool:
    return read.position.static and np.bincount(read.position.positions(rows)).max() == 1


def single_reads(factor: Factor, variable: Variable) -> list[Read]:
    """The factor's reads of a variable, if each gives one element per row, and a different one."""
    nodes = list(factor.value.walk(lambda node: variable in node.variables))
    reads = list(unique(n for n in nodes if isinstance(n, Read) and n.source == variable))
    if variable.size == 1:
        return reads
    inside_a_source = any(
        isinstance(n, Read) and n.source != variable and variable in n.source.variables
        for n in nodes
    )
    if inside_a_source or any(set(read.loops) - {factor.rows} for read in reads):
        return []
    if len(reads) > 1:
        if not all(read.position.static for read in reads):
            return []
        positions = [read.position.positions(factor.rows) for read in reads]
        if any((a == b).any() for a, b in itertools.combinations(positions, 2)):
            return []
    return reads
