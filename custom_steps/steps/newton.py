"""A block move for the coefficients of generalised linear models."""

from __future__ import annotations

import numpy as np

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Routine
from custom_steps.compiler.source import TUNING
from custom_steps.kernels import newton
from custom_steps.steps.base import Step
from custom_steps.steps.targets import Block
from custom_steps.structure.derivatives import partials
from custom_steps.structure.factors import Factor
from custom_steps.structure.links import links_of
from custom_steps.structure.model import Structure
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Axis, Expr


class Newton(Step):
    """Propose from the normal that matches the conditional's gradient and typical curvature.

    This is Gamerman's (1997) proposal with the weights fixed after tuning, which makes a sweep
    linear in the number of coefficients.
    """

    statistics = ("accept",)
    conditional = "nearly Normal"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        block = Block(self.variables(structure), structure.factors)
        links_of(block.variables, block.factors)
        n = block.size
        gradient, factor = Buffer(n), Buffer(n * n, initial=100 * np.eye(n).ravel())
        work, count = Buffer(n * max(n, 3)), Buffer(1, np.int64)
        arrays = _density_and_gradient(block, gradient), block.position, gradient, factor
        move = Code()
        with move.block(f"if {TUNING} or {move.pointer(count)}[0] == 0"):
            move.call(newton.tune, *arrays, Buffer(n * n), work, count)
        move.store(report, "0", move.invocation(newton.update, RNG, STATUS, *arrays, work))
        block.load(code)
        code.run(move.routine(), TUNING)


def _density_and_gradient(block: Block, gradient: Buffer) -> Routine:
    code = block.start_density()
    with code.loop(Axis(block.size)) as index:
        code.store(gradient, index, "0.0")
    by_rows: dict[Axis, list[Factor]] = {}
    for factor in block.factors:
        by_rows.setdefault(factor.rows, []).append(factor)
    density = code.let("0.0")
    for rows, factors in by_rows.items():
        with code.loop(rows):
            value = alg.add(*(factor.value for factor in factors))
            code.line(f"{density} += {code.value(value)}")
            _add_gradient(code, block, gradient, value)
    return code.routine(density)


def _add_gradient(code: Code, block: Block, gradient: Buffer, value: Expr) -> None:
    offsets = dict(zip(block.variables, block.offsets, strict=False))
    for part in partials(value, block.variables):
        with code.loops(part.inner):
            at = alg.combine(lambda i, part=part: i + offsets[part.read.source], part.read.position)
            code.line(f"{code.pointer(gradient)}[{code.position(at)}] += {code.value(part.slope)}")
