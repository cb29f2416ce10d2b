"""Gibbs steps from hand-written conditionals."""

from __future__ import annotations

import pymc as pm
from pytensor.tensor import TensorVariable

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer
from custom_steps.graphs.random_variables import Distribution
from custom_steps.steps import drawing
from custom_steps.steps.base import Step
from custom_steps.steps.conditional_check import check_conditional
from custom_steps.structure.model import Structure


class Gibbs(Step):
    """Draw a variable from its full conditional.

    The conditional is checked against the model at several states: between any two values of the
    variable, its log density and the model's must change by the same amount. It is checked again
    whenever the model's data change.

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

    reads_graphs = True

    def __init__(
        self, var: TensorVariable, dist: TensorVariable, *, model: pm.Model | None = None
    ) -> None:
        super().__init__([var], model)
        self.dist = dist
        self.validate()
        self.conditional = getattr(dist.owner.op, "_print_name", ("",))[0]

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        (variable,) = self.variables(structure)
        conditional = Distribution(
            structure.graphs, variable.name, self.dist, structure.probes()[0]
        )
        check_conditional(structure, variable, conditional)
        drawing.assign(
            code, variable, drawing.draw(code, structure, conditional.graph, variable.shape)
        )
