"""Draws from distributions that PyMC's graphs give."""

from collections.abc import Sequence

from pytensor.tensor import TensorVariable

from custom_steps.audit.densities import OurDensity
from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Record
from custom_steps.graphs.random_variables import Distribution
from custom_steps.structure.factors import Declined
from custom_steps.structure.states import State
from custom_steps.updates import drawing
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.conditional_check import audit_distribution, check_conditional
from custom_steps.updates.move import Move, Trait

_DRAWS_FROM_GRAPHS = Trait.NEEDS_FULL_CONDITIONAL | Trait.READS_GRAPHS | Trait.KNOWS_ATOMS


class Gibbs(Move):
    """Draw from a distribution, once it has been checked to be the full conditional."""

    traits = _DRAWS_FROM_GRAPHS | Trait.EXACT

    def __init__(self, dist: TensorVariable) -> None:
        self.dist, op = dist, getattr(getattr(dist, "owner", None), "op", None)
        self.summary = getattr(op, "_print_name", ("",))[0]

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        x, structure, given = conditional.variable, conditional.structure, self._given(conditional)
        check_conditional(structure, given)
        value = drawing.draw(code, structure, given.graph, x.shape)
        drawing.assign(code, x, value)
        if not any(source.packing for source in value.flat.value.variables):
            drawing.require_natural(code, structure, x)

    def audit(self, ours: OurDensity, conditional: Conditional, states: Sequence[State]) -> None:
        audit_distribution(ours, self._given(conditional), states)

    def _given(self, conditional: Conditional) -> Distribution:
        structure, name = conditional.structure, conditional.variable.name
        return structure.remember(
            ("distribution", name, self.dist),
            lambda: Distribution(structure.graphs, name, self.dist, structure.probes()[0]),
        )


class Forward(Move):
    """Draw variables that no data inform from their priors, given their parents."""

    traits, summary = _DRAWS_FROM_GRAPHS | Trait.EXACT | Trait.PREDICTS, "prior"

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        names = [x.name for x in conditional.variables]
        structure = conditional.structure
        for name in (name for name in names if not structure.graphs.is_generative(name)):
            raise Declined(f"{name} cannot be drawn from its prior")
        structure.without(names)  # Raises if data inform them.
        drawing.draw_from_priors(code, conditional.structure, names)
