"""Proposals from the prior, which reach the parts of a support that small moves cannot."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Record, Routine
from custom_steps.compiler.source import ELEMENT
from custom_steps.graphs.model_graphs import ModelGraphs
from custom_steps.kernels import families, faults, loop, random
from custom_steps.structure.factors import Declined, Density, Factor
from custom_steps.structure.families import Families
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import ONE, ZERO, Array, Flat, Variable
from custom_steps.updates import drawing
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.exact.enumeration import FEW_VALUES
from custom_steps.updates.move import ACCEPTANCE, Move, Trait

_MOST_TURNS = 16  # In one sweep. Each costs a pass over the data.


class PriorProposal(Move):
    """Propose each element of the first variable anew, together with the others that it gates.

    A label is proposed at random, and anything else from its prior. The others are its latent
    descendants, and are proposed from their priors given that. So z and n ~ Poisson(30 z) can
    change together, where neither could alone.
    """

    statistics, summary = ACCEPTANCE, "from the prior"
    traits = Trait.NEEDS_FULL_CONDITIONAL | Trait.KNOWS_ATOMS | Trait.MOVES_FREELY

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        accepted = write_prior_proposals(code, conditional.structure, conditional.variables)
        code.assign(report, "accept", accepted)


def is_label(graphs: ModelGraphs, x: Variable) -> bool:
    few = x.discrete and (x.upper - x.lower).max(initial=0) < FEW_VALUES
    return bool(few) and x.name not in graphs.with_parts


def write_prior_proposals(code: Code, structure: Structure, variables: Sequence[Variable]) -> str:
    """Returns a name for the share accepted."""
    graphs = structure.graphs
    drawn = variables[1:] if is_label(graphs, variables[0]) else variables
    for x in (x for x in drawn if x.name in structure.altered):
        raise Declined(f"the prior of {x.name} is tempered")
    blocks = [graphs.drawn_together(x.name, x.shape) if x in drawn else 1 for x in variables]
    found = Families(variables, blocks, drawn, structure.factors)
    count, accepted = found.turns.size - 1, code.let("0.0")
    if count:
        turn, rounds = _one_turn(structure, found, drawn), min(count, _MOST_TURNS)
        with code.block(f"for k in range({code.count(rounds)})", writes=variables):
            which = "k" if count == rounds else code.invocation(random.below, RNG, count)
            code.line(f"{accepted} += {code.result(turn, which)} / {code.count(rounds)}")
    return accepted


def _one_turn(structure: Structure, found: Families, drawn: Sequence[Variable]) -> Routine:
    code, refused = Code(), Buffer(found.rows.shape[0], np.int64)
    turns = code.pointer(found.turns)
    chosen = refused, code.let(f"{turns}[{ELEMENT}]"), code.let(f"{turns}[{ELEMENT} + 1]")
    before, after = (Buffer(found.rows.shape[1]) for _ in range(2))
    weigh, old = _weigh_rows(found.factors, after), {x: Buffer(x.size) for x in found.elements}
    code.line(f"{code.argument(refused)}[{chosen[1]} : {chosen[2]}] = 0")
    code.run(weigh)
    code.call(loop.copy, before, after)
    for x, elements in found.elements.items():
        new = x.within(x.lower, x.upper)
        if x in drawn:
            prior = structure.graphs.prior(x.name)
            code.fill(new, drawing.draw(code, structure, prior, x.shape).flat)
        else:
            code.run(kernel_routine(families.other_values, RNG, new, x, x.lower, x.upper))
        code.call(loop.copy, old[x], x)
        code.call(families.adopt, x, new, *x.stored_bounds, *_listed(elements), *chosen)
    code.run(weigh)
    code.call(faults.excuse_index, STATUS, "-math.inf")
    share = code.let(
        code.invocation(families.decide, RNG, before, after, *_listed(found.rows), *chosen)
    )
    for x, elements in found.elements.items():
        code.call(families.restore, x, old[x], *_listed(elements), *chosen)
    return code.routine(share)


def _weigh_rows(factors: Sequence[Factor], weights: Buffer) -> Routine:
    code, offset = Code(), 0
    for f in factors:
        density = Density(f.value, ZERO) if f.is_constraint else Density(ONE, f.value)
        code.fill(weights, Flat(f.rows, density.expr, (f.rows.size,)), offset)
        offset += f.rows.size
    return code.routine()


def _listed(pattern: sparse.csr_array) -> tuple[Array, Array]:
    return pattern.indptr.astype(np.int64), pattern.indices.astype(np.int64)
