"""The weights of a discrete variable's values, and the code that draws by them."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer
from custom_steps.compiler.source import LONGEST_LITERAL
from custom_steps.kernels import discrete, labels, random, sparse
from custom_steps.structure.condensing import alike_rows
from custom_steps.structure.derivatives import degree
from custom_steps.structure.factors import Declined, Density, Factor, involving
from custom_steps.structure.separation import Separator
from custom_steps.structure.sites import Site, single_reads
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, Axis, Const, Expr, Read, Variable
from custom_steps.symbolic.rewriting import Substitution, gather, total_by
from custom_steps.updates.densities import anchored_site

FEW_VALUES = 24  # Weighing every value beats slicing up to about this many.
_REPEATS_WORTH_SHARING = 3
_MANY = 16  # Elements, which are then drawn together however many values they have.


class Choices:
    """The elements of a discrete variable that can change, and the values that they can take."""

    def __init__(self, variable: Variable, *, with_fixed: bool = False) -> None:
        self.variable = variable
        self.elements = np.flatnonzero((variable.lower < variable.upper) | with_fixed)
        self.lowest = float(variable.lower[self.elements].min(initial=np.inf))
        self.count = int(
            max(variable.upper[self.elements].max(initial=-np.inf) - self.lowest + 1, 1)
        )
        self.visit, self.candidate = Axis(self.elements.size), Axis(self.count)

    @property
    def element(self) -> Const:
        return Const(self.elements, [self.visit])

    def in_bounds(self, value: Expr) -> Expr:
        lower, upper = (
            alg.lookup(ends, self.element) for ends in (self.variable.lower, self.variable.upper)
        )
        return alg.all_of(alg.at_most(lower, value), alg.at_most(value, upper))

    def weight(self, site: Site, value: Const) -> Expr | None:
        """The log weight of `value` at each visit, as an expression that need not store the value.

        None if there is no such expression.
        """
        density = site.density.expr
        if site.residuals and self.variable.size > 1:
            return None
        if any(
            isinstance(n, Read) and n.source.inputs and self.variable in n.source.variables
            for n in density.walk()
        ):
            return None
        try:
            at_value = Substitution(nodes={site.value: value})(density)
        except IndexError:  # A constraint may keep this value from ever being used as an index.
            return None
        return Density(self.in_bounds(value), gather(at_value, site.element, self.element)).expr

    def table(self, factors: Sequence[Factor]) -> Expr:
        """The log weight of each value at each visit, summed from the rows that read the element.

        Raises `Declined` unless each row reads one element, always the same.
        """
        x, element, terms = self.variable, Axis(self.variable.size), []
        for factor in involving(factors, [x]):
            reads = single_reads(factor, x)
            if len(reads) != 1 or not reads[0].position.static or factor.is_constraint:
                raise Declined(f"{x.name} cannot be summed out of {factor}")
            (read,) = reads
            if factor.rows.size > x.size and factor.value.finite and degree(factor.value, [x]) == 1:
                # A count that multiplies all of its rows can multiply their sum.
                parts = Separator(read.__eq__)(factor.value)
            else:
                parts = {}
            if not (parts and parts.keys() <= {ONE, read}):
                try:
                    parts = {ONE: Substitution(nodes={read: self.values})(factor.value)}
                except IndexError:
                    raise Declined(f"some value of {x.name} is out of range as an index") from None
            for statistic, weight in parts.items():
                own = total_by("add", factor.rows, weight, read.position, element)
                terms.append(alg.mul(self.values if statistic == read else ONE, own))
        at_visits = gather(alg.add(*terms), element, self.element)
        return Density(self.in_bounds(self.values), at_visits).expr

    @property
    def values(self) -> Const:
        return Const(self.lowest + np.arange(self.count), [self.candidate])


def write_enumeration(code: Code, variable: Variable, factors: Sequence[Factor]) -> None:
    """Draw each element in turn from its full conditional."""
    choices = Choices(variable)
    if not choices.elements.size:
        return
    site = anchored_site(code, variable, factors)
    weight = choices.weight(site, choices.values)
    if site.independent and choices.visit.size >= min(choices.count, _MANY):
        with suppress(Declined):
            _write_together(code, choices, choices.table(factors) if weight is None else weight)
            return
    with code.loop(choices.visit, writes=[variable]):
        element = code.let(code.position(choices.element))
        uniform = code.invocation(random.uniform, RNG)
        if weight is not None and choices.count == 2:
            pair = code.values(*(gather(weight, choices.candidate, Const(k)) for k in range(2)))
            chosen = code.invocation(discrete.pick_of_two, uniform, STATUS, *pair)
        else:
            weights = Buffer(choices.count)
            with code.loop(choices.candidate, writes=[variable] if weight is None else []) as k:
                if weight is None:
                    _weigh_stored(code, choices, site, element, weights, k)
                else:
                    code.store(weights, k, code.value(weight))
            chosen = code.invocation(discrete.pick, uniform, STATUS, weights)
        code.store(variable, element, f"{code.value(Const(choices.lowest))} + {chosen}")


def _weigh_stored(
    code: Code, choices: Choices, site: Site, element: str, weights: Buffer, k: str
) -> None:
    variable = choices.variable
    allowed, value = (
        gather(x, site.element, choices.element) for x in (site.density.allowed, site.density.value)
    )
    code.store(weights, k, "-math.inf")
    with code.block(f"if {code.test(choices.in_bounds(choices.values))}", writes=[variable]):
        code.store(variable, element, code.value(choices.values))
        with code.block(f"if {code.test(allowed) if allowed != ONE else True}", writes=[variable]):
            code.store(weights, k, code.value(value))


def _write_together(code: Code, choices: Choices, weight: Expr) -> None:
    variable, n = choices.variable, choices.visit.size
    kinds, firsts = alike_rows([weight], choices.visit)
    columns = Factor("", choices.visit, weight)
    if shared := _REPEATS_WORTH_SHARING * firsts.size <= n:
        columns = columns.take(firsts)
    table = Buffer(choices.count * columns.rows.size)
    with code.loops(axes := (choices.candidate, columns.rows)):
        code.store(table, code.flat_index(axes), code.value(columns.value))
    chosen = variable if n == variable.size and variable.dtype is float else Buffer(n)
    arrays = chosen, choices.lowest, table, Buffer(n, np.uint64)
    if shared:
        sharing = kinds.astype(np.uint32), Buffer(2 * firsts.size)
        code.run(kernel_routine(labels.pick_alike, RNG, STATUS, *arrays, *sharing))
    else:
        count = f"int64({choices.count})" if choices.count <= LONGEST_LITERAL else choices.count
        code.run(kernel_routine(labels.pick_roughly, RNG, *arrays, count))
        code.run(kernel_routine(labels.settle, STATUS, *arrays, Buffer(choices.count)))
    if chosen is not variable:
        code.run(kernel_routine(sparse.scatter, variable, choices.elements, chosen))
