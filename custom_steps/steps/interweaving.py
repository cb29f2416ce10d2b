"""Steps that move an effect together with its scale, or with coefficients."""

from __future__ import annotations

import math

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer
from custom_steps.compiler.source import TUNING
from custom_steps.graphs.tensors import Tensor
from custom_steps.steps.base import Step
from custom_steps.steps.gaussian import Solver
from custom_steps.steps.slice import write_slices
from custom_steps.structure.factors import Declined
from custom_steps.structure.gaussian import GaussianSystem, is_quadratic, is_unbounded
from custom_steps.structure.model import Structure
from custom_steps.structure.symmetries import Move, rescaling, shifting
from custom_steps.symbolic.expressions import Axis


class Rescale(Step):
    """Stretch the first variable, an effect, and change the second, its scale, to match."""

    conditional = "interweaving"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        effect, scale = self.variables(structure)
        move = _required(self, rescaling(effect, structure.factors, [scale]))
        travel = Buffer(1, initial=1.0)
        # Where the data pin the effects down, the centred update alone moves the scale further.
        worthwhile = 0.4 / math.sqrt(2 * effect.size) if move.centred else 0.0
        moving = Code()
        _write_move(moving, structure, move)
        with code.block(f"if {TUNING} or {code.pointer(travel)}[0] >= {code.argument(worthwhile)}"):
            code.run(moving.routine(), TUNING)
        with code.block(f"if {TUNING}"):
            mean, stretch = f"{code.pointer(travel)}[0]", f"{code.pointer(move.amount)}[0]"
            code.line(f"{mean} += 0.01 * (abs(math.log({stretch})) - {mean})")


class Shift(Step):
    """Shift the first variable, an effect, against the others, which it is confounded with."""

    conditional = "interweaving"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        effect, *partners = self.variables(structure)
        _write_move(code, structure, _required(self, shifting(effect, partners, structure.factors)))


def _required(step: Step, move: Move | None) -> Move:
    if move is None:
        raise Declined(f"{step!r} no longer fits the model: make a new plan")
    return move


def _write_move(code: Code, structure: Structure, move: Move) -> None:
    amount, factors = move.amount, move.factors(structure.factors)
    with code.loop(Axis(amount.size)) as index:
        code.store(amount, index, repr(move.identity))
    if is_unbounded(amount) and is_quadratic([amount], factors):
        Solver(GaussianSystem([amount], factors)).draw(code)
    else:
        write_slices(code, amount, factors)
    # Each new value reads only its own old one, and variables that do not move.
    for variable, at in move.moved.items():
        code.fill(variable, Tensor(variable.shape, at).flat)
