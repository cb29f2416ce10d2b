"""Which pieces read which, in what order they can be built, and whether they form a cycle."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from custom_steps.bugs.evaluation import Evaluator, Selection
from custom_steps.bugs.nodes import NodeArray, Nodes, Piece
from custom_steps.bugs.text import Problem, located
from custom_steps.symbolic.expressions import Array


class Owners:
    """For each element of some pieces: the piece's number, or else -1, and its place in that."""

    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self._tables: dict[NodeArray, Array] = {}

    @staticmethod
    def of(pieces: Sequence[Piece]) -> Owners:
        owners = Owners()
        for piece in pieces:
            owners.add(piece)
        return owners

    def add(self, piece: Piece) -> None:
        if piece.array not in self._tables:
            self._tables[piece.array] = np.full((2, piece.array.size), -1, np.int32)
        numbers, places = self._tables[piece.array]
        numbers[piece.elements.ravel()] = len(self.pieces)
        places[piece.elements.ravel()] = np.arange(piece.elements.size)
        self.pieces.append(piece)

    def at(self, array: NodeArray, elements: Array) -> tuple[Array, Array]:
        if array not in self._tables:
            return np.full(elements.shape, -1), np.full(elements.shape, -1)
        numbers, places = self._tables[array]
        return np.asarray(numbers[elements]), np.asarray(places[elements])


def is_observed(piece: Piece) -> bool:
    return bool(piece.array.known[piece.elements.flat[0]])


def selections(nodes: Nodes, piece: Piece) -> Iterator[Selection]:
    for expression in piece.relation.expressions:
        yield from Evaluator(nodes, piece.turns).selections(expression)


def graph_of(
    path: Path, nodes: Nodes, pieces: Sequence[Piece], with_data: bool = False
) -> nx.DiGraph:
    """An edge from each piece to those that read it. Observed pieces have them only `with_data`."""
    graph, owners = nx.DiGraph(), Owners.of([x for x in pieces if with_data or not is_observed(x)])
    graph.add_nodes_from(sorted(pieces, key=lambda piece: piece.relation.line))
    for piece in graph:
        with located(path, piece.relation.line):
            for selection in selections(nodes, piece):
                array, elements = selection.array, selection.elements
                numbers, _ = owners.at(array, elements)
                if (undefined := elements[(numbers < 0) & ~array.known[elements]]).size:
                    raise Problem(f"{array.label(undefined[0])} is not defined, and has no data")
                graph.add_edges_from(
                    (owners.pieces[k], piece) for k in np.unique(numbers) if k >= 0
                )
    return graph


def in_order(graph: nx.DiGraph, pieces: Collection[Piece]) -> Iterator[tuple[list[Piece], bool]]:
    """Groups of some pieces, parents first, and whether each group reads itself."""
    place = {piece: k for k, piece in enumerate(graph)}
    groups = nx.condensation(graph.subgraph(pieces))
    members = {k: sorted(x, key=place.__getitem__) for k, x in groups.nodes(data="members")}
    for k in nx.lexicographical_topological_sort(groups, lambda k: place[members[k][0]]):
        yield members[k], len(members[k]) > 1 or graph.has_edge(members[k][0], members[k][0])


def require_no_cycle(path: Path, nodes: Nodes, pieces: Sequence[Piece]) -> None:
    for group, is_cyclic in in_order(graph_of(path, nodes, pieces, with_data=True), pieces):
        if is_cyclic:
            Links(path, nodes, group)


class Links:
    """`matrix` has a row for each turn of some pieces, which marks the turns that read it."""

    def __init__(self, path: Path, nodes: Nodes, pieces: Sequence[Piece]) -> None:
        owners, counts = Owners.of(pieces), [piece.turns.count for piece in pieces]
        self.starts, self.piece = np.cumsum([0, *counts]), np.repeat(range(len(pieces)), counts)
        widths, edges = np.array([piece.elements[0].size for piece in pieces]), []
        for piece, start in zip(pieces, self.starts, strict=False):
            for selection in selections(nodes, piece):
                rows = selection.elements.reshape(len(selection.elements), -1)
                numbers, places = owners.at(selection.array, rows)
                shape = piece.turns.count, rows.shape[1]
                numbers, places = np.broadcast_to(numbers, shape), np.broadcast_to(places, shape)
                readers, _ = inside = np.nonzero(numbers >= 0)
                own = numbers[inside]
                edges.append([self.starts[own] + places[inside] // widths[own], start + readers])
        sources, readers = np.hstack(edges)
        shape = self.piece.size, self.piece.size
        self.matrix = sparse.csr_array((np.ones(sources.size, bool), (sources, readers)), shape)
        _, labels = csgraph.connected_components(self.matrix, connection="strong")
        for turn in np.flatnonzero((np.bincount(labels)[labels] > 1) | self.matrix.diagonal())[:1]:
            piece = pieces[number := self.piece[turn]]
            with located(path, piece.relation.line):
                label = piece.take(np.array([turn - self.starts[number]])).label
                raise Problem(f"{label} depends on itself: the model has a cycle")

    def levels(self) -> Iterator[Array]:
        """The turns in waves, each of which reads only earlier waves."""
        waiting = np.bincount(self.matrix.indices, minlength=self.piece.size)
        ready = np.flatnonzero(waiting == 0)
        while ready.size:
            yield ready
            readers, counts = np.unique(self.matrix[ready].indices, return_counts=True)
            waiting[readers] -= counts
            ready = readers[waiting[readers] == 0]
