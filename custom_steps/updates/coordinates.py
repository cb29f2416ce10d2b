"""Between natural values and PyMC's unconstrained coordinates for them."""

from collections.abc import Collection

from custom_steps.compiler.code import Code
from custom_steps.kernels.packing import UNIT
from custom_steps.structure.model import Structure
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, Expr, Variable
from custom_steps.updates.drawing import stored_bounds


def transformed(structure: Structure, names: Collection[str]) -> list[str]:
    """Those of the named variables that have a transform, parents first."""
    return [n for n in structure.variables if n in names and structure.has_chart(n)]


def recoded(structure: Structure, names: Collection[str]) -> list[str]:
    """Those that a point does not hold as a chain does, as they are transformed or packed."""
    variables = structure.variables
    return [n for n in variables if n in names and (structure.has_chart(n) or variables[n].packing)]


def encode(code: Code, structure: Structure, names: Collection[str]) -> None:
    """Set the named variables' coordinates from their natural values."""
    for name in recoded(structure, names):
        chart = structure.chart(name)
        code.fill(chart.coordinates, chart.forward.flat)


def decode(code: Code, structure: Structure, names: Collection[str]) -> None:
    """Set the named variables from their coordinates."""
    for name in recoded(structure, names):
        variable, flat = structure.variables[name], structure.chart(name).backward.flat
        with code.loop(flat.axis) as index:
            lower, upper = code.values(*stored_bounds(variable, flat.axis))
            value = code.stored(_at_most_one(flat.value, variable), variable)
            code.store(variable, index, f"min(max({value}, {lower}), {upper})")


def _at_most_one(value: Expr, variable: Variable) -> Expr:
    """A share of a sum may round to just above one."""
    if variable.packing == UNIT and value.bounds.high > 1:
        return alg.where(alg.less(value, ONE), value, ONE)
    return value
