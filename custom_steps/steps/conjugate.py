"""Exact draws from the conditionals that `structure.conjugacy` finds, and from priors."""

from __future__ import annotations

from collections.abc import Sequence

from custom_steps.audit.conditionals import audit_elements
from custom_steps.audit.densities import OurDensity
from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer
from custom_steps.compiler.source import ELEMENT
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import random, slicing
from custom_steps.steps import drawing, targets
from custom_steps.steps.base import Step
from custom_steps.structure.conjugacy import Conditional, conjugate
from custom_steps.structure.factors import Declined, Factor
from custom_steps.structure.model import CONDITIONAL, Structure
from custom_steps.structure.sites import Site
from custom_steps.structure.states import State
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ZERO, Flat, Read, Variable
from custom_steps.symbolic.rewriting import Substitution

_TRIES = 8


class Conjugate(Step):
    """Draw each element from its full conditional, which is of a standard family."""

    is_exact = True

    def audit(self, ours: OurDensity, states: Sequence[State]) -> None:
        audit_conjugate(ours, self.seen(ours.structure), self.names[0], states)

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        (variable,) = self.variables(structure)
        conditional = conditional_of(structure, variable)
        write_conjugate(code, structure.site(variable), conditional, structure.factors)


class Forward(Step):
    """Draw variables that no data inform from their priors, given their parents."""

    conditional = "prior"
    note = "no observed descendant"
    reads_graphs = knows_atoms = is_exact = is_prediction = True

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        structure.without(self.names)  # Raises if new data have come to inform them.
        drawing.draw_from_priors(code, structure, self.names)


def conditional_of(structure: Structure, variable: Variable) -> Conditional:
    """The variable's conditional, if it is conjugate. Raises `Declined` otherwise."""

    def derive() -> Conditional:
        if (CONDITIONAL, variable.name) in structure.distrusted:
            raise Declined("its derived conditional failed the audit")
        if structure.is_curved(variable.name) and not structure.graphs.is_plain_simplex(
            variable.name
        ):
            raise Declined("its transform ties its elements together")
        return conjugate(structure.site(variable))

    return structure.remember(("conditional", variable), derive)


def audit_conjugate(ours: OurDensity, seen: Structure, name: str, states: Sequence[State]) -> None:
    site = seen.site(seen.variables[name])
    audit_elements(ours, seen, site, conditional_of(seen, site.variable).log_kernel, states)


def write_conjugate(
    code: Code, site: Site, conditional: Conditional, factors: Sequence[Factor]
) -> None:
    x = site.variable
    if x.simplex:
        concentration, drawn = Buffer(x.size), drawing.holder(conditional.draw, x.shape)
        code.fill(concentration, Flat(site.element, conditional.parameters[0], x.shape))
        code.call(conditional.draw, RNG, drawn, x.shape[-1], concentration)
        drawing.assign(code, x, Tensor.reading(drawn, x.shape))
    elif conditional.is_exact:
        drawn = drawing.holder(conditional.draw, ())
        with code.loop(site.element, writes=[x, drawn]) as index:
            code.store(drawn, "0", drawing.drawn(code, conditional.draw, *conditional.parameters))
            drawing.settle(code, x, site.element, index, Read(drawn, ZERO))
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
    element = x, ELEMENT, x.lower, x.upper, x.packing
    fallback.run(kernel_routine(slicing.update_one, RNG, STATUS, *routines, *element), ELEMENT)
    trial = drawing.holder(conditional.draw, ())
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
                code.store(x, index, code.stored(value, x))
                code.line("break")
        with code.block("else"):
            code.run(fallback.routine(seldom=True), index)
