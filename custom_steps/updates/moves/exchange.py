"""Moves for integers that an equation ties together."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import RNG, Buffer, Record
from custom_steps.compiler.source import TUNING
from custom_steps.kernels import discrete, metropolis
from custom_steps.structure.factors import Declined, Factor
from custom_steps.structure.incidence import pattern_of, reads_per_row
from custom_steps.symbolic.expressions import Array, Variable
from custom_steps.updates.blocks import Block
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.move import ACCEPTANCE, Move, Trait


class Exchange(Move):
    """Metropolis moves of units between elements, for integers whose sum is constrained."""

    statistics, summary, traits = ACCEPTANCE, "keeps the sum", Trait.PARTIAL

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        block, own = Block(conditional), conditional.variables
        density, accepted = block.enter(code), Buffer(block.size)
        sizes, lower = Buffer(block.size, initial=1.0), np.concatenate([x.lower for x in own])
        arrays = block.proposal, block.position, sizes, _tied_groups(own, conditional.factors)
        with code.block(f"if {TUNING}"):
            code.call(discrete.track_sizes, sizes, block.position, lower)
        with code.block(f"for i in range({code.count(block.size)})"):
            code.call(discrete.propose_exchange, RNG, *arrays, "i")
            code.store(accepted, "i", block.accept(code, density))
        code.assign(report, "accept", code.invocation(metropolis.average, accepted))

    def operations(self, conditional: Conditional) -> float:
        return conditional.size * super().operations(conditional)


def is_equation(factor: Factor, integers: Sequence[Variable]) -> bool:
    """Whether a constraint tests an equality of several of the integers' elements."""
    if not (factor.is_constraint and any(node.op == "eq" for node in factor.value.walk())):
        return False
    return bool(np.max(reads_per_row(factor, integers)) > 1)


def _tied_groups(variables: Sequence[Variable], factors: Sequence[Factor]) -> Array:
    """A number for each element, shared by those that equations tie together."""
    if not (equations := [factor for factor in factors if is_equation(factor, variables)]):
        raise Declined("no equation ties these variables together")
    reads = sparse.block_array([[pattern_of(f, x) for x in variables] for f in equations])
    graph = sparse.block_array([[None, reads.T], [reads, None]])
    return connected_components(graph, directed=False)[1][: reads.shape[1]].astype(np.int64)
