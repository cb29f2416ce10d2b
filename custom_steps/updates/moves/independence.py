"""An independence sampler for a few correlated variables."""

import math

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Record, Routine
from custom_steps.compiler.source import ELEMENT, TUNING, VALUE
from custom_steps.kernels import independence, loop, slicing
from custom_steps.structure.factors import Declined
from custom_steps.symbolic.expressions import Variable
from custom_steps.updates.blocks import Block
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.gradients import taped_density
from custom_steps.updates.metrics import Dense
from custom_steps.updates.move import ACCEPTANCE, Move
from custom_steps.updates.moves.slices import slice_along
from custom_steps.updates.operations import DRAW, TRIAL_VALUE

_DEAR = 3000  # Operations, beside which the rest of a sweep is not worth a second move.


class Independence(Move):
    """Propose from a normal and a t that tuning fits to the density, in unbounded coordinates.

    Slices along the axes of that ellipse (Tibbits, Groendyke, Haran and Liechty, 2014) make up for
    the proposals that are refused. It needs no gradient.
    """

    statistics = ACCEPTANCE

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        if conditional.is_relative or any(x.discrete for x in conditional.variables):
            raise Declined("independent proposals are for the values of real variables")
        with conditional.freed(code, unbounded=True) as free:
            block, is_closed = Block(free), free.is_closed
            # Beside partners that are drawn anew, other modes are found without its help.
            tuning = independence.Tuning(
                conditional.is_full, _evaluations(conditional), is_closed, _moves(conditional)
            )
            code.run(_explore(block, taped_density(code, block), Record.of(tuning), report), TUNING)
        # Without a transform, only these slices can reach mass that lies very near a bound.
        for x in conditional.variables if conditional.is_full else ():
            if x.packing and not conditional.structure.has_chart(x.name):
                slice_along(code, x, *conditional.site_routines(code, x))

    def operations(self, conditional: Conditional) -> float:
        n = conditional.size
        return _evaluations(conditional) * (
            conditional.operations + TRIAL_VALUE + DRAW + n * (n + 10)
        )


def _moves(conditional: Conditional) -> int:
    return 1 if conditional.operations > _DEAR and conditional.is_closed else 2


def _evaluations(conditional: Conditional) -> float:
    """Where most proposals are accepted."""
    return 1.5 * _moves(conditional) + (not conditional.is_closed)


def _explore(block: Block, density: Routine, tuning: Record, report: Record) -> Routine:
    n, origin, prepare, along, code = block.size, Buffer(block.size), Code(), Code(), Code()
    metric = Dense(code, block, density, gradient=Buffer(0))
    ellipse, last = metric.ellipse, Buffer(n, initial=math.nan)
    shared = metric.geometry, ellipse.arrays
    with code.block(f"if {TUNING} and {code.invocation(independence.needs_a_fit, tuning)}"):
        saved = Buffer(n * (n + 2))
        fit = kernel_routine(independence.fit, RNG, *shared, ellipse.window, tuning, saved)
        code.run(fit.lazily())
    prepare.call(loop.copy, origin, block.position)
    along.call(slicing.move_along, block.position, origin, ellipse.axes, ELEMENT, VALUE)
    propose = kernel_routine(
        independence.update, RNG, STATUS, *shared, tuning, last, report, TUNING
    )
    with code.block(f"if {code.run(propose, TUNING)}"):
        distance = Variable("distance", [n])
        slice_along(code, distance, prepare.routine(), along.routine(along.run(density)))
    with code.block(f"if {TUNING}"):
        ellipse.learn(code, block.position)
    return code.routine()
