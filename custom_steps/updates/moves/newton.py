"""Newton proposals for many independent elements at once."""

import numpy as np

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, Buffer, Record
from custom_steps.compiler.source import ELEMENT
from custom_steps.kernels import newton
from custom_steps.structure.derivatives import derivative
from custom_steps.structure.factors import Declined
from custom_steps.symbolic import algebra as alg
from custom_steps.updates import densities
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.move import ACCEPTANCE, Move, Trait
from custom_steps.updates.moves.hamiltonian import require_unbounded
from custom_steps.updates.operations import DRAW

_EVALUATIONS = 3  # Two expansions, whose derivatives share most of their work with the density.


class Newton(Move):
    """Propose each element from the normal that matches its slope and curvature (Gamerman, 1997).

    Such proposals are seldom accepted far out in a tail, so it needs slices now and then.
    """

    traits = Trait.NEEDS_GRADIENT | Trait.PARTIAL
    statistics, fallback_share = ACCEPTANCE, 0.025

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        with conditional.freed(code, unbounded=True) as free:
            require_unbounded(free)
            x, n = free.variable, free.size
            site = densities.anchored_site(code, x, free.factors)
            if not site.independent:
                raise Declined(f"the elements of {x.name} depend on each other")
            density = densities.staged(code, site.density, [x])
            slope = derivative(density.value, x)
            parts = density.allowed, slope, alg.negate(derivative(slope, x))
            taylor, expand = Buffer(6 * n), Code()
            expand.is_density = True
            with expand.loop(site.element) as i:
                allowed, *values = expand.values(*parts, *alg.terms(density.value))
                height = densities.less_rounding(expand, values[2:])
                for k, text in enumerate(
                    [f"select({allowed} != 0, {height}, -math.inf)", *values[:2]]
                ):
                    expand.store(taylor, f"{ELEMENT} + {expand.argument(k * n)} + {i}", text)
            work = taylor, Buffer(2 * n), Buffer(n, np.uint64)
            update = kernel_routine(newton.update, RNG, expand.routine(), x, *work)
            code.assign(report, "accept", code.run(update))

    def operations(self, conditional: Conditional) -> float:
        return conditional.site_operations(_EVALUATIONS) + DRAW * conditional.size
