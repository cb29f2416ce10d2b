"""Each element of a variable, with the elements of its latent descendants that depend on it."""

from collections.abc import Sequence

import networkx as nx
import numpy as np
from scipy import sparse

from custom_steps.structure.factors import Factor, involving
from custom_steps.structure.incidence import pattern_of
from custom_steps.symbolic.expressions import Array, Variable

_MOST_SHARING = 64  # Where more families meet in one row, each takes a turn of its own.


class Families:
    """The `members` are drawn from their priors, so their densities are not among the `factors`.

    Families that share no row and no element have one turn: `turns[t]` is the first of turn `t`.
    `blocks` gives the elements that a variable's prior draws together, as in a row of an MvNormal.
    """

    def __init__(
        self,
        variables: Sequence[Variable],
        blocks: Sequence[int],
        drawn: Sequence[Variable],
        factors: Sequence[Factor],
    ) -> None:
        head, origins = variables[0], {variable.name for variable in drawn}
        blanket = involving(factors, variables)
        self.factors = [f for f in blanket if f.is_constraint or f.origin not in origins]
        free = np.flatnonzero((head.lower < head.upper).reshape(-1, blocks[0]).any(axis=1))
        elements = {head: _whole_blocks(head, blocks[0])[free]}
        for child, block in zip(variables[1:], blocks[1:], strict=True):
            reached = sparse.csr_array((free.size, child.size), dtype=bool)
            for factor in (f for f in blanket if f.origin == child.name):
                reached += _rows_reading(factor, elements) @ pattern_of(factor, child)
            together = _whole_blocks(child, block)
            elements[child] = reached @ together.T @ together
        none = sparse.csr_array((free.size, 0), dtype=bool)
        rows = sparse.hstack([none, *(_rows_reading(f, elements) for f in self.factors)], "csr")
        turn = _turns(sparse.hstack([rows, *elements.values()], "csr"))
        order = np.argsort(turn, kind="stable")
        self.turns = np.searchsorted(turn[order], np.arange(turn.max(initial=-1) + 2))
        self.rows = rows[order]
        self.elements = {variable: pattern[order] for variable, pattern in elements.items()}


def _whole_blocks(variable: Variable, block: int) -> sparse.csr_array:
    at = np.arange(variable.size)
    return sparse.csr_array((np.ones(at.size, dtype=bool), (at // block, at)))


def _rows_reading(factor: Factor, elements: dict[Variable, sparse.csr_array]) -> sparse.csr_array:
    first, *rest = (own @ pattern_of(factor, variable).T for variable, own in elements.items())
    return sum(rest, first).tocsr()


def _turns(uses: sparse.csr_array) -> Array:
    sharing = np.diff(uses.tocsc().indptr).max(initial=0)
    if not 1 < sharing <= _MOST_SHARING:
        return np.arange(uses.shape[0]) * (sharing > 1)
    conflicts = nx.from_scipy_sparse_array(sparse.triu(uses @ uses.T, 1))
    colours = nx.greedy_color(conflicts)
    return np.array([colours[family] for family in range(uses.shape[0])])
