"""What a graph's value depends on, as opposed to its shape."""

from collections.abc import Collection, Iterable
from types import UnionType

from pytensor.graph.basic import Variable
from pytensor.graph.traversal import walk
from pytensor.scalar.basic import Second
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i


def value_ancestors(
    graphs: Iterable[Variable], blockers: Collection[Variable] = ()
) -> set[Variable]:
    def inputs(variable: Variable) -> list[Variable]:
        node = variable.owner
        if node is None or variable in blockers or isinstance(node.op, Shape | Shape_i):
            return []
        fills_a_shape = isinstance(getattr(node.op, "scalar_op", None), Second)
        return node.inputs[1:] if fills_a_shape else node.inputs

    return set(walk(graphs, inputs))


def draws_random_numbers(graph: Variable) -> bool:
    return any(isinstance(x.type, RandomType) for x in value_ancestors([graph]))


def is_op(graph: Variable, kind: type | UnionType) -> bool:
    """Whether a graph ends in an operation of some class, be it elementwise or batched."""
    op = graph.owner and graph.owner.op
    return any(isinstance(x, kind) for x in (op, *(getattr(op, y, None) for y in _WRAPPED)))


_WRAPPED = ("scalar_op", "core_op")
