"""Gibbs steps from hand-written conditionals."""

from __future__ import annotations

from collections.abc import Sequence

import pymc as pm
from pytensor.tensor import TensorVariable

from custom_steps.audit.densities import OurDensity
from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer
from custom_steps.graphs.random_variables import Distribution
from custom_steps.steps import drawing
from custom_steps.steps.base import Step
from custom_steps.steps.conditional_check import audit_distribution, check_conditional
from custom_steps.structure.model import Structure
from custom_steps.structure.states import State


class Gibbs(Step):
    """Draw a variable from its full conditional.

    The conditional is checked against the model at several states: between any two values of the
    variable, its log density and the model's must change by the same amount. It is checked again
    whenever the model's data change, and at states that the chains visit.

    Parameters
    ----------
    var
        A free variable of the model, scalar or array.
    dist
        The conditional of the whole variable, as a `.dist` written in the model's other variables.

    Raises
    ------
    ValueError
        If `dist` is not the full conditional.

    Examples
    --------
    With x ~ Normal(mu, precision phi) and mu ~ Normal(0, 1)::

        precision = 1 + len(x) * phi
        cs.Gibbs(mu, pm.Normal.dist(phi * x.sum() / precision, tau=precision))
    """

    reads_graphs = knows_atoms = is_exact = True

    def __init__(
        self, var: TensorVariable, dist: TensorVariable, *, model: pm.Model | None = None
    ) -> None:
        super().__init__([var], model)
        self.dist = dist
        self.validate()
        self.conditional = getattr(dist.owner.op, "_print_name", ("",))[0]

    def audit(self, ours: OurDensity, states: Sequence[State]) -> None:
        audit_distribution(ours, self._conditional(ours.structure), states)

    def _conditional(self, structure: Structure) -> Distribution:
        def derive() -> Distribution:
            return Distribution(structure.graphs, self.names[0], self.dist, structure.probes()[0])

        return structure.remember(("distribution", *self.names, self.dist), derive)

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        (variable,) = self.variables(structure)
        conditional = self._conditional(structure)
        check_conditional(structure, conditional)
        value = drawing.draw(code, structure, conditional.graph, variable.shape)
        drawing.assign(code, variable, value)
        if not any(source.packing for source in value.flat.value.variables):
            drawing.require_natural(code, structure, variable)
