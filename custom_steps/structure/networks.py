"""Discrete variables as a network of tables, arranged for exact elimination (Dechter, 1999).

Each element that can change is a node. Eliminating a node multiplies the tables that mention it,
and sums it out to leave a new table. On a chain, this is the forward algorithm.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from custom_steps.structure import repeats
from custom_steps.structure.condensing import alike_rows, condensed
from custom_steps.structure.elimination import Schedule, eliminate, strides
from custom_steps.structure.factors import Declined, Density, Factor, involving, resplit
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

    @cached_property
    def kinds(self) -> Array:
        """A number for each row, shared by rows with the same entries."""
        return alike_rows([self.value], self.rows)[0]

    def take(self, rows: Array) -> Table:
        if rows.size == self.rows.size:
            return self
        part = Factor("", self.rows, self.value).take(rows)
        return Table(part.rows, self.nodes[rows], self.axes, part.value)

    def distinct(self) -> Table:
        """One row of each kind."""
        return self.take(np.unique(self.kinds, return_index=True)[1])


@dataclass(frozen=True)
class Nodes:
    """A variable's free `elements`, which are the nodes from `first` on, and their values."""

    elements: Array
    first: int
    values: Array


class Network:
    """Each distinct log table is stored once: first the nodes' own, then the `joint` ones.

    Of several equal components, only the first is eliminated.
    """

    def __init__(self, variables: Sequence[Variable], factors: Sequence[Factor]) -> None:
        self.nodes: dict[Variable, Nodes] = {}
        self._ranges: list[tuple[int, int, int]] = []  # A node's values; the possible ones' range.
        for variable in variables:
            self._add_nodes(variable)
        self.counts = np.array([count for count, *_ in self._ranges], dtype=np.int64)
        self._settled: list[Factor] = []
        tables = self._tables(involving(factors, variables))
        self._lay_out_own([table for table in tables if len(table.axes) == 1])
        self.joint: dict[Table, int] = {}  # With where each starts.
        for table in (table for table in tables if len(table.axes) > 1):
            self.joint[table] = self.size
            self.size += int(table.kinds.max() + 1) * table.size
        if self.size > _MOST_ENTRIES:
            raise Declined("the tables would be too large")
        links = self._links()
        self._copies = repeats.copies(links, self._kinds, [(t.nodes, t.kinds) for t in self.joint])
        self.eliminated = np.array(list(self._copies), dtype=np.int64)
        self._counts = self.counts[self.eliminated].tolist()
        self._order, self.operations = eliminate(
            links[self.eliminated][:, self.eliminated], self._entries, _MOST_ENTRIES
        )

    def _add_nodes(self, variable: Variable) -> None:
        free = np.flatnonzero(variable.lower < variable.upper)
        low, high = (
            (variable.lower[free].min(), variable.upper[free].max()) if free.size else (0, 0)
        )
        if high - low >= _LARGEST_TABLE:
            raise Declined(f"{variable.name} has too many values for a table")
        self.nodes[variable] = Nodes(free, len(self._ranges), np.arange(low, high + 1))
        ends = ((end[free] - low).astype(int).tolist() for end in (variable.lower, variable.upper))
        self._ranges += [(int(high - low + 1), a, b) for a, b in zip(*ends, strict=True)]

    def _lay_out_own(self, tables: Sequence[Table]) -> None:
        rows = [(table.nodes, table.kinds) for table in tables]
        self._kinds, self._firsts = repeats.node_kinds(self._ranges, rows)
        starts = np.cumsum([0, *self.counts[self._firsts]])
        self.own_starts, self.size = starts[self._kinds], int(starts[-1])
        needed = (np.flatnonzero(np.isin(table.nodes, self._firsts)) for table in tables)
        self.own = [t.take(rows) for t, rows in zip(tables, needed, strict=True) if rows.size]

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
            self._settled.append(factor)
            return
        free = np.stack([self._node_of(read, factor.rows) >= 0 for read in reads], axis=1)
        patterns, pattern = np.unique(free, axis=0, return_inverse=True)
        for k in range(len(patterns)):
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
        if not axes:
            self._settled.append(replace(factor, value=value))
            return None
        return Table(factor.rows, np.stack(nodes, axis=1), tuple(axes), value)

    def _links(self) -> sparse.csr_array:
        pairs = [pair for table in self.joint for pair in itertools.permutations(table.nodes.T, 2)]
        row, column = np.hstack([np.empty((2, 0), dtype=int), *pairs])
        return sparse.csr_array(
            (np.ones(row.size, dtype=bool), (row, column)), [len(self.counts)] * 2
        )

    def _entries(self, node: int, others: set[int]) -> float:
        return math.prod(self._counts[i] for i in (node, *others))

    def settled(self) -> list[Factor]:
        """The rows that read fixed elements only, and so are in no table."""
        return condensed(part for factor in self._settled for part in resplit(factor))

    def barriers(self) -> Array:
        """The own log tables before any factor is added: the nodes' bounds."""
        ranges = (self._ranges[node] for node in self._firsts)
        inside = [low <= k <= high for count, low, high in ranges for k in range(count)]
        return np.where(inside, 0.0, -np.inf)

    def segments(self) -> tuple[Array, Array]:
        """Where each distinct table starts, and how often the network has it."""
        uses = [np.bincount(kinds) for kinds in (self._kinds, *(t.kinds for t in self.joint))]
        joint = (np.full(n.size, t.size) for n, t in zip(uses[1:], self.joint, strict=True))
        lengths = np.concatenate([[0], self.counts[self._firsts], *joint])
        return np.cumsum(lengths), np.concatenate(uses).astype(float)

    def own_entries(self) -> Array:
        """For each value of each node that is eliminated, its entry in the stored tables."""
        starts = self.own_starts[self.eliminated]
        return np.concatenate(
            [np.arange(n) + at for n, at in zip(self._counts, starts, strict=True)]
        )

    def slots(self) -> Array:
        """Each node's place among the draws."""
        return np.argsort(np.concatenate(list(self._copies.values())))

    def schedule(self) -> Schedule:
        copies = [like.size for like in self._copies.values()]
        schedule = Schedule(self._order, self._counts, copies, self.size)
        number = np.full(self.counts.size, -1)
        number[self.eliminated] = np.arange(self.eliminated.size)
        for table, start in self.joint.items():
            steps = strides([axis.size for axis in table.axes])
            for nodes, kind in zip(number[table.nodes].tolist(), table.kinds.tolist(), strict=True):
                if nodes[0] >= 0:
                    schedule.hand_in(
                        start + kind * table.size, list(zip(nodes, steps, strict=True))
                    )
        schedule.lay_out()
        return schedule
