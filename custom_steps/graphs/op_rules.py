"""A rule for each PyTensor operation that has a scalar form."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, singledispatch
from typing import Any

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.ops import DeepCopyOp, TypeCastingOp
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import ScalarOp
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp, Repeat
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.sort import ArgSortOp, SortOp
from pytensor.tensor.special import LogAddExp, LogSoftmax, LogSumExp, Softmax

from custom_steps.graphs import sorting, tensors
from custom_steps.graphs.interpreter import IfElse, perform
from custom_steps.graphs.recurrences import running
from custom_steps.graphs.scalar_ops import as_dtype, jumps, scalar_rule
from custom_steps.graphs.spans import MovingShape, in_runs
from custom_steps.graphs.tensors import Tensor
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Array, ArrayFunction, Const

_LONGEST_LINEAR_CUMSUM = 100  # As sums it is visibly linear, but it takes quadratic time.

# The operations whose results may not fit their type. The others only move elements about.
_ARITHMETIC = (
    *(Elemwise, ScalarOp, CAReduce, Dot, Blockwise, CumOp),
    *(subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor),
)


@singledispatch
def lower_op(op: Op, node: Apply, inputs: list[Any]) -> Any:
    """The node's output, or a list of them, as if every type were a real one."""
    return None


def lower_node(node: Apply, inputs: list[Any], *, literally: bool = False) -> list[Any] | None:
    """The node's outputs, given that some input is a `Tensor`. None if there is no rule."""
    moving = [x for x in inputs if isinstance(x, Tensor)]
    is_discrete = all(x.literal for x in moving)
    if is_discrete and (literally or jumps(node)):
        inputs = [x.literal() if isinstance(x, Tensor) and x.literal else x for x in inputs]
    if literally and isinstance(node.op, Elemwise) and (rule := scalar_rule(node, literally=True)):
        result = tensors.elementwise(rule, *map(Tensor.of, inputs))
    elif (result := lower_op(node.op, node, inputs)) is None:
        return None
    results = result if isinstance(result, list) else [result]
    dtype = np.dtype(node.outputs[0].dtype)
    # A cumulative sum of booleans holds counts, whatever its type says.
    fits = dtype.kind == "f" or (dtype.kind == "b" and isinstance(node.op, CumOp))
    if isinstance(node.op, _ARITHMETIC) and not fits and isinstance(result, Tensor):
        results = [tensors.elementwise(lambda x: as_dtype(x, dtype), result)]
    if is_discrete and not literally:
        twins = cache(lambda: lower_node(node, inputs, literally=True))
        for i, x in enumerate(results):
            if isinstance(x, Tensor) and x.literal is None:
                x.literal = lambda i=i: twins()[i]  # type: ignore[misc, index]
    return results


def _require_known(values: Sequence[Any]) -> None:
    if any(isinstance(value, Tensor) for value in values):
        raise MovingShape


@lower_op.register
def _(op: Shape | Shape_i, node: Apply, inputs: list[Any]) -> Array:
    shape = np.array(inputs[0].shape, dtype=np.int64)
    return shape if isinstance(op, Shape) else np.asarray(shape[op.i])


@lower_op.register
def _(op: Elemwise | ScalarOp, node: Apply, inputs: list[Any]) -> Any:
    if type(getattr(op, "scalar_op", op)).__name__ == "Second":
        shape = np.broadcast_shapes(*(Tensor.of(x).shape for x in inputs))
        filler = inputs[1]
        return filler.broadcast(shape) if isinstance(filler, Tensor) else np.full(shape, filler)
    rule = scalar_rule(node)
    return rule and tensors.elementwise(rule, *map(Tensor.of, inputs))


@lower_op.register(IfElse)
def _(op: Any, node: Apply, inputs: list[Any]) -> list[Any]:
    condition, *branches = inputs
    pairs = list(zip(branches[: op.n_outs], branches[op.n_outs :], strict=True))
    if not isinstance(condition, Tensor):
        return [first if condition else second for first, second in pairs]
    if any(Tensor.of(first).shape != Tensor.of(second).shape for first, second in pairs):
        raise MovingShape
    return [tensors.elementwise(alg.where, condition, *map(Tensor.of, pair)) for pair in pairs]


@lower_op.register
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


@lower_op.register
def _(op: LogSumExp, node: Apply, inputs: list[Any]) -> Tensor:
    return tensors.reduced("logaddexp", inputs[0], _axes(op.axis, inputs[0]))


@lower_op.register
def _(op: Softmax | LogSoftmax, node: Apply, inputs: list[Any]) -> Tensor:
    (x,) = inputs
    axes = _axes(op.axis, x)
    total = tensors.reduced("logaddexp", x, axes)
    total = total.rearranged(np.expand_dims(total.positions(), tuple(axes)))
    logs = tensors.elementwise(alg.subtract, x, total)
    return logs if isinstance(op, LogSoftmax) else tensors.elementwise(alg.exp, logs)


@lower_op.register
def _(op: LogAddExp, node: Apply, inputs: list[Any]) -> Tensor | None:
    if len(inputs) != 2:
        return None
    return tensors.elementwise(lambda *x: alg.apply("logaddexp", *x), *map(Tensor.of, inputs))


@lower_op.register
def _(op: CheckAndRaise, node: Apply, inputs: list[Any]) -> Tensor:
    failed = -math.inf if isinstance(op, CheckParameterValue) else math.nan
    return tensors.elementwise(
        lambda value, *checks: alg.where(alg.all_of(*checks), value, failed),
        *map(Tensor.of, inputs),
    )


@lower_op.register(basic.ScalarFromTensor | basic.TensorFromScalar | SpecifyShape)
@lower_op.register(DeepCopyOp | TypeCastingOp)
def _(op: Op, node: Apply, inputs: list[Any]) -> Any:
    return inputs[0]


@lower_op.register
def _(op: basic.Alloc, node: Apply, inputs: list[Any]) -> Tensor:
    _require_known(inputs[1:])
    return inputs[0].broadcast(tuple(map(int, inputs[1:])))


@lower_op.register
def _(
    op: DimShuffle | Reshape | basic.ExtractDiag | Repeat, node: Apply, inputs: list[Any]
) -> Tensor:
    x, *rest = inputs
    if isinstance(op, Repeat) and isinstance(rest[0], Tensor):
        return _runs(Tensor.of(x), rest[0], op.axis)
    _require_known(rest)
    return x.rearranged(perform(node, [x.positions(), *rest])[0])


def _runs(values: Tensor, lengths: Tensor, axis: int) -> Tensor:
    """Each value repeated, where the lengths move but their sum does not, as at change points."""
    if lengths.size != values.shape[axis]:
        raise MovingShape
    runs = [values.rearranged(values.positions().take([k], axis)) for k in range(lengths.size)]
    each = [lengths.at(Const(k)) for k in range(lengths.size)]
    return in_runs(each, lambda _: runs, len(values.shape) - axis - 1)


@lower_op.register
def _(op: basic.Split, node: Apply, inputs: list[Any]) -> list[Tensor]:
    x, *rest = inputs
    _require_known(rest)
    return [x.rearranged(part) for part in perform(node, [x.positions(), *rest])]


@lower_op.register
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


@lower_op.register
def _(
    op: subtensor.Subtensor | subtensor.AdvancedSubtensor, node: Apply, inputs: list[Any]
) -> Tensor:
    if any(index.dtype == "bool" for index in node.inputs[1:]):
        _require_known(inputs[1:])
    return tensors.indexed(Tensor.of(inputs[0]), _index(op, inputs[1:]))


@lower_op.register(subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor)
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


@lower_op.register
def _(op: Dot, node: Apply, inputs: list[Any]) -> Tensor:
    return tensors.matmul(*map(Tensor.of, inputs))


@lower_op.register
def _(op: CumOp, node: Apply, inputs: list[Any]) -> Tensor:
    (x,) = inputs
    rows = np.moveaxis(x.positions(), op.axis, -1)
    length = rows.shape[-1]
    if length > _LONGEST_LINEAR_CUMSUM:
        result = running(op.mode, x.rearranged(np.moveaxis(rows, -1, 0)))
        return result.rearranged(np.moveaxis(result.positions(), 0, op.axis))
    neutral = 0.0 if op.mode == "add" else 1.0
    earlier = tensors.elementwise(
        lambda counted, value: (
            alg.mul(counted, value)
            if op.mode == "add" and value.finite
            else alg.where(counted, value, neutral)
        ),
        Tensor.of(np.tri(length)),
        x.rearranged(rows[..., None, :]),
    )
    result = tensors.reduced(op.mode, earlier, [rows.ndim])
    return result.rearranged(np.moveaxis(result.positions(), -1, op.axis))


@lower_op.register
def _(op: SortOp | ArgSortOp, node: Apply, inputs: list[Any]) -> Tensor | None:
    (x,) = inputs
    if not 0 < x.shape[op.axis] <= sorting.LONGEST:
        return None
    return sorting.in_order(x, op.axis, gives_places=isinstance(op, ArgSortOp))


def _or_nan(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    def compute(matrices: Array) -> Array:
        try:
            return function(matrices)
        except np.linalg.LinAlgError:
            return np.full(matrices.shape, np.nan)

    return compute


_CHOLESKY = ArrayFunction(
    "cholesky", _or_nan(np.linalg.cholesky), "linalg.cholesky_stack", "linalg.cholesky_adjoint"
)
_INVERSE = ArrayFunction(
    "inverse", _or_nan(np.linalg.inv), "linalg.inverse_stack", "linalg.inverse_adjoint"
)
_LOWER_INVERSE = replace(_INVERSE, kernel="linalg.lower_inverse_stack")


def _matrix_function(function: ArrayFunction, matrices: Any) -> Tensor:
    if isinstance(matrices, Tensor):
        return tensors.computed(function, [matrices], matrices.shape)
    return Tensor.of(function.compute(np.asarray(matrices, dtype=float)))


@lower_op.register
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
            return _solve(_matrix_function(_INVERSE, inputs[0]), inputs[1], core.b_ndim)
        case "SolveTriangular" if not core.unit_diagonal:
            return _solve(_triangular_inverse(inputs[0], core.lower), inputs[1], core.b_ndim)
        case "CholeskySolve":
            root = _triangular_inverse(inputs[0], core.lower)
            first, second = (root, _transposed(root)) if core.lower else (_transposed(root), root)
            return _solve(second, _solve(first, inputs[1], core.b_ndim), core.b_ndim)
    return None


def _transposed(matrices: Any) -> Any:
    is_known = not isinstance(matrices, Tensor)
    return matrices.mT if is_known else matrices.rearranged(matrices.positions().mT)


def _triangular_inverse(a: Any, is_lower: bool) -> Tensor:
    if not is_lower:
        return _transposed(_triangular_inverse(_transposed(a), is_lower=True))
    half = np.tri(a.shape[-1])
    a = tensors.elementwise(alg.mul, a, Tensor.of(half)) if isinstance(a, Tensor) else a * half
    return _matrix_function(_LOWER_INVERSE, a)


def _solve(inverse: Tensor, b: Any, ndim: int) -> Tensor:
    """Written with the inverse, which leaves the result visibly linear in `b`."""
    right = Tensor.of(b)
    if ndim == 2:
        return tensors.matmul(inverse, right)
    columns = tensors.matmul(inverse, Tensor((*right.shape, 1), right.at))
    return Tensor(columns.shape[:-1], columns.at)
