"""Find the parts of a discrete network that repeat, so that each is worked out only once.

Animals with the same history are one example, and equal counts in a hidden chain are another.
"""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from custom_steps.symbolic.expressions import Array

type Rows = tuple[Array, Array]  # A table's nodes (rows x axes), and the kind of each row.


def node_kinds(bounds: Iterable[Hashable], tables: Sequence[Rows]) -> tuple[Array, Array]:
    """Group nodes with the same bounds and own tables: each node's kind, and each kind's first."""
    traits = [[ends] for ends in bounds]
    for t, (nodes, kinds) in enumerate(tables):
        for node, kind in zip(nodes[:, 0].tolist(), kinds.tolist(), strict=True):
            traits[node].append((t, kind))
    kinds = _numbered(map(tuple, traits))
    return kinds, np.unique(kinds, return_index=True)[1]


def copies(links: sparse.csr_array, kinds: Array, tables: Sequence[Rows]) -> dict[int, Array]:
    """Each node of a component that is the first of its kind, with its like in all of that kind."""
    count, component = connected_components(links, directed=False)
    members: list[list[int]] = [[] for _ in range(count)]
    place = np.zeros(component.size, dtype=np.int64)
    for node, c in enumerate(component.tolist()):
        place[node] = len(members[c])
        members[c].append(node)
    traits: list[list[Hashable]] = [[kinds[nodes].tobytes()] for nodes in members]
    for t, (nodes, row_kinds) in enumerate(tables):
        rows = np.column_stack([component[nodes[:, 0]], row_kinds, place[nodes]])
        for c, *row in rows.tolist():
            traits[c].append((t, *row))
    alike: dict[Hashable, list[list[int]]] = {}
    for key, nodes_of_one in zip(map(tuple, traits), members, strict=True):
        alike.setdefault(key, []).append(nodes_of_one)
    return {int(like[0]): like for group in alike.values() for like in np.transpose(group)}


def _numbered(keys: Iterable[Hashable]) -> Array:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)
