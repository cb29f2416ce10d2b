"""The joint conditional of variables that a density is quadratic in, as a sparse linear system.

Every entry of the precision matrix and of the linear term is a fixed combination of a few
`weights` that depend on the other variables. A sweep computes the weights; the rest is arithmetic.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from custom_steps.kernels.packing import LARGEST
from custom_steps.structure.derivatives import degree, design, partials
from custom_steps.structure.elimination import eliminate
from custom_steps.structure.factors import Declined, Factor, involving
from custom_steps.structure.incidence import reads_per_row
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ZERO, Array, Axis, Const, Expr, Read, Variable, unique
from custom_steps.symbolic.rewriting import Substitution, evaluate, total

_MOST_ENTRIES = 10_000_000
_MOST_OPERATIONS = 30_000_000


def is_unbounded(variable: Variable) -> bool:
    everywhere = (variable.lower <= -LARGEST) & (variable.upper >= LARGEST)
    return not variable.discrete and bool(everywhere.all())


def is_quadratic(variables: Sequence[Variable], factors: Sequence[Factor]) -> bool:
    own = involving(factors, variables)
    return all(not f.is_constraint and degree(f.value, variables) <= 2 for f in own)


def require_quadratic(variables: Sequence[Variable], factors: Sequence[Factor]) -> None:
    for factor in factors:
        if not is_quadratic(variables, [factor]):
            raise Declined(f"not Gaussian in {factor}")


@dataclass(frozen=True)
class _Entries:
    """`data * weights[source]` adds to the precision at (row, column), or to the linear term."""

    row: Array
    column: Array  # -1 for the linear term.
    source: Array
    data: Array


class GaussianSystem:
    """The variables' elements are laid end to end, and `rank` gives each its place in the factor.

    The system's values are the factor's columns, diagonal first, and then the linear term.
    """

    def __init__(self, variables: Sequence[Variable], factors: Sequence[Factor]) -> None:
        require_quadratic(variables, factors)
        self.variables = list(variables)
        ends = np.cumsum([variable.size for variable in variables]).tolist()
        self.size = ends[-1]
        self._offsets = {v: end - v.size for v, end in zip(variables, ends, strict=True)}
        self.weights: dict[Expr, int] = {}  # Each one's place in a vector of them all.
        self.weight_count = 0
        parts = [
            entries for factor in involving(factors, variables) for entries in self._entries(factor)
        ]
        row, column, source, data = (
            np.concatenate([getattr(part, field) for part in parts])
            for field in ("row", "column", "source", "data")
        )
        self._arrange(row[column >= 0], column[column >= 0])
        self._assemble(row, column, source, data)

    def _entry_count(self, factor: Factor) -> float:
        is_square = degree(factor.value, self.variables) == 2
        return float(np.square(reads_per_row(factor, self.variables)).sum()) if is_square else 0.0

    def _entries(self, factor: Factor) -> Iterator[_Entries]:
        gram = self._gram(factor)
        if gram is None and self._entry_count(factor) > _MOST_ENTRIES:
            raise Declined("the precision matrix would take too long to assemble")
        yield from gram or ()
        at_zero = Substitution(variables={variable: lambda _: ZERO for variable in self.variables})
        for first in partials(factor.value, self.variables):
            axes = [factor.rows, *first.inner]
            yield from self._scattered(at_zero(first.slope), axes, [first.read])
            for second in partials(first.slope, self.variables) if gram is None else ():
                reads = [first.read, second.read]
                yield from self._scattered(alg.negate(second.slope), [*axes, *second.inner], reads)

    def _gram(self, factor: Factor) -> list[_Entries] | None:
        """The precision from a square whose rows share a weight, as products of designs."""
        data, state = alg.split_coefficient(factor.value)
        moving = [
            part for part in alg.factors(state) if not part.variables.isdisjoint(self.variables)
        ]
        weight = alg.mul(*(part for part in alg.factors(state) if part not in moving))
        inside, exponent = alg.split_power(moving[0])
        if len(moving) > 1 or exponent != 2 or weight.axes:
            return None
        designs = {
            v: design(inside, factor.rows, v) for v in self.variables if v in inside.variables
        }
        known = {self._offsets[v]: found for v, found in designs.items() if found is not None}
        if len(known) < len(designs):
            return None
        if (
            np.square(sum(np.diff(x.indptr) for x, _ in known.values()), dtype=float).sum()
            > 30 * _MOST_ENTRIES
        ):
            raise Declined("the precision matrix would be too dense")
        entries, weighted = [], sparse.diags_array(-2 * data.over(factor.rows))
        for (i, (left, s)), (j, (right, t)) in itertools.product(known.items(), repeat=2):
            block = (left.T @ weighted @ right).tocoo()
            source = np.full(block.nnz, self._place(alg.mul(weight, s, t), [])[0])
            entries.append(_Entries(i + block.row, j + block.col, source, block.data))
        return entries

    def _scattered(self, slope: Expr, axes: list[Axis], reads: list[Read]) -> Iterator[_Entries]:
        # A state-selected element is any of those it might be, weighted by whether it is.
        selected = unique(axis for read in reads for axis in read.axes if axis.selector is not None)
        plain = {axis: Axis(axis.size) for axis in selected}
        substitute = Substitution({axis: new.index for axis, new in plain.items()})
        chosen = alg.mul(*(alg.equal(axis.index, new.index) for axis, new in plain.items()))
        positions = [
            alg.combine(
                lambda at, read=read: at + self._offsets[read.variable],
                substitute.table(read.position),
            )
            for read in reads
        ]
        axes = [*axes, *plain.values()]
        for data, state in map(alg.split_coefficient, alg.terms(substitute(slope))):
            if data == ZERO:
                continue
            weight = alg.mul(state, chosen)
            weight = next((w for w in self.weights if w == weight), weight)  # For its axes' order.
            used = unique([*weight.loops, *(axis for at in positions for axis in at.axes)])
            for axis in axes:
                if axis not in used:
                    data = _summed(data, axis)
            values = data.over(*used).ravel()
            kept = np.flatnonzero(values)
            row, *column = (at.positions(*used).ravel()[kept] for at in positions)
            source = self._place(weight, used)[kept]
            yield _Entries(
                row, column[0] if column else np.full(kept.size, -1), source, values[kept]
            )

    def _place(self, weight: Expr, axes: Sequence[Axis]) -> Array:
        """This weight's index at each combination of `axes`, which start with its own."""
        count = math.prod(axis.size for axis in weight.loops)
        if weight not in self.weights:
            self.weights[weight] = self.weight_count
            self.weight_count += count
        return self.weights[weight] + np.arange(count).repeat(
            math.prod(a.size for a in axes) // count
        )

    def _arrange(self, row: Array, column: Array) -> None:
        """Order the elements to keep the Cholesky factor sparse, and find its pattern."""
        links = sparse.csr_array(
            (np.ones(row.size, dtype=bool), (row, column)), (self.size, self.size)
        )
        order, self.operations = eliminate(
            links + links.T, lambda _, others: len(others) ** 2 / 2, _MOST_OPERATIONS
        )
        self.rank = np.argsort(list(order))
        lengths = [1 + len(others) for others in order.values()]
        rows = self.rank[[i for node, others in order.items() for i in (node, *others)]]
        self._keys = np.sort(np.repeat(np.arange(self.size), lengths) * self.size + rows)
        self.starts = np.cumsum([0, *lengths])
        columns, self.rows = np.divmod(self._keys, self.size)
        # For each row, its entries left of the diagonal, and where their columns end.
        below = np.flatnonzero(self.rows != columns)
        self.row_entries = below[np.argsort(self.rows[below], kind="stable")]
        self.row_starts = np.searchsorted(self.rows[self.row_entries], np.arange(self.size + 1))
        self.row_columns = columns[self.row_entries]

    def _assemble(self, row: Array, column: Array, source: Array, data: Array) -> None:
        i, j = self.rank[row], self.rank[column]
        target = np.where(
            column < 0, self._keys.size + i, np.searchsorted(self._keys, j * self.size + i)
        )
        kept = (column < 0) | (i >= j)
        shape = (self._keys.size + self.size, self.weight_count)
        self.assembly = sparse.csr_array((data[kept], (target[kept], source[kept])), shape)

    def log_density(self, others: Substitution) -> Callable[[Mapping[str, Array]], float]:
        """The log density that the system stands for at a state of the others, in NumPy."""
        weights = [evaluate(others, weight, *weight.loops).ravel() for weight in self.weights]
        entries, linear = np.split(self.assembly @ np.concatenate(weights), [self.rows.size])
        columns = np.repeat(np.arange(self.size), np.diff(self.starts))
        entries = np.where(self.rows == columns, entries / 2, entries)

        def at(state: Mapping[str, Array]) -> float:
            x = np.empty(self.size)
            for variable in self.variables:
                x[self.places(variable)] = state[variable.name]
            return float(linear @ x - entries @ (x[self.rows] * x[columns]))

        return at

    def places(self, variable: Variable) -> Array:
        """Where a variable's elements are in the solution."""
        return self.rank[self._offsets[variable] :][: variable.size].reshape(variable.shape)


def _summed(data: Const, axis: Axis) -> Const:
    result = total("add", axis, data)
    assert isinstance(result, Const)
    return result
