"""Discrete variables as a network of tables, arranged for exact elimination (Dechter, 1999).

Each element that can change is a node. Eliminating a node multiplies the tables that mention it,
and sums it out to leave a new table. On a chain, this is the forward algorithm.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from custom_steps.structure.elimination import eliminate
from custom_steps.structure.factors import Declined, Density, Factor, involving
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import (
    ONE,
    ZERO,
    Array,
    Axis,
    Const,
    Expr,
    Read,
    Total,
    Variable,
    unique,
)
from custom_steps.symbolic.rewriting import Substitution, unrolled

_MOST_ENTRIES = 20_000_000
_LARGEST_TABLE = 1 << 16
_LONGEST_UNROLLED = 16


@dataclass(frozen=True)
class Table:
    """The log density `value`, for each row and each combination of the values of some reads."""

    rows: Axis
    reads: tuple[Read, ...]
    axes: tuple[Axis, ...]
    value: Expr

    @property
    def size(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    @property
    def loops(self) -> tuple[Axis, ...]:
        """The axes to store it over. Rows that share their numbers are stored once."""
        return (self.rows, *self.axes) if self.rows in self.value.loops else self.axes


class Network:
    """The log tables lie end to end: first each element's own, then the `joint` ones."""

    def __init__(
        self,
        variables: Sequence[Variable],
        factors: Sequence[Factor],
        budget: float = _MOST_ENTRIES,
    ) -> None:
        self.variables = list(variables)
        self.lowest = {v: float(v.lower.min()) for v in variables}
        self.counts = {v: int(v.upper.max() - v.lower.min() + 1) for v in variables}
        if max(self.counts.values()) > _LARGEST_TABLE:
            raise Declined("a variable has too many values for a table")
        self.first_node = _offsets({v: v.size for v in variables})
        self.own_start = _offsets({v: v.size * self.counts[v] for v in variables})
        self.own_size = sum(v.size * self.counts[v] for v in variables)
        tables = self._tables(involving(factors, variables))
        self.own = [table for table in tables if len(table.reads) == 1]
        joint = [table for table in tables if len(table.reads) > 1]
        sizes = {table: math.prod(axis.size for axis in table.loops) for table in joint}
        self.joint = {table: self.own_size + start for table, start in _offsets(sizes).items()}
        self.size = self.own_size + sum(sizes.values())
        if self.size > budget:
            raise Declined("the tables would be too large")
        self._values = np.concatenate([np.full(v.size, self.counts[v]) for v in variables]).tolist()
        self._fixed = np.concatenate(
            [np.where(v.lower < v.upper, -1, v.lower - self.lowest[v]) for v in variables]
        ).astype(int)
        self._order(budget)

    def _tables(self, factors: Sequence[Factor]) -> list[Table]:
        merged: dict[tuple[Axis, frozenset[Read]], tuple[tuple[Read, ...], list[Expr]]] = {}
        for factor in factors:
            value = self._without_sums(factor)
            nodes = list(value.walk())
            reads = unique(n for n in nodes if isinstance(n, Read) and n.source in self.counts)
            hidden = any(
                isinstance(n, Read) and n.source.inputs and n.source.variables & self.counts.keys()
                for n in nodes
            )
            plain = all(read.position.static and set(read.loops) <= {factor.rows} for read in reads)
            if (
                hidden
                or not plain
                or math.prod(self.counts[r.source] for r in reads) > _LARGEST_TABLE
            ):
                raise Declined(f"too many elements meet in {factor}")
            density = Density(value, ZERO) if factor.is_constraint else Density(ONE, value)
            merged.setdefault((factor.rows, frozenset(reads)), (reads, []))[1].append(density.expr)
        return [
            self._table(rows, reads, alg.add(*parts))
            for (rows, _), (reads, parts) in merged.items()
            if reads
        ]

    def _without_sums(self, factor: Factor) -> Expr:
        """The factor's value, with short sums over the variables written out."""
        sums = [
            node
            for node in factor.value.walk(lambda node: not isinstance(node, Total))
            if isinstance(node, Total)
            and node.variables & self.counts.keys()
            and node.axis.size <= _LONGEST_UNROLLED
        ]
        return (
            Substitution(nodes={s: unrolled(s.fold, s.axis, s.body) for s in sums})(factor.value)
            if sums
            else factor.value
        )

    def _table(self, rows: Axis, reads: tuple[Read, ...], value: Expr) -> Table:
        axes = tuple(Axis(self.counts[read.source]) for read in reads)
        candidates = {
            read: Const(self.lowest[read.source] + np.arange(axis.size), [axis])
            for read, axis in zip(reads, axes, strict=True)
        }
        try:
            return Table(rows, reads, axes, Substitution(nodes=candidates)(value))
        except IndexError:
            raise Declined("some value would be out of range as an index") from None

    def nodes(self, table: Table) -> Array:
        """The node of each read, on each row."""
        return np.stack(
            [self.first_node[r.source] + r.position.positions(table.rows) for r in table.reads],
            axis=1,
        )

    def _order(self, budget: float) -> None:
        count, free = len(self._values), self._fixed < 0
        pairs = [
            pair[:, free[pair].all(axis=0)]
            for table in self.joint
            for pair in map(np.array, itertools.permutations(self.nodes(table).T, 2))
        ]
        row, column = np.hstack([np.empty((2, 0), dtype=int), *pairs])
        links = sparse.csr_array((np.ones(row.size, dtype=bool), (row, column)), (count, count))
        self.is_linked = bool((row != column).any())

        def entries(node: int, others: set[int]) -> float:
            return math.prod(self._values[i] for i in (node, *others))

        order, self.operations = eliminate(links, entries, budget)
        self.order = {node: sorted(others) for node, others in order.items() if free[node]}

    def barriers(self) -> Array:
        """Each element's own log table before any factor is added: its bounds."""
        values = {v: self.lowest[v] + np.arange(self.counts[v]) for v in self.variables}
        inside = [(v.lower[:, None] <= x) & (x <= v.upper[:, None]) for v, x in values.items()]
        return np.where(np.concatenate([mask.ravel() for mask in inside]), 0.0, -np.inf)

    def segments(self) -> Array:
        """Where each element's, and each row's, table starts."""
        own = [self.own_start[v] + self.counts[v] * np.arange(v.size) for v in self.variables]
        joint = [
            np.arange(start, start + math.prod(axis.size for axis in table.loops), table.size)
            for table, start in self.joint.items()
        ]
        return np.concatenate([*own, *joint, [self.size]])

    def schedule(self) -> Schedule:
        """Hand each table to the first of its nodes to be eliminated, and lay out the work."""
        place = {node: i for i, node in enumerate(self.order)}
        own_starts, fixed = self.segments().tolist(), self._fixed.tolist()
        inputs: list[list[tuple[int, dict[int, int]]]] = [
            [(own_starts[n], {n: 1})] for n in self.order
        ]
        for table, start in self.joint.items():
            strides = _strides([axis.size for axis in table.axes])
            for row, nodes in enumerate(self.nodes(table).tolist()):
                offset = start + row * table.size * (table.rows in table.loops)
                steps: dict[int, int] = {}
                for node, stride in zip(nodes, strides, strict=True):
                    if fixed[node] >= 0:
                        offset += fixed[node] * stride
                    else:
                        steps[node] = steps.get(node, 0) + stride
                if steps:
                    inputs[min(map(place.__getitem__, steps))].append((offset, steps))
        schedule = Schedule(self.size)
        for (node, others), tables in zip(self.order.items(), inputs, strict=True):
            message = schedule.add(node, others, self._values, tables)
            if others:
                inputs[min(map(place.__getitem__, others))].append(message)
        return schedule


class Schedule:
    """The eliminations, as rows of integers for `kernels.network`.

    A node's product is stored with its own value last, and the sum over that value after it.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.buckets: list[tuple[int, ...]] = []  # As `kernels.network` unpacks them.
        self.inputs: list[int] = []  # Pairs: a table's start, and that of its pattern.
        self.scopes: list[int] = []  # Pairs: a node, and its stride in the product.
        self.patterns: list[int] = []  # For each entry of a product, the entry of a table.
        self._pattern_starts: dict[tuple[tuple[int, ...], ...], int] = {}

    def add(
        self,
        node: int,
        others: list[int],
        values: list[int],
        tables: list[tuple[int, dict[int, int]]],
    ) -> tuple[int, dict[int, int]]:
        """Eliminate a node, and return the table that this leaves."""
        shape = tuple(values[i] for i in (*others, node))
        entries, strides = math.prod(shape), _strides(shape[:-1])
        for offset, steps in tables:
            self.inputs += (
                offset,
                self._pattern(shape, tuple(steps.get(i, 0) for i in (*others, node))),
            )
        for pair in zip(others, strides, strict=True):
            self.scopes += pair
        self.buckets.append((node, values[node], entries, self.size, len(tables), len(others)))
        message = self.size + entries
        self.size = message + entries // values[node]
        return message, dict(zip(others, strides, strict=True))

    def _pattern(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
        if (shape, strides) not in self._pattern_starts:
            self._pattern_starts[shape, strides] = len(self.patterns)
            self.patterns += np.tensordot(strides, np.indices(shape), 1).ravel().tolist()
        return self._pattern_starts[shape, strides]


def _strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[i + 1 :]) for i in range(len(shape))]


def _offsets[K](sizes: dict[K, int]) -> dict[K, int]:
    return dict(zip(sizes, itertools.accumulate(sizes.values(), initial=0), strict=False))
