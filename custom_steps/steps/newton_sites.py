"""Newton proposals for many independent elements at once."""

from __future__ import annotations

import numpy as np

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, Buffer
from custom_steps.compiler.source import ELEMENT, TUNING
from custom_steps.kernels import newton_sites, random
from custom_steps.steps import targets
from custom_steps.steps.base import Step
from custom_steps.steps.slice import write_slices
from custom_steps.structure.derivatives import derivative
from custom_steps.structure.factors import Declined, Factor
from custom_steps.structure.model import Structure
from custom_steps.structure.sites import Site
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Expr, Variable

_SLICED_WHILE_TUNING, _SLICED = 0.1, 0.03
_GOOD_ACCEPTANCE = 0.85


class NewtonSites(Step):
    """Update many independent elements at once, each by a Newton proposal of its own.

    Slices follow now and then, since such proposals are seldom accepted far out in a tail. They
    are more frequent where tuning finds many proposals refused.
    """

    statistics = ("accept",)
    conditional = "nearly Normal"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        own, slices, typical = self.variables(structure), Code(), f"{code.pointer(Buffer(1))}[0]"
        with targets.free_coordinates(code, structure, own, structure.factors, unbounded=True) as (
            (x,),
            factors,
        ):
            accepted = _write_proposals(code, x, factors)
        code.store(report, "0", accepted)
        with code.block(f"if {TUNING}"):
            code.line(f"{typical} += 0.05 * ({accepted} - {typical})")
        write_slices(slices, own[0], structure.factors)
        least = f"({_SLICED_WHILE_TUNING} if {TUNING} else {_SLICED})"
        share = f"max({least}, 3 * ({_GOOD_ACCEPTANCE} - {typical}))"
        with code.block(f"if {code.invocation(random.uniform, RNG)} < {share}"):
            code.run(slices.routine(seldom=True), TUNING)


def expansion(site: Site, height: Expr) -> list[Expr]:
    """A site's log density, slope and curvature. Raises `Declined` if it has no such expansion."""
    if not site.independent:
        raise Declined(f"the elements of {site.variable.name} depend on each other")
    slope = derivative(height, site.variable)
    return [height, slope, alg.negate(derivative(slope, site.variable))]


def _write_proposals(code: Code, x: Variable, factors: list[Factor]) -> str:
    site, n = targets.anchored_site(code, x, factors), x.size
    density = targets.staged(code, site.density, [x])
    _, *derivatives = expansion(site, density.value)
    taylor, expand = Buffer(6 * n), Code()
    expand.is_density = True
    with expand.loop(site.element) as i:
        allowed, slope, curvature, *terms = expand.values(
            density.allowed, *derivatives, *alg.terms(density.value)
        )
        height = f"select({allowed} != 0, {targets.less_rounding(expand, terms)}, -math.inf)"
        for k, value in enumerate((height, slope, curvature)):
            expand.store(taylor, f"{ELEMENT} + {expand.argument(k * n)} + {i}", value)
    work = taylor, Buffer(2 * n), Buffer(n, np.uint64)
    return code.let(
        code.result(kernel_routine(newton_sites.update, RNG, expand.routine(), x, *work))
    )
