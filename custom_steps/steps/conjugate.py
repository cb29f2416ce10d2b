"""Exact draws from the conditionals that `structure.conjugacy` finds, and from priors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer
from custom_steps.compiler.source import ELEMENT
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import random, slicing
from custom_steps.steps import drawing, targets
from custom_steps.steps.base import Step
from custom_steps.steps.conditional_check import check_densities_agree
from custom_steps.structure.conjugacy import Conditional, conjugate
from custom_steps.structure.factors import Declined, Factor
from custom_steps.structure.model import Structure
from custom_steps.structure.sites import Site
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ZERO, Array, Flat, Read, Variable
from custom_steps.symbolic.rewriting import Substitution

_TRIES = 8


class Conjugate(Step):
    """Draw each element from its full conditional, which is of a standard family."""

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        (variable,) = self.variables(structure)
        conditional = checked_conditional(structure, variable)
        write_conjugate(code, structure.site(variable), conditional, structure.factors)


class Forward(Step):
    """Draw variables that no data inform from their priors, given their parents."""

    conditional = "prior"
    note = "no observed descendant"
    reads_graphs = True

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        structure.without(self.names)  # Raises if new data have come to inform them.
        drawing.draw_from_priors(code, structure, self.names)


def checked_conditional(structure: Structure, variable: Variable) -> Conditional:
    """The variable's conditional, if it is conjugate, once it has been held against the model."""

    def derive() -> Conditional:
        if structure.is_curved(variable.name) and not structure.graphs.is_plain_simplex(
            variable.name
        ):
            raise Declined("its transform ties its elements together")
        conditional = conjugate(structure.site(variable))
        _check(structure, structure.site(variable), conditional)
        return conditional

    return structure.remember(("conditional", variable), derive)


def _check(structure: Structure, site: Site, conditional: Conditional) -> None:
    variable, (state, *others) = site.variable, structure.probes()
    new = variable.within(variable.lower, variable.upper)
    density = Flat(
        site.element, conditional.log_kernel(Read(new, site.element.index)), variable.shape
    )
    # Elements that depend on each other are changed one at a time.
    changed = (np.arange(variable.size) == variable.size // 2).reshape(
        variable.shape
    ) | site.independent

    def log_density(value: Array) -> float:
        return float(structure.evaluate(density, state, {new: value})[changed].sum())

    current = state[variable.name]
    if np.isfinite(log_density(current)):  # It need not be proper at an arbitrary state.
        values = [np.where(changed, other[variable.name], current) for other in others]
        try:
            check_densities_agree(structure, variable, state, log_density, current, values)
        except ValueError as error:
            raise Declined(str(error)) from error


def write_conjugate(
    code: Code, site: Site, conditional: Conditional, factors: Sequence[Factor]
) -> None:
    x = site.variable
    if x.simplex:
        concentration, drawn = Buffer(x.size), Variable("draw", x.shape)
        code.fill(concentration, Flat(site.element, conditional.parameters[0], x.shape))
        code.call(conditional.draw, RNG, drawn, x.shape[-1], concentration)
        drawing.assign(code, x, Tensor.reading(drawn, x.shape))
    elif conditional.is_exact:
        with code.loop(site.element, writes=[x]) as index:
            value = drawing.drawn(code, conditional.draw, *conditional.parameters)
            drawing.settle(code, x, site.element, index, value)
    else:
        _write_rejection(code, site, conditional, factors)


def _write_rejection(
    code: Code, site: Site, conditional: Conditional, factors: Sequence[Factor]
) -> None:
    """Draw until a value is within bounds and is kept, and slice if a few tries fail.

    Whether they fail does not depend on the current value, so the mixture is a valid update.
    """
    x, fallback = site.variable, Code()
    # Setting the slices up costs a pass over the data, which a single element can put off.
    routines = targets.site_routines(fallback if x.size == 1 else code, x, factors)
    fallback.run(
        kernel_routine(slicing.update_one, RNG, STATUS, *routines, x, ELEMENT, x.lower, x.upper),
        ELEMENT,
    )
    trial = Variable("trial", (), site.value.bounds.low, site.value.bounds.high)
    value = Read(trial, ZERO)
    log_keep = Substitution(nodes={site.value: value})(conditional.log_keep)
    with code.loop(site.element, writes=[x, trial]) as index:
        lower, upper = code.values(site.lower, site.upper)
        draw = drawing.drawn(code, conditional.draw, *conditional.parameters)
        with code.block(f"for _ in range({_TRIES})", writes=[trial]):
            code.store(trial, "0", draw)
            test = f"{lower} <= {code.value(value)} <= {upper}"
            if log_keep != ZERO:
                test += (
                    f" and {code.invocation(random.uniform, RNG)} < {code.value(alg.exp(log_keep))}"
                )
            with code.block(f"if {test}"):
                code.store(x, index, code.value(value))
                code.line("break")
        with code.block("else"):
            code.run(fallback.routine(seldom=True), index)
