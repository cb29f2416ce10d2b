"""Turn PyTensor graphs into scalar expressions.

What does not depend on the state is computed at once. An operation without a rule stays an array
function that PyTensor performs, so every graph can be lowered.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.scan.op import Scan
from pytensor.tensor import TensorType
from pytensor.tensor.basic import ARange, Nonzero
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.extra_ops import CumOp, Unique
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from custom_steps.graphs import tensors
from custom_steps.graphs.interpreter import (
    Compiled,
    evaluate,
    is_truncated_count,
    perform,
    root_value,
)
from custom_steps.graphs.op_rules import lower_node
from custom_steps.graphs.recurrences import lower_scan
from custom_steps.graphs.spans import MovingShape, Span, lower_span
from custom_steps.graphs.tensors import Tensor
from custom_steps.symbolic.expressions import Array, ArrayFunction
from custom_steps.symbolic.rewriting import array_of, at_state

# Beyond this, scalar code would take longer to compile or to run than PyTensor's.
_MOST_NODES = 400

type Drawer = Callable[[Apply, list[Any]], Tensor]


class Lowering:
    """Lowers graphs of `inputs`. The `example` state gives the shapes that no rule knows."""

    def __init__(
        self, inputs: Mapping[Variable, Tensor], example: Callable[[], Mapping[Any, Array]]
    ) -> None:
        self._inputs = dict(inputs)
        self._example = example
        self._lowered: dict[Variable, Any] = dict(inputs)

    def __call__(self, graph: Variable) -> Tensor:
        """The graph as scalar expressions where it has such a form, or else as one function."""
        try:
            return self.strictly(graph)
        except NotImplementedError:
            return self.whole(graph)

    def strictly(self, graph: Variable, draw: Drawer | None = None) -> Tensor:
        """The graph as scalar expressions, its random variables being given by `draw`."""
        known = self._lowered if draw is None else dict(self._inputs)
        try:
            (result,) = map(Tensor.of, self._walk([graph], known, draw))
            nodes = sum(1 for _ in result.flat.value.walk())
        except RecursionError:
            nodes = _MOST_NODES + 1
        if nodes > _MOST_NODES:
            raise NotImplementedError("too large for scalar code")
        return result

    def literally(self, graph: Variable) -> Tensor:
        """The same, to the last digit if only discrete variables enter it."""
        tensor = self(graph)
        return tensor.literal() if tensor.literal else tensor

    def whole(self, graph: Variable, shape: tuple[int, ...] | None = None) -> Tensor:
        """The graph as one function that PyTensor compiles."""
        inputs = [root for root in graph_inputs([graph]) if root in self._inputs]
        arguments = [self._inputs[root] for root in inputs]
        shape = self.shape_of(graph) if shape is None else shape
        function = Compiled(inputs, [graph])

        def compute(*arrays: Array) -> Array:
            return function(*_typed(dict(zip(inputs, arrays, strict=True))).values())[0]

        return tensors.computed(
            ArrayFunction(graph.name or "an expression", compute), arguments, shape
        )

    def shape_of(self, graph: Variable) -> tuple[int, ...]:
        inputs = [root for root in graph_inputs([graph]) if root in self._inputs]
        values = {root: self._example_of(self._inputs[root]) for root in inputs}
        return np.shape(evaluate([graph], _typed(values))[0])

    def _walk(
        self, outputs: Sequence[Variable], known: dict[Variable, Any], draw: Drawer | None
    ) -> list[Any]:
        def value(variable: Variable) -> Any:
            return known[variable] if variable in known else root_value(variable)

        for node in list(toposort(outputs, blockers=known)):
            results = self._node(node, [value(variable) for variable in node.inputs], draw)
            known.update(zip(node.outputs, results, strict=True))
        if any(isinstance(value(output), Span) for output in outputs):
            raise MovingShape
        return [value(output) for output in outputs]

    def _node(self, node: Apply, inputs: list[Any], draw: Drawer | None) -> list[Any]:
        op = node.op
        if (result := lower_span(node, inputs, partial(self._node, draw=draw))) is not None:
            return [result]
        if isinstance(op, RandomVariable):
            if draw is None:
                raise NotImplementedError("a random variable is left in the graph")
            return [inputs[0], draw(node, inputs)]
        moving = any(isinstance(x, Tensor) for x in inputs)
        dtypes = (str(getattr(x, "dtype", "")) for x in (*node.inputs, *node.outputs))
        if moving and any(dtype.startswith("complex") for dtype in dtypes):
            raise NotImplementedError("complex numbers have no scalar form")
        if moving and (results := lower_node(node, inputs)) is not None:
            return results
        if is_truncated_count(node):
            raise NotImplementedError("PyMC's own draw fails in a far tail")
        if isinstance(op, OpFromGraph):
            known = dict(zip(op.inner_inputs, inputs, strict=True))
            return self._walk(op.inner_outputs, known, draw)
        if any(isinstance(x.type, RandomType) for x in node.inputs):
            raise NotImplementedError(f"{op} draws random numbers")
        if moving and isinstance(op, Scan) and not isinstance(self, _LoopBody):
            with suppress(NotImplementedError, RecursionError):
                return lower_scan(node, inputs, partial(_LoopBody({}, dict).outputs, op))
        return self._opaque(node, inputs) if moving else perform(node, inputs)

    def _opaque(self, node: Apply, inputs: list[Any]) -> list[Tensor]:
        moving = {i: x for i, x in enumerate(inputs) if isinstance(x, Tensor)}
        fixed_loop = isinstance(node.op, Scan) and not node.op.info.as_while and 0 not in moving
        shaped_by_values = not (fixed_loop or isinstance(node.op, Elemwise | CumOp)) and any(
            np.dtype(node.inputs[i].dtype).kind != "f" for i in moving
        )
        shaped_by_values |= isinstance(node.op, ARange | Nonzero | Unique)
        shaped_by_values |= isinstance(node.op, Scan) and not fixed_loop
        if shaped_by_values or not all(isinstance(x.type, TensorType) for x in node.outputs):
            raise NotImplementedError(f"the shape of {node.op} may depend on the state")

        def run(*arrays: Array) -> list[Any]:
            given = dict(zip(moving, arrays, strict=True))
            typed = {i: np.asarray(x, node.inputs[i].dtype) for i, x in given.items()}
            return perform(node, [typed.get(i, x) for i, x in enumerate(inputs)])

        try:
            examples = run(*map(self._example_of, moving.values()))
        except (ValueError, AssertionError, IndexError) as error:
            raise NotImplementedError(f"{node.op} fails at the example state") from error
        return [
            tensors.computed(
                ArrayFunction(str(node.op), lambda *arrays, i=i: run(*arrays)[i]),
                list(moving.values()),
                np.shape(example),
            )
            for i, example in enumerate(examples)
        ]

    def _example_of(self, tensor: Tensor) -> Array:
        flat, example = tensor.flat, self._example()
        # Scratch variables, such as a proposal's draws, have no example of their own.
        state = at_state(
            {v: example.get(v.name, np.full(v.size, 0.5)) for v in flat.value.variables}
        )
        return array_of(type(flat)(flat.axis, state(flat.value), flat.shape))


class _LoopBody(Lowering):
    """Lowers the inside of a scan, all of which must have a scalar form."""

    def outputs(self, op: Scan, inputs: list[Any]) -> list[Any]:
        if any(x.dtype != "float64" for x in op.inner_outputs):
            raise NotImplementedError("a history holds only reals")
        return self._walk(op.inner_outputs, dict(zip(op.inner_inputs, inputs, strict=True)), None)

    def _opaque(self, node: Apply, inputs: list[Any]) -> list[Tensor]:
        raise NotImplementedError(f"{node.op} has no scalar form")


def _typed(values: Mapping[Variable, Array]) -> dict[Variable, Array]:
    return {variable: np.asarray(value, variable.dtype) for variable, value in values.items()}
