"""Discrete variables as a network of tables, arranged for exact elimination (Dechter, 1999).

Each element that can change is a node. Eliminating a node multiplies the tables that mention it,
and sums it out to leave a new table. On a chain, this is the forward algorithm.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from custom_steps.structure.elimination import Schedule, eliminate, strides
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
)
from custom_steps.symbolic.rewriting import Substitution, unrolled

_MOST_ENTRIES = 20_000_000
_LARGEST_TABLE = 1 << 16
_LONGEST_UNROLLED = 16


@dataclass(frozen=True, eq=False)
class Table:
    """A log density on each row, for each combination of the values of that row's nodes."""

    rows: Axis
    nodes: Array  # Rows x axes.
    axes: tuple[Axis, ...]
    value: Expr

    @property
    def size(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    @property
    def loops(self) -> tuple[Axis, ...]:
        """The axes to store it over. Rows that share their numbers are stored once."""
        return (self.rows, *self.axes) if self.rows in self.value.loops else self.axes


@dataclass(frozen=True)
class Nodes:
    """A variable's free `elements`, which are the nodes from `first` on, and their values."""

    elements: Array
    first: int
    values: Array


class Network:
    """The log tables lie end to end: first each node's own, then the `joint` ones."""

    def __init__(self, variables: Sequence[Variable], factors: Sequence[Factor]) -> None:
        self.nodes: dict[Variable, Nodes] = {}
        self.counts: list[int] = []  # Of each node's values.
        for variable in variables:
            self._add_nodes(variable)
        self.own_starts = np.cumsum([0, *self.counts])
        tables = self._tables(involving(factors, variables))
        self.own = [table for table in tables if len(table.axes) == 1]
        self.joint: dict[Table, int] = {}  # With where each starts.
        self.size = int(self.own_starts[-1])
        for table in (table for table in tables if len(table.axes) > 1):
            self.joint[table] = self.size
            self.size += math.prod(axis.size for axis in table.loops)
        if self.size > _MOST_ENTRIES:
            raise Declined("the tables would be too large")
        self._order, self.operations = eliminate(self._links(), self._entries, _MOST_ENTRIES)

    def _add_nodes(self, variable: Variable) -> None:
        free = np.flatnonzero(variable.lower < variable.upper)
        low, high = (
            (variable.lower[free].min(), variable.upper[free].max()) if free.size else (0, 0)
        )
        if high - low >= _LARGEST_TABLE:
            raise Declined(f"{variable.name} has too many values for a table")
        self.nodes[variable] = Nodes(free, len(self.counts), np.arange(low, high + 1))
        self.counts += [int(high - low + 1)] * free.size

    def _tables(self, factors: Sequence[Factor]) -> list[Table]:
        merged: dict[tuple[Axis, frozenset[Read]], list[Expr]] = {}
        for factor in map(self._without_sums, factors):
            density = (
                Density(factor.value, ZERO) if factor.is_constraint else Density(ONE, factor.value)
            )
            merged.setdefault((factor.rows, frozenset(self._plain_reads(factor))), []).append(
                density.expr
            )
        whole = (Factor("", rows, alg.add(*parts)) for (rows, _), parts in merged.items())
        return [table for factor in whole for table in self._by_free_nodes(factor)]

    def _without_sums(self, factor: Factor) -> Factor:
        """The factor, with short sums over the variables written out."""
        sums = {
            node: unrolled(node.fold, node.axis, node.body)
            for node in factor.value.walk(lambda node: not isinstance(node, Total))
            if isinstance(node, Total)
            and node.groups is None
            and node.axis.size <= _LONGEST_UNROLLED
            and node.variables & self.nodes.keys()
        }
        return replace(factor, value=Substitution(nodes=sums)(factor.value)) if sums else factor

    def _plain_reads(self, factor: Factor) -> list[Read]:
        every = [
            n
            for n in factor.value.walk()
            if isinstance(n, Read) and n.source.variables & self.nodes.keys()
        ]
        if not all(
            r.source in self.nodes and r.position.static and set(r.loops) <= {factor.rows}
            for r in every
        ):
            raise Declined(f"too many elements meet in {factor}")
        return every

    def _node_of(self, read: Read, rows: Axis) -> Array:
        """Each row's node, or -1 where the element is fixed."""
        nodes, ids = self.nodes[read.variable], np.full(read.source.size, -1)
        ids[nodes.elements] = nodes.first + np.arange(nodes.elements.size)
        return ids[read.position.positions(rows)]

    def _by_free_nodes(self, factor: Factor) -> Iterator[Table]:
        """A table for each pattern of free and fixed elements among the factor's rows."""
        if not (reads := self._plain_reads(factor)):
            return
        free = np.stack([self._node_of(read, factor.rows) >= 0 for read in reads], axis=1)
        patterns, pattern = np.unique(free, axis=0, return_inverse=True)
        for k in np.flatnonzero(patterns.any(axis=1)):
            part = factor if len(patterns) == 1 else factor.take(np.flatnonzero(pattern == k))
            if (table := self._table(part)) is not None:
                yield table

    def _table(self, factor: Factor) -> Table | None:
        values: dict[Expr, Expr] = {}
        nodes, axes = [], []
        for read in self._plain_reads(factor):
            if (ids := self._node_of(read, factor.rows))[0] < 0:
                values[read] = alg.lookup(read.variable.lower, read.position)
            else:
                candidates = self.nodes[read.variable].values
                nodes.append(ids)
                axes.append(Axis(candidates.size))
                values[read] = Const(candidates, axes[-1:])
        if math.prod(axis.size for axis in axes) > _LARGEST_TABLE:
            raise Declined("too many elements meet in one term")
        try:
            value = Substitution(nodes=values)(factor.value)
        except IndexError:
            raise Declined("some value would be out of range as an index") from None
        return Table(factor.rows, np.stack(nodes, axis=1), tuple(axes), value) if axes else None

    def _links(self) -> sparse.csr_array:
        pairs = [pair for table in self.joint for pair in itertools.permutations(table.nodes.T, 2)]
        row, column = np.hstack([np.empty((2, 0), dtype=int), *pairs])
        return sparse.csr_array(
            (np.ones(row.size, dtype=bool), (row, column)), [len(self.counts)] * 2
        )

    def _entries(self, node: int, others: set[int]) -> float:
        return math.prod(self.counts[i] for i in (node, *others))

    def barriers(self) -> Array:
        """Each node's own log table before any factor is added: its bounds."""
        inside = [
            (v.lower[nodes.elements, None] <= nodes.values)
            & (nodes.values <= v.upper[nodes.elements, None])
            for v, nodes in self.nodes.items()
        ]
        return np.where(np.concatenate([mask.ravel() for mask in inside]), 0.0, -np.inf)

    def segments(self) -> Array:
        """Where each node's, and each row's, table starts."""
        joint = [
            np.arange(start, start + math.prod(axis.size for axis in table.loops), table.size)
            for table, start in self.joint.items()
        ]
        return np.concatenate([self.own_starts[:-1], *joint, [self.size]])

    def schedule(self) -> Schedule:
        schedule = Schedule(self._order, self.counts, self.size)
        for table, start in self.joint.items():
            steps = strides([axis.size for axis in table.axes])
            row_length = table.size if table.rows in table.loops else 0
            for row, nodes in enumerate(table.nodes.tolist()):
                schedule.hand_in(start + row * row_length, list(zip(nodes, steps, strict=True)))
        schedule.lay_out()
        return schedule
