"""The conditionals that `structure.conjugacy` finds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from custom_steps.audit.conditionals import audit_elements
from custom_steps.audit.densities import OurDensity
from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer
from custom_steps.compiler.source import ELEMENT
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import random, slicing
from custom_steps.structure import factors as fac
from custom_steps.structure.condensing import condensed
from custom_steps.structure.conjugacy import conjugate
from custom_steps.structure.factors import Declined, Factor
from custom_steps.structure.states import State
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ZERO, Expr, Flat, Read, Variable
from custom_steps.symbolic.rewriting import Substitution, gather
from custom_steps.updates import drawing, operations
from custom_steps.updates.conditional import Conditional, Integral
from custom_steps.updates.exact.family import Exact

_TRIES = 8


class Conjugate(Exact):
    """Each element's conditional is of a standard family."""

    draw_name = "Conjugate"

    def __init__(self, conditional: Conditional) -> None:
        super().__init__(conditional)
        self._require_trusted_factors()
        x, structure = conditional.variable, self.structure
        if x.discrete or conditional.is_relative:
            raise Declined("conjugacy is for the values of real variables")
        if structure.is_curved(x.name) and not structure.graphs.is_plain_simplex(x.name):
            raise Declined("its transform ties its elements together")
        self._site = conditional.site
        self.form = conjugate(self._site)
        self.operations = conditional.site_operations(0) + operations.DRAW * x.size

    def marginal(self, others: Sequence[Variable]) -> tuple[list[Factor], Integral | None]:
        """The joint density over the conditional, which is the same at any value."""
        site, name = self._site, self._site.variable.name
        factors, divisor = self.conditional.factors, self._log_density()
        if (centre := self.form.centre) is not None:
            if not all(x.discrete for x in others):  # Their scale may come very near to 0.
                raise Declined(f"to go without {name}, which is normal, use the family Gaussian")
            # Anywhere else, a small scale makes two huge squares, whose difference is lost.
            there = Substitution(variables={site.variable: partial(gather, centre, site.element)})
            factors = [replace(factor, value=there(factor.value)) for factor in factors]
            divisor = self.form.log_constant or ZERO
        quotient = Factor(name, site.element, alg.negate(divisor))
        return [*factors, *condensed(fac.resplit(quotient))], None

    def ordinate(self, code: Code) -> list[Flat]:
        density = Flat(self._site.element, self._log_density(), self._site.variable.shape)
        self.draw(code)
        return [density]

    def _log_density(self) -> Expr:
        if not self._site.independent:
            raise Declined(f"the elements of {self.conditional} depend on each other")
        return self.form.log_density(self._site.value)

    def audit(self, ours: OurDensity, states: Sequence[State]) -> None:
        audit_elements(ours, self.structure, self._site, self.form.log_kernel, states)

    def draw(self, code: Code) -> None:
        site, form, x = self._site, self.form, self._site.variable
        if x.simplex:
            concentration, drawn = Buffer(x.size), drawing.holder(form.draw, x.shape)
            code.fill(concentration, Flat(site.element, form.parameters[0], x.shape))
            code.call(form.draw, RNG, drawn, x.shape[-1], concentration)
            drawing.assign(code, x, Tensor.reading(drawn, x.shape))
        elif form.is_exact:
            drawn = drawing.holder(form.draw, ())
            with code.loop(site.element, writes=[x, drawn]) as index:
                code.store(drawn, "0", drawing.drawn(code, form.draw, *form.parameters))
                drawing.settle(code, x, site.element, index, Read(drawn, ZERO))
        else:
            self._draw_by_rejection(code)

    def _draw_by_rejection(self, code: Code) -> None:
        """Draw until a value is within bounds and is kept, and slice if a few tries fail.

        Whether they fail does not depend on the current value, so the mixture is a valid update.
        """
        site, form, x, fallback = self._site, self.form, self._site.variable, Code()
        # Setting the slices up costs a pass over the data, which a single element can put off.
        routines = self.conditional.site_routines(fallback if x.size == 1 else code, x)
        element = x, ELEMENT, x.lower, x.upper, x.packing
        fallback.run(kernel_routine(slicing.update_one, RNG, STATUS, *routines, *element), ELEMENT)
        trial = drawing.holder(form.draw, ())
        value = Read(trial, ZERO)
        keep = alg.exp(Substitution(nodes={site.value: value})(form.log_keep))
        with code.loop(site.element, writes=[x, trial]) as index:
            lower, upper = code.values(site.lower, site.upper)
            is_degenerate = code.test(form.is_degenerate)
            draw = drawing.drawn(code, form.draw, *form.parameters)
            with code.block(f"for _ in range({_TRIES})", writes=[trial]):
                with code.block(f"if {is_degenerate}"):  # It waits for the others to move.
                    code.line("break")
                code.store(trial, "0", draw)
                test = f"{lower} <= {code.value(value)} <= {upper}"
                if form.log_keep != ZERO:
                    test += f" and {code.invocation(random.uniform, RNG)} < {code.value(keep)}"
                with code.block(f"if {test}"):
                    code.store(x, index, code.stored(value, x))
                    code.line("break")
            with code.block("else"):
                code.run(fallback.routine().lazily(), index)
