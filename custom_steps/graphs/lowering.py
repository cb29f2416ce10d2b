"""Turn PyTensor graphs into scalar expressions.

What does not depend on the state is computed at once. An operation without a rule stays an array
function that PyTensor performs, so every graph can be lowered.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import singledispatch
from typing import Any

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import DeepCopyOp, TypeCastingOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import ScalarOp
from pytensor.scan.op import Scan
from pytensor.tensor import TensorType, basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp, Repeat
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.special import LogAddExp, LogSumExp

from custom_steps.graphs import tensors
from custom_steps.graphs.interpreter import Compiled, evaluate, perform, root_value
from custom_steps.graphs.scalar_ops import scalar_rule
from custom_steps.graphs.tensors import Tensor
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Array, ArrayFunction
from custom_steps.symbolic.rewriting import array_of, at_state

# Beyond these, scalar code would take longer to compile or to run than PyTensor's.
_MOST_NODES = 400
_LONGEST_LINEAR_CUMSUM = 1000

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

    def whole(self, graph: Variable, shape: tuple[int, ...] | None = None) -> Tensor:
        """The graph as one function that PyTensor compiles."""
        inputs = [root for root in graph_inputs([graph]) if root in self._inputs]
        arguments = [self._inputs[root] for root in inputs]
        if shape is None:
            values = dict(zip(inputs, map(self._example_of, arguments), strict=True))
            shape = np.shape(evaluate([graph], _typed(values))[0])
        function = Compiled(inputs, [graph])

        def compute(*arrays: Array) -> Array:
            return function(*_typed(dict(zip(inputs, arrays, strict=True))).values())[0]

        return tensors.computed(
            ArrayFunction(graph.name or "an expression", compute), arguments, shape
        )

    def _walk(
        self, outputs: Sequence[Variable], known: dict[Variable, Any], draw: Drawer | None
    ) -> list[Any]:
        def value(variable: Variable) -> Any:
            return known[variable] if variable in known else root_value(variable)

        for node in list(toposort(outputs, blockers=known)):
            results = self._node(node, [value(variable) for variable in node.inputs], draw)
            known.update(zip(node.outputs, results, strict=True))
        return [value(output) for output in outputs]

    def _node(self, node: Apply, inputs: list[Any], draw: Drawer | None) -> list[Any]:
        op = node.op
        if isinstance(op, RandomVariable):
            if draw is None:
                raise NotImplementedError("a random variable is left in the graph")
            return [inputs[0], draw(node, inputs)]
        moving = any(isinstance(x, Tensor) for x in inputs)
        if moving and (result := _rule(op, node, inputs)) is not None:
            return result if isinstance(result, list) else [result]
        if isinstance(op, OpFromGraph):
            known = dict(zip(op.inner_inputs, inputs, strict=True))
            return self._walk(op.inner_outputs, known, draw)
        if any(isinstance(x.type, RandomType) for x in node.inputs):
            raise NotImplementedError(f"{op} draws random numbers")
        return self._opaque(node, inputs) if moving else perform(node, inputs)

    def _opaque(self, node: Apply, inputs: list[Any]) -> list[Tensor]:
        moving = {i: x for i, x in enumerate(inputs) if isinstance(x, Tensor)}
        fixed_loop = isinstance(node.op, Scan) and not node.op.info.as_while and 0 not in moving
        shaped_by_values = not (fixed_loop or isinstance(node.op, Elemwise | CumOp)) and any(
            np.dtype(node.inputs[i].dtype).kind != "f" for i in moving
        )
        if shaped_by_values or not all(isinstance(x.type, TensorType) for x in node.outputs):
            raise NotImplementedError(f"the shape of {node.op} may depend on the state")

        def run(*arrays: Array) -> list[Any]:
            given = dict(zip(moving, arrays, strict=True))
            typed = {i: np.asarray(x, node.inputs[i].dtype) for i, x in given.items()}
            return perform(node, [typed.get(i, x) for i, x in enumerate(inputs)])

        try:
            examples = run(*map(self._example_of, moving.values()))
        except (ValueError, AssertionError) as error:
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


def _typed(values: Mapping[Variable, Array]) -> dict[Variable, Array]:
    return {variable: np.asarray(value, variable.dtype) for variable, value in values.items()}


@singledispatch
def _rule(op: Op, node: Apply, inputs: list[Any]) -> Any:
    """The node's output, given that some input is a `Tensor`. None if there is no rule."""
    return None


def _require_known(values: Sequence[Any]) -> None:
    if any(isinstance(value, Tensor) for value in values):
        raise NotImplementedError("a shape or a slice depends on the state")


@_rule.register
def _(op: Shape | Shape_i, node: Apply, inputs: list[Any]) -> Array:
    shape = np.array(inputs[0].shape, dtype=np.int64)
    return shape if isinstance(op, Shape) else np.asarray(shape[op.i])


@_rule.register
def _(op: Elemwise | ScalarOp, node: Apply, inputs: list[Any]) -> Any:
    scalar_op = op.scalar_op if isinstance(op, Elemwise) else op
    operands = list(map(Tensor.of, inputs))
    if type(scalar_op).__name__ == "Second":
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        filler = inputs[1]
        return filler.broadcast(shape) if isinstance(filler, Tensor) else np.full(shape, filler)
    rule = scalar_rule(scalar_op, node)
    return rule and tensors.elementwise(rule, *operands)


@_rule.register
def _(op: CAReduce, node: Apply, inputs: list[Any]) -> Tensor | None:
    folds = {
        "Add": "add",
        "Mul": "mul",
        "Maximum": "max",
        "Minimum": "min",
        "AND": "and",
        "OR": "or",
    }
    fold = folds.get(type(op.scalar_op).__name__)
    (x,) = inputs
    if fold in ("and", "or"):
        x = tensors.elementwise(alg.truth, x)
    return tensors.reduced(fold, x, _axes(op.axis, x)) if fold else None


def _axes(axis: Sequence[int] | None, tensor: Tensor) -> list[int]:
    ndim = len(tensor.shape)
    return list(range(ndim)) if axis is None or not ndim else [dim % ndim for dim in axis]


@_rule.register
def _(op: LogSumExp, node: Apply, inputs: list[Any]) -> Tensor:
    return tensors.reduced("logaddexp", inputs[0], _axes(op.axis, inputs[0]))


@_rule.register
def _(op: LogAddExp, node: Apply, inputs: list[Any]) -> Tensor | None:
    if len(inputs) != 2:
        return None
    return tensors.elementwise(lambda *x: alg.apply("logaddexp", *x), *map(Tensor.of, inputs))


@_rule.register
def _(op: CheckAndRaise, node: Apply, inputs: list[Any]) -> Tensor:
    failed = -math.inf if isinstance(op, CheckParameterValue) else math.nan
    return tensors.elementwise(
        lambda value, *checks: alg.where(alg.all_of(*checks), value, failed),
        *map(Tensor.of, inputs),
    )


@_rule.register(basic.ScalarFromTensor | basic.TensorFromScalar | SpecifyShape)
@_rule.register(DeepCopyOp | TypeCastingOp)
def _(op: Op, node: Apply, inputs: list[Any]) -> Any:
    return inputs[0]


@_rule.register
def _(op: basic.Alloc, node: Apply, inputs: list[Any]) -> Tensor:
    _require_known(inputs[1:])
    return inputs[0].broadcast(tuple(map(int, inputs[1:])))


@_rule.register
def _(
    op: DimShuffle | Reshape | basic.ExtractDiag | Repeat, node: Apply, inputs: list[Any]
) -> Tensor:
    x, *rest = inputs
    _require_known(rest)
    return x.rearranged(perform(node, [x.positions(), *rest])[0])


@_rule.register
def _(op: basic.Split, node: Apply, inputs: list[Any]) -> list[Tensor]:
    x, *rest = inputs
    _require_known(rest)
    return [x.rearranged(part) for part in perform(node, [x.positions(), *rest])]


@_rule.register
def _(op: basic.Join | basic.MakeVector, node: Apply, inputs: list[Any]) -> Tensor:
    parts = list(map(Tensor.of, inputs))
    if isinstance(op, basic.MakeVector):
        return tensors.patchwork(parts, np.stack)
    return tensors.patchwork(parts, lambda arrays: np.concatenate(arrays, op.axis))


def _index(op: Any, entries: Sequence[Any]) -> tuple[Any, ...]:
    index = subtensor.unflatten_index_variables(entries, op.idx_list)
    _require_known(
        [end for s in index if isinstance(s, slice) for end in (s.start, s.stop, s.step)]
    )
    return index


@_rule.register
def _(
    op: subtensor.Subtensor | subtensor.AdvancedSubtensor, node: Apply, inputs: list[Any]
) -> Tensor:
    if any(index.dtype == "bool" for index in node.inputs[1:]):
        _require_known(inputs[1:])
    return tensors.indexed(Tensor.of(inputs[0]), _index(op, inputs[1:]))


@_rule.register(subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor)
def _(op: Any, node: Apply, inputs: list[Any]) -> Tensor | None:
    if op.set_instead_of_inc or any(index.dtype == "bool" for index in node.inputs[2:]):
        _require_known(inputs[2:])
    if getattr(op, "ignore_duplicates", False):
        return None
    x, y, index = Tensor.of(inputs[0]), Tensor.of(inputs[1]), _index(op, inputs[2:])

    def assign(arrays: list[Array]) -> Array:
        result = arrays[0].copy()
        result[index] = arrays[1]
        return result

    if op.set_instead_of_inc:
        return tensors.patchwork([x, y], assign)
    return tensors.elementwise(alg.add, x, tensors.scattered(y, index, x.shape))


@_rule.register
def _(op: Dot, node: Apply, inputs: list[Any]) -> Tensor:
    return tensors.matmul(*map(Tensor.of, inputs))


@_rule.register
def _(op: CumOp, node: Apply, inputs: list[Any]) -> Tensor | None:
    (x,) = inputs
    rows = np.moveaxis(x.positions(), op.axis, -1)
    length = rows.shape[-1]
    if length * x.size > _LONGEST_LINEAR_CUMSUM**2:
        return None
    neutral = 0.0 if op.mode == "add" else 1.0
    earlier = tensors.elementwise(
        lambda counted, value: (
            alg.mul(counted, value) if op.mode == "add" else alg.where(counted, value, neutral)
        ),
        Tensor.of(np.tri(length)),
        x.rearranged(rows[..., None, :]),
    )
    running = tensors.reduced(op.mode, earlier, [rows.ndim])
    return running.rearranged(np.moveaxis(running.positions(), -1, op.axis))


def _or_nan(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    def compute(matrices: Array) -> Array:
        try:
            return function(matrices)
        except np.linalg.LinAlgError:
            return np.full(matrices.shape, np.nan)

    return compute


_CHOLESKY = ArrayFunction("cholesky", _or_nan(np.linalg.cholesky), "linalg.cholesky_stack")
_INVERSE = ArrayFunction("inverse", _or_nan(np.linalg.inv), "linalg.inverse_stack")


def _matrix_function(function: ArrayFunction, matrices: Any) -> Tensor:
    if isinstance(matrices, Tensor):
        return tensors.computed(function, [matrices], matrices.shape)
    return Tensor.of(function.compute(np.asarray(matrices, dtype=float)))


@_rule.register
def _(op: Blockwise, node: Apply, inputs: list[Any]) -> Tensor | None:
    core = op.core_op
    match type(core).__name__:
        case "Dot":
            return tensors.matmul(*map(Tensor.of, inputs))
        case "MatrixInverse":
            return _matrix_function(_INVERSE, inputs[0])
        case "Cholesky" if core.lower:
            return _matrix_function(_CHOLESKY, inputs[0])
        case "Solve" if core.assume_a == "gen":
            return _solve(*inputs, ndim=core.b_ndim)
        case "SolveTriangular" if not core.unit_diagonal:
            a, b = inputs
            half = np.tri(np.shape(a)[-1] if not isinstance(a, Tensor) else a.shape[-1])
            half = half if core.lower else half.T
            a = (
                tensors.elementwise(alg.mul, a, Tensor.of(half))
                if isinstance(a, Tensor)
                else a * half
            )
            return _solve(a, b, ndim=core.b_ndim)
    return None


def _solve(a: Any, b: Any, *, ndim: int) -> Tensor:
    """Written with the inverse, which leaves the result visibly linear in `b`."""
    inverse, right = _matrix_function(_INVERSE, a), Tensor.of(b)
    if ndim == 2:
        return tensors.matmul(inverse, right)
    columns = tensors.matmul(inverse, Tensor((*right.shape, 1), right.at))
    return Tensor(columns.shape[:-1], columns.at)
