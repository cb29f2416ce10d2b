"""Rough counts of work, in multiplications. They compare updates, and never depend on a clock."""

import math
from collections.abc import Collection, Iterable

from custom_steps.symbolic.expressions import Computed, Expr, Read, Variable

SPARSE = 3  # A multiplication whose operands must first be looked up.
SERIAL = 3  # One that must wait for the last, so that vector instructions are no help.
DRAW = 50  # A variate of a standard family.
POLYA_GAMMA = 200
TRIAL_VALUE = 40  # What a kernel spends around one evaluation of a density.
PYTHON_CALL = 20_000
_FUNCTIONS = dict.fromkeys(("log_ndtr", "ndtr", "gammainc", "gammaincc", "betainc"), 60)
_FUNCTIONS |= dict.fromkeys(("gammaln", "digamma"), 20)
_FUNCTIONS |= dict.fromkeys(
    ("exp", "log", "expm1", "sigmoid", "softplus", "logaddexp", "sin", "cos", "tanh"), 8
)


def count(exprs: Iterable[Expr], moving: Collection[Variable] | None = None) -> float:
    """The operations in some expressions, or in those parts of them that `moving` enter."""

    def is_work(node: Expr) -> bool:
        return bool(node.variables) if moving is None else not node.variables.isdisjoint(moving)

    nodes = {node for expr in exprs for node in expr.walk(is_work) if is_work(node)}
    arrays = {n.source for n in nodes if isinstance(n, Read) and isinstance(n.source, Computed)}
    return sum(map(_of_an_array, arrays)) + sum(
        _FUNCTIONS.get(node.op, 1) * math.prod(axis.size for axis in node.loops) for node in nodes
    )


def _of_an_array(x: Computed) -> float:
    if subroutine := x.function.subroutine:
        return subroutine.operations
    if recurrence := x.function.recurrence:
        return SERIAL * count(step.value for step in recurrence.steps)
    return x.size**1.5 / 3 + PYTHON_CALL * (not x.function.is_compiled)
