"""Metropolis-Hastings with a proposal written as a PyMC distribution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import PointType, StatsType

from custom_steps.checking.reach import missed_part
from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import RNG, STATUS, Buffer
from custom_steps.graphs.random_variables import Distribution
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import metropolis
from custom_steps.steps import drawing, targets
from custom_steps.steps.base import Step, Variables, as_list
from custom_steps.structure.factors import Density
from custom_steps.structure.incidence import incidence
from custom_steps.structure.model import Structure, structure_of
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, Flat, Variable
from custom_steps.symbolic.rewriting import Substitution, total

_REMEDY = "Widen it, or give the variable a second step"
_TURNS_WITHOUT_HELP = 200


class MetropolisHastings(Step):
    """Propose from a distribution, and accept with the Hastings factor that its density implies.

    Parameters
    ----------
    var
        A free variable, or a list of them to move jointly.
    dist
        The proposal, as a `.dist` written in the current values of the model's variables, or one
        for each variable in the list.
    blocked : bool, default False
        Accept or reject an array as a whole. By default its elements are accepted one by one,
        provided that each one's proposal depends on no other.

    Examples
    --------
    ::

        cs.MetropolisHastings(phi, pm.LogNormal.dist(pm.math.log(phi), 0.5))
        cs.MetropolisHastings([mu, tau], [pm.Normal.dist(mu, 0.3), pm.Exponential.dist(2)])
    """

    statistics = ("accept",)

    def __init__(
        self,
        var: Variables,
        dist: Variables,
        *,
        blocked: bool = False,
        model: pm.Model | None = None,
    ) -> None:
        super().__init__(var, model)
        self.dists, self.blocked = as_list(dist), blocked
        if len(self.dists) != len(self.names):
            raise ValueError(
                f"{self!r} needs one proposal for each variable, not {len(self.dists)}"
            )
        self.validate()

    def _proposals(self, structure: Structure) -> list[Distribution]:
        state, pairs = structure.probes()[0], zip(self.names, self.dists, strict=True)
        return [Distribution(structure.graphs, name, dist, state) for name, dist in pairs]

    def missed(self, structure: Structure) -> dict[str, str]:
        def find() -> dict[str, str]:
            parts = {x.name: missed_part(structure, x) for x in self._proposals(structure)}
            return {name: f"{part}. {_REMEDY}" for name, part in parts.items() if part}

        return structure.remember(("missed", *self.names, *self.dists), find)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self._missed = dict(self.missed(structure_of(self.model)))
        self._last: PointType = {}
        self._turns = 0

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        new, statistics = super().step(point)
        if self._missed:
            self._require_help(point, new)
        return new, statistics

    def _require_help(self, point: PointType, new: PointType) -> None:
        """In `pm.sample`, only the points show whether another step moves the same variables."""
        keys = {name: value.name for name, value in zip(self.names, self.vars, strict=True)}
        for name in list(self._missed) if self._last else ():
            if (point[keys[name]] != self._last[keys[name]]).any():
                del self._missed[name]
        self._last, self._turns = {key: new[key].copy() for key in keys.values()}, self._turns + 1
        if self._missed and self._turns == _TURNS_WITHOUT_HELP:
            raise ValueError(next(iter(self._missed.values())))

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        variables, proposals = self.variables(structure), self._proposals(structure)
        for variable, proposal in zip(variables, proposals, strict=True):
            _require_on_surface(structure, variable, proposal)
        values = [
            drawing.draw(code, structure, p.graph, v.shape)
            for v, p in zip(variables, proposals, strict=True)
        ]
        single = len(variables) == 1 and not self.blocked
        if not (
            single
            and _write_by_element(code, structure, variables[0], proposals[0], values[0], report)
        ):
            _write_joint(code, structure, variables, proposals, values, report)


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
    code: Code,
    structure: Structure,
    variable: Variable,
    proposal: Distribution,
    value: Tensor,
    report: Buffer,
) -> bool:
    """Write the elementwise move, if the proposal allows one."""
    new = variable.within(variable.lower, variable.upper)
    lowering = structure.lowering({proposal.value: Tensor.reading(new, new.shape)})
    forward = lowering(proposal.logp(checked=False)).flat
    if forward.shape != variable.shape or variable.simplex or structure.is_curved(variable.name):
        return False
    if not all(_reads_own_element(forward, source) for source in (variable, new)):
        return False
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
    routines = targets.site_routines(code, variable, structure.factors)
    code.call(metropolis.accept_sites, RNG, STATUS, *routines, variable, new, log_ratio, accepted)
    code.store(report, "0", code.invocation(metropolis.average, accepted))
    return True


def _reads_own_element(flat: Flat, variable: Variable) -> bool:
    pattern = incidence(flat.value, flat.axis, variable)
    return pattern is not None and np.array_equal(*pattern.nonzero())


def _write_joint(
    code: Code,
    structure: Structure,
    variables: Sequence[Variable],
    proposals: Sequence[Distribution],
    values: Sequence[Tensor],
    report: Buffer,
) -> None:
    block = targets.Block(variables, structure.factors)
    parts = dict(
        zip((proposal.value for proposal in proposals), block.parts(block.proposal), strict=True)
    )
    lowering = structure.lowering(parts)
    logps = [lowering(proposal.logp()).flat for proposal in proposals]
    proposal_density = Density(
        ONE, alg.add(*(total("add", logp.axis, logp.value) for logp in logps))
    )
    block.pack(code, block.proposal, values)
    block.accept(code, block.enter(code), report, targets.finish(Code(), proposal_density))
    for variable in variables:
        drawing.require_natural(code, structure, variable)
