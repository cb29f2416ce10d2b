"""An order in which to eliminate the nodes of a graph, for Gaussian and discrete blocks alike."""

import heapq
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from custom_steps.structure.factors import Declined


def eliminate(
    links: sparse.csr_array, cost: Callable[[int, set[int]], float], budget: float
) -> tuple[dict[int, set[int]], float]:
    """Each node in order of least degree, with the neighbours it has by then; and the total cost.

    `links` is symmetric. Raises `Declined` once the cost passes the budget.
    """
    starts, columns = links.indptr.tolist(), links.indices.tolist()
    neighbours = [set(columns[a:b]) - {i} for i, (a, b) in enumerate(itertools.pairwise(starts))]
    queue = [(len(others), node) for node, others in enumerate(neighbours)]
    heapq.heapify(queue)
    order: dict[int, set[int]] = {}
    spent = 0.0
    while queue:
        count, node = heapq.heappop(queue)
        others = neighbours[node]
        if node in order or count != len(others):
            continue
        order[node] = others
        spent += cost(node, others)
        if spent > budget:
            raise Declined("the elements are too densely linked for one joint draw")
        for other in others:
            linked = neighbours[other]
            linked |= others
            linked.difference_update((other, node))
            heapq.heappush(queue, (len(linked), other))
    return order, spent


def strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[i + 1 :]) for i in range(len(shape))]


type _Axes = list[tuple[int, int]]  # A table's nodes, each with its stride.


class Schedule:
    """The elimination of discrete nodes, as the lists of integers that `kernels.network` follows.

    The work array starts with the given tables. Then come a copy of each node's own table, and
    each node's product, with that node's value last. The product's sum is multiplied into the own
    table of a sole neighbour, or else stored next. A node stands for one or more `copies`, whose
    draws lie side by side.
    """

    def __init__(
        self, order: dict[int, set[int]], counts: list[int], copies: list[int], size: int
    ) -> None:
        self._order, self._counts, self._copies, self.size = order, counts, copies, size
        self._place = {node: i for i, node in enumerate(order)}
        self._tables: dict[int, list[tuple[int, _Axes]]] = {node: [] for node in order}
        self._pattern_starts: dict[tuple[tuple[int, ...], ...], int] = {}
        self.buckets: list[tuple[int, ...]] = []
        self.inputs: list[int] = []  # Pairs: a table's start, and that of its pattern.
        self.scopes: list[int] = []  # Pairs: a neighbour's draws, and its stride in the product.
        self.patterns: list[int] = []  # For each entry of a product, the entry of a table.

    def hand_in(self, start: int, axes: _Axes) -> None:
        """Give a table to the first of its nodes to be eliminated."""
        self._tables[min((node for node, _ in axes), key=self._place.__getitem__)].append(
            (start, axes)
        )

    def lay_out(self) -> None:
        *own_starts, self.size = itertools.accumulate(self._counts, initial=self.size)
        slots = list(itertools.accumulate(self._copies, initial=0))
        for node, neighbours in self._order.items():
            others = sorted(neighbours)
            shape = tuple(self._counts[i] for i in (*others, node))
            for start, axes in self._tables[node]:
                steps = tuple(
                    sum(step for i, step in axes if i == wanted) for wanted in (*others, node)
                )
                self.inputs += start, self._pattern(shape, steps)
            for other, stride in zip(others, strides(shape), strict=False):
                self.scopes += slots[other], stride
            product, sums = self.size, math.prod(shape[:-1])
            self.size += sums * shape[-1]
            if len(others) == 1:
                message = own_starts[others[0]]
            else:
                message, self.size = self.size, self.size + sums
                if others:
                    self.hand_in(message, list(zip(others, strides(shape[:-1]), strict=True)))
            counts = shape[-1], sums, len(self._tables[node]), len(others), self._copies[node]
            self.buckets.append((slots[node], own_starts[node], product, message, *counts))

    def _pattern(self, shape: tuple[int, ...], steps: tuple[int, ...]) -> int:
        if (shape, steps) not in self._pattern_starts:
            self._pattern_starts[shape, steps] = len(self.patterns)
            self.patterns += np.tensordot(steps, np.indices(shape), 1).ravel().tolist()
        return self._pattern_starts[shape, steps]
