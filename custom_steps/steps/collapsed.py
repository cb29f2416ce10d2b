"""Update a variable with its conjugate partners integrated out, then draw the partners anew."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence

import pymc as pm
from pytensor.tensor import TensorVariable

from custom_steps.audit.densities import OurDensity
from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer
from custom_steps.kernels import discrete
from custom_steps.steps import targets
from custom_steps.steps.base import Step
from custom_steps.steps.conjugate import audit_conjugate, conditional_of, write_conjugate
from custom_steps.steps.enumeration import FEW_VALUES, Choices, write_enumeration
from custom_steps.steps.gaussian import Solver, audit_gaussian, system_of
from custom_steps.steps.slice import slice_along, write_block_slices, write_slices
from custom_steps.steps.watching import run_if_slow
from custom_steps.structure import factors as fac
from custom_steps.structure.condensing import condensed
from custom_steps.structure.factors import Declined, Density, Factor
from custom_steps.structure.model import Structure
from custom_steps.structure.states import State
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Variable


class Collapsing(Step):
    """Updates the first variables with the last `partners` of them integrated out.

    A step `on_probation` runs only if the first variables mix slowly without it, early in tuning.
    """

    def __init__(
        self,
        variables: Sequence[TensorVariable],
        model: pm.Model,
        *,
        partners: int = 1,
        on_probation: bool = False,
    ) -> None:
        super().__init__(variables, model)
        self.partners, self.on_probation = partners, on_probation

    def rows_evaluated(self, structure: Structure) -> int:
        elements = sum(variable.size for variable in self.variables(structure)[: -self.partners])
        return 5 * elements * super().rows_evaluated(structure)

    def break_even(self, structure: Structure) -> float:
        """The sweeps for each independent draw beyond which the move is worth its cost."""
        return 9.0

    @abstractmethod
    def write_move(
        self, code: Code, structure: Structure, own: list[Variable], partners: list[Variable]
    ) -> None:
        """Update `own`, and then draw the partners."""

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        variables = self.variables(structure)
        own, partners = variables[: -self.partners], variables[-self.partners :]
        if not self.on_probation:
            self.write_move(code, structure, own, partners)
            return
        self.write_move(move := Code(), structure, own, partners)
        run_if_slow(code, own, move, self.break_even(structure))


class Collapsed(Collapsing):
    """Slice or enumerate a variable with a conjugate partner integrated out."""

    def audit(self, ours: OurDensity, states: Sequence[State]) -> None:
        if not self.on_probation:
            audit_conjugate(ours, self.seen(ours.structure), self.names[-1], states)

    def write_move(
        self, code: Code, structure: Structure, own: list[Variable], partners: list[Variable]
    ) -> None:
        (partner,) = partners
        factors = integrated_out(structure, partner)
        if len(own) == 1 and own[0].discrete and Choices(own[0]).count <= FEW_VALUES:
            write_enumeration(code, own[0], factors)
        elif len(own) == 1:
            write_slices(code, own[0], factors)
        else:
            write_block_slices(code, structure, own, factors)
        conditional = conditional_of(structure, partner)
        write_conjugate(code, structure.site(partner), conditional, structure.factors)


def integrated_out(structure: Structure, partner: Variable) -> list[Factor]:
    """The factors without a conjugate variable: the joint over the conditional."""
    conditional, site = conditional_of(structure, partner), structure.site(partner)
    if not site.independent:
        raise Declined(f"the elements of {partner.name} depend on each other")
    quotient = Factor(partner.name, site.element, alg.negate(conditional.log_density(site.value)))
    return [*structure.factors, *condensed(fac.resplit(quotient))]


class CollapsedGaussian(Collapsing):
    """Update scales or indicators with a Gaussian block integrated out.

    Each trial value costs one factorisation (Knorr-Held and Rue, 2002).
    """

    def audit(self, ours: OurDensity, states: Sequence[State]) -> None:
        if not self.on_probation:
            audit_gaussian(ours, self.seen(ours.structure), self.names[-self.partners :], states)

    def write_move(
        self, code: Code, structure: Structure, own: list[Variable], partners: list[Variable]
    ) -> None:
        system, latents = system_of(structure, partners)
        if latents:
            raise Declined(f"not Gaussian: {latents[0][0].factor}")
        solver, marginal = Solver(system), Code()
        whole = Density.of(structure.blanket(*own, *partners))
        targets.require(marginal, whole.allowed)
        correction = solver.integrate(marginal)
        integral = marginal.routine(f"{correction} + {marginal.value(whole.value)}")
        for variable in own:
            trial = targets.start_site_density(variable)
            density = trial.routine(trial.result(integral))
            if variable.is_binary:
                elements = Choices(variable).elements
                code.run(
                    kernel_routine(discrete.heat_bath, RNG, STATUS, variable, elements, density)
                )
            else:
                slice_along(code, variable, Code().routine(), density)
        solver.draw(code)
