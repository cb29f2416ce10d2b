"""An order in which to eliminate the nodes of a graph, for Gaussian and discrete blocks alike."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable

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
