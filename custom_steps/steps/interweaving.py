"""Steps that move an effect together with its scale, or with coefficients."""

from __future__ import annotations

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer
from custom_steps.graphs.tensors import Tensor
from custom_steps.steps.base import Step
from custom_steps.steps.gaussian import Solver
from custom_steps.steps.slice import write_slices
from custom_steps.steps.watching import run_if_useful
from custom_steps.structure.factors import Declined, Factor
from custom_steps.structure.gaussian import GaussianSystem, is_quadratic, is_unbounded
from custom_steps.structure.model import Structure
from custom_steps.structure.symmetries import Move, rescaling, shifting
from custom_steps.symbolic.expressions import Axis, Variable

_FEW_ROWS_PER_ELEMENT = 5


class Rescale(Step):
    """Stretch the first variable, an effect, and change the second, its scale, to match."""

    conditional = "interweaving"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        effect, scale = self.variables(structure)
        move = _required(self, rescaling(effect, structure.factors, [scale]))
        _write_move(code, structure, move, [scale])


class Shift(Step):
    """Shift the first variable, an effect, against the others, which it is confounded with."""

    conditional = "interweaving"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        effect, *partners = self.variables(structure)
        move = _required(self, shifting(effect, partners, structure.factors))
        _write_move(code, structure, move, partners)


def _required(step: Step, move: Move | None) -> Move:
    if move is None:
        raise Declined(f"{step!r} no longer fits the model: make a new plan")
    return move


def _write_move(code: Code, structure: Structure, move: Move, partners: list[Variable]) -> None:
    factors = move.factors(structure.factors)
    if not move.centred:
        _write_transformation(code, move, factors)
        return
    # Where the data pin the effects down, the centred updates alone move the partners further.
    size = max(variable.size for variable in move.moved)
    is_dear = sum(factor.rows.size for factor in factors) > _FEW_ROWS_PER_ELEMENT * size
    _write_transformation(moving := Code(), move, factors)
    run_if_useful(code, partners, moving, 0.7 if is_dear else 0.16)


def _write_transformation(code: Code, move: Move, factors: list[Factor]) -> None:
    amount = move.amount
    with code.loop(Axis(amount.size)) as index:
        code.store(amount, index, repr(move.identity))
    if is_unbounded(amount) and is_quadratic([amount], factors):
        Solver(GaussianSystem([amount], factors)).draw(code)
    else:
        write_slices(code, amount, factors)
    # Each new value reads only its own old one, and variables that do not move.
    for variable, at in move.moved.items():
        code.fill(variable, Tensor(variable.shape, at).flat)
