"""Update a variable with its conjugate partners integrated out, then draw the partners anew."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import pymc as pm
from pytensor.tensor import TensorVariable

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import RNG, STATUS, Buffer
from custom_steps.kernels import discrete
from custom_steps.steps import targets
from custom_steps.steps.base import Step
from custom_steps.steps.conjugate import checked_conditional, write_conjugate
from custom_steps.steps.enumeration import Choices
from custom_steps.steps.gaussian import Solver, system_of
from custom_steps.steps.slice import slice_along, write_slices
from custom_steps.structure import factors as fac
from custom_steps.structure.condensing import condensed
from custom_steps.structure.factors import Declined, Density, Factor
from custom_steps.structure.model import Structure
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, Const, Variable
from custom_steps.symbolic.rewriting import Substitution


class Collapsed(Step):
    """Slice the first variable with the second, which is conjugate, integrated out."""

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        variable, partner = self.variables(structure)
        write_slices(code, variable, integrated_out(structure, partner))
        write_conjugate(
            code,
            structure.site(partner),
            checked_conditional(structure, partner),
            structure.factors,
        )


def integrated_out(structure: Structure, partner: Variable) -> list[Factor]:
    """The factors without a conjugate variable: at any value of it, the joint over the conditional."""
    conditional, site = checked_conditional(structure, partner), structure.site(partner)
    if conditional.truncated or partner.simplex or not site.independent:
        raise Declined(f"{partner.name} has no closed-form integral")
    anywhere = Const(0.5)
    substitute = Substitution(variables={partner: lambda _: anywhere})
    factors = [replace(factor, value=substitute(factor.value)) for factor in structure.factors]
    factors.append(
        Factor(partner.name, site.element, alg.negate(conditional.log_density(anywhere)))
    )
    return condensed(part for factor in factors for part in fac.resplit(factor))


class CollapsedGaussian(Step):
    """Update scales or indicators with a Gaussian block integrated out, then draw the block.

    Each trial value costs one factorisation (Knorr-Held and Rue, 2002).
    """

    def __init__(
        self, variables: Sequence[TensorVariable], model: pm.Model, *, block_size: int
    ) -> None:
        super().__init__(variables, model)
        self.block_size = block_size  # The block is the last so many variables.

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        variables = self.variables(structure)
        block = variables[-self.block_size :]
        system, latents = system_of(structure, block)
        if latents:
            raise Declined(f"not Gaussian: {latents[0][0].factor}")
        solver = Solver(system)
        for variable in variables[: -self.block_size]:
            whole, trial = (
                Density.of(structure.blanket(variable, *block)),
                targets.start_site_density(variable),
            )
            if whole.allowed != ONE:
                with trial.block(f"if not {trial.test(whole.allowed)}"):
                    trial.line("return -math.inf")
            correction = solver.integrate(trial)
            density = trial.routine(f"{correction} + {trial.value(whole.value)}")
            if variable.is_binary:
                code.call(
                    discrete.heat_bath, RNG, STATUS, variable, Choices(variable).elements, density
                )
            else:
                slice_along(code, variable, Code().routine(), density)
        solver.draw(code)
