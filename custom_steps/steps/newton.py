"""A block move for the coefficients of generalised linear models."""

from __future__ import annotations

import numpy as np

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Routine
from custom_steps.compiler.source import ELEMENT, LONGEST_LITERAL, TUNING
from custom_steps.kernels import newton, random
from custom_steps.steps.base import Step
from custom_steps.steps.slice import write_slices
from custom_steps.steps.targets import Block, anchored_site, staged
from custom_steps.structure.derivatives import LINKS, derivative, partials
from custom_steps.structure.factors import Declined, Density
from custom_steps.structure.links import links_of
from custom_steps.structure.model import Structure
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, Axis, Const, Read, Variable
from custom_steps.symbolic.rewriting import total

_SLICED_WHILE_TUNING, _SLICED = 0.2, 0.05


class Newton(Step):
    """Propose from the normal that matches the conditional's gradient and typical curvature.

    This is Gamerman's (1997) proposal with the weights fixed after tuning, which makes a sweep
    linear in the number of coefficients.
    """

    statistics = ("accept",)
    conditional = "nearly Normal"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        block = Block(self.variables(structure), structure.factors)
        n = block.size
        gradient, factor = Buffer(n), Buffer(n * n, initial=100 * np.eye(n).ravel())
        work, count = Buffer(n * max(n, 3)), Buffer(1, np.int64)
        arrays = _density_and_gradient(code, block, gradient), block.position, gradient, factor
        block.load(code)
        with code.block(f"if {TUNING} or {code.pointer(count)}[0] == 0"):
            code.run(kernel_routine(newton.tune, *arrays, Buffer(n * n), work, count))
        code.store(
            report, "0", code.result(kernel_routine(newton.update, RNG, STATUS, *arrays, work))
        )


def _density_and_gradient(code: Code, block: Block, gradient: Buffer) -> Routine:
    """One pass over the rows for the links' slopes, then one for each product with data."""
    links, factors = links_of(block.variables, block.factors)
    routine = block.start_density()
    density = routine.let(routine.value(Density.of(factors).value))
    shares = [(f.rows, part) for f in factors for part in partials(f.value, block.variables)]
    for link in links:
        rows, slopes = link.factor.rows, Variable("slopes", [link.factor.rows.size])
        eta = staged(code, Density(ONE, link.predictor), block.variables).value
        with routine.loop(rows) as row:
            value, slope = routine.values(
                *(alg.mul(link.weight, f) for f in (alg.apply(link.op, eta), LINKS[link.op](eta)))
            )
            routine.line(f"{density} += {value}")
            routine.store(slopes, row, slope)
        shares += [
            (rows, part) for part in partials(eta, block.variables, Read(slopes, rows.index))
        ]
    with routine.loop(Axis(block.size)) as index:
        routine.store(gradient, index, "0.0")
    offsets = dict(zip(block.variables, block.offsets, strict=False))
    for rows, part in shares:
        loops, share = [rows, *part.inner], part.slope
        if rows not in part.read.loops and all(axis.size <= LONGEST_LITERAL for axis in part.inner):
            loops, share = list(part.inner), total("add", rows, share)
        with routine.loops(loops):
            at = alg.combine(np.add, part.read.position, Const(offsets[part.read.variable]))
            routine.accumulate(gradient, routine.position(at), routine.value(share))
    return routine.routine(density)


class NewtonSites(Step):
    """Update many independent elements at once, each by a Newton proposal of its own.

    Slices follow now and then, since such proposals are seldom accepted far out in a tail.
    """

    statistics = ("accept",)
    conditional = "nearly Normal"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        (x,) = self.variables(structure)
        links_of([x], structure.factors)
        site, n, slices = anchored_site(code, x, structure.factors), x.size, Code()
        if not site.independent:
            raise Declined(f"the elements of {x.name} are no longer independent: make a new plan")
        height = staged(code, site.density, [x]).value
        slope = derivative(height, x)
        taylor, expand = Buffer(6 * n), Code()
        with expand.loop(site.element) as i:
            for k, value in enumerate(
                expand.values(height, slope, alg.negate(derivative(slope, x)))
            ):
                expand.store(taylor, f"{ELEMENT} + {expand.argument(k * n)} + {i}", value)
        work = taylor, Buffer(2 * n), Buffer(n, np.uint64)
        accepted = code.let(
            code.result(kernel_routine(newton.update_sites, RNG, expand.routine(), x, *work))
        )
        code.store(report, "0", accepted)
        write_slices(slices, x, structure.factors)
        share = f"({_SLICED_WHILE_TUNING} if {TUNING} else {_SLICED})"
        with code.block(f"if {code.invocation(random.uniform, RNG)} < {share}"):
            code.run(slices.routine(seldom=True), TUNING)
