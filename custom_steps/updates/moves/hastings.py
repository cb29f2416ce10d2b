"""Metropolis-Hastings with a proposal written as a PyMC distribution."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pytensor.tensor import TensorVariable

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Record
from custom_steps.graphs.random_variables import Distribution
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import metropolis
from custom_steps.structure.factors import Density
from custom_steps.structure.incidence import incidence
from custom_steps.structure.model import Structure
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, Flat, Variable
from custom_steps.symbolic.rewriting import Substitution, total
from custom_steps.updates import densities, drawing
from custom_steps.updates.blocks import Block
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.move import ACCEPTANCE, Move, Trait
from custom_steps.updates.target import as_list


@dataclass(frozen=True, eq=False)
class MetropolisHastings(Move):
    """Propose each variable from its distribution, whose density gives the Hastings factor."""

    dist: TensorVariable | Sequence[TensorVariable]
    blocked: bool = False

    statistics, traits = ACCEPTANCE, Trait.NEEDS_FULL_CONDITIONAL

    def proposals(self, conditional: Conditional) -> list[Distribution]:
        structure, own = conditional.structure, conditional.variables
        dists = as_list(self.dist)
        if len(dists) != len(own):
            raise ValueError(
                f"{self.name}({conditional}) needs one proposal for each variable, not {len(dists)}"
            )
        state, pairs = structure.probes()[0], zip(own, dists, strict=True)
        return [Distribution(structure.graphs, x.name, dist, state) for x, dist in pairs]

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        structure, variables = conditional.structure, conditional.variables
        proposals = self.proposals(conditional)
        for variable, proposal in zip(variables, proposals, strict=True):
            _require_on_surface(structure, variable, proposal)
        values = [
            drawing.draw(code, structure, p.graph, v.shape)
            for v, p in zip(variables, proposals, strict=True)
        ]
        single = len(variables) == 1 and not self.blocked
        accepted = single and _write_by_element(code, conditional, proposals[0], values[0])
        code.assign(
            report, "accept", accepted or _write_joint(code, conditional, proposals, values)
        )


def _require_on_surface(structure: Structure, variable: Variable, proposal: Distribution) -> None:
    """A simplex has fewer degrees of freedom than elements, and so must its proposal."""
    name, state = variable.name, structure.probes()[0]
    draw = proposal.draw(state, np.random.default_rng(0))
    if variable.simplex:
        on_surface = np.allclose(draw.sum(-1), 1)
    else:
        on_surface = not structure.is_curved(name) or np.allclose(
            structure.round_trip(name, state | {name: draw}), draw
        )
    if not on_surface:
        raise ValueError(
            f"the proposal for {name} leaves the set of values that its transform allows"
        )


def _write_by_element(
    code: Code, conditional: Conditional, proposal: Distribution, value: Tensor
) -> str | None:
    """Write the elementwise move, if the proposal allows one, and name the share accepted."""
    structure, variable = conditional.structure, conditional.variable
    new = variable.within(variable.lower, variable.upper)
    lowering = structure.lowering({proposal.value: Tensor.reading(new, new.shape)})
    forward = lowering(proposal.logp(checked=False)).flat
    if forward.shape != variable.shape or variable.simplex or structure.is_curved(variable.name):
        return None
    if not all(_reads_own_element(forward, source) for source in (variable, new)):
        return None
    swap = {
        variable: Tensor.reading(new, new.shape).at,
        new: Tensor.reading(variable, new.shape).at,
    }
    ratio = alg.subtract(Substitution(variables=swap)(forward.value), forward.value)
    log_ratio, accepted = Buffer(variable.size), Buffer(variable.size)
    code.fill(new, value.flat)
    with code.loop(forward.axis) as index:
        lower, upper = code.values(*drawing.stored_bounds(new, forward.axis))
        with code.block(f"if {lower} <= {code.pointer(new)}[{index}] <= {upper}", writes=[new]):
            code.store(log_ratio, index, code.value(ratio))
    routines = conditional.site_routines(code, variable)
    code.call(metropolis.accept_sites, RNG, STATUS, *routines, variable, new, log_ratio, accepted)
    return code.call(metropolis.average, accepted)


def _reads_own_element(flat: Flat, variable: Variable) -> bool:
    pattern = incidence(flat.value, flat.axis, variable)
    return pattern is not None and np.array_equal(*pattern.nonzero())


def _write_joint(
    code: Code,
    conditional: Conditional,
    proposals: Sequence[Distribution],
    values: Sequence[Tensor],
) -> str:
    block, structure = Block(conditional, on_surface=True), conditional.structure
    parts = dict(
        zip((proposal.value for proposal in proposals), block.parts(block.proposal), strict=True)
    )
    lowering = structure.lowering(parts)
    logps = [lowering(proposal.logp()).flat for proposal in proposals]
    proposal_density = Density(
        ONE, alg.add(*(total("add", logp.axis, logp.value) for logp in logps))
    )
    block.pack(code, block.proposal, values)
    accepted = block.accept(code, block.enter(code), densities.finish(Code(), proposal_density))
    for variable in conditional.variables:
        drawing.require_natural(code, structure, variable)
    return accepted
