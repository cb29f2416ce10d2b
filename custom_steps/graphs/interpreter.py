"""Evaluate PyTensor graphs with NumPy, node by node, so that nothing has to be compiled."""

import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.truncated import TruncatedRV
from pymc.logprob.abstract import _logprob
from pymc.logprob.utils import CheckParameterValue, local_check_parameter_to_ninf_switch
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import AllocEmpty
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from custom_steps.interrupts import uninterrupted

type Values = Mapping[Variable, Any]

# The class has moved between releases of PyTensor.
IfElse: Any = type(pytensor.ifelse(pt.bscalar(), pt.scalar(), pt.scalar()).owner.op)


class Program:
    """Some graphs, in the order in which to compute them from `inputs`."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self.inputs, self.outputs = list(inputs), list(outputs)
        self.nodes = list(toposort(self.outputs, blockers=self.inputs))

    def __call__(self, *arguments: Any, rng: np.random.Generator | None = None) -> list[Any]:
        values = dict(zip(self.inputs, arguments, strict=True))

        def value(variable: Variable) -> Any:
            return values[variable] if variable in values else root_value(variable)

        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            for node in self.nodes:
                results = _perform(node, [value(variable) for variable in node.inputs], rng)
                for output, result in zip(node.outputs, results, strict=True):
                    values.setdefault(output, result)
        return [value(output) for output in self.outputs]


def evaluate(
    outputs: Sequence[Variable], values: Values, rng: np.random.Generator | None = None
) -> list[Any]:
    """The outputs' values. Random variables that `values` lacks are drawn from `rng`."""
    return Program(list(values), outputs)(*values.values(), rng=rng)


def root_value(variable: Variable) -> Any:
    if isinstance(variable, SharedVariable):
        return variable.get_value(borrow=True)
    if isinstance(variable, Constant):
        return variable.data
    raise ValueError(f"{variable} has no value: it is neither data nor a variable of this model")


def perform(
    node: Apply, inputs: Sequence[Any], rng: np.random.Generator | None = None
) -> list[Any]:
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return _perform(node, inputs, rng)


def _perform(node: Apply, inputs: Sequence[Any], rng: np.random.Generator | None) -> list[Any]:
    op: Any = node.op
    if isinstance(op, CheckParameterValue):
        return [inputs[0] if all(inputs[1:]) else np.full(np.shape(inputs[0]), -np.inf)]
    if isinstance(op, CAReduce) and np.ndim(inputs[0]) == 0:  # NumPy would refuse its axis.
        return list(inputs)
    if isinstance(op, AllocEmpty):
        return [np.zeros(inputs, dtype=op.dtype)]
    if isinstance(op, IfElse):
        return list(inputs[1 : 1 + op.n_outs] if inputs[0] else inputs[1 + op.n_outs :])
    if is_truncated_count(node):
        draw = _once_per_node(node, lambda: _TruncatedCounts(node))
        return [
            draw(inputs, _generator(rng)).astype(node.outputs[0].dtype),
            *[None] * (len(node.outputs) - 1),
        ]
    if isinstance(op, OpFromGraph):
        return _once_per_node(node, lambda: Program(op.inner_inputs, op.inner_outputs))(
            *inputs, rng=rng
        )
    if isinstance(op, RandomVariable):
        _, size, *parameters = inputs
        draw = op.rng_fn(_generator(rng), *parameters, None if size is None else tuple(size))
        return [inputs[0], np.asarray(draw, dtype=op.dtype)]
    if isinstance(op, HasInnerGraph) or type(op).perform is Op.perform:
        return _once_per_node(node, lambda: _compile_node(node))(*inputs, rng=rng)
    is_plain = isinstance(op, Elemwise) and not isinstance(op.scalar_op, HasInnerGraph)
    if is_plain and np.dtype(node.outputs[0].dtype).kind == "f":
        # NumPy would keep integers whole, and give 0 as the reciprocal of 2.
        inputs = [x if x.dtype.kind in "fc" else x.astype(float) for x in map(np.asarray, inputs)]
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    op.perform(node, list(inputs), storage)
    return [cell[0] for cell in storage]


def is_truncated_count(node: Apply) -> bool:
    if not isinstance(node.op, TruncatedRV):
        return False
    return np.dtype(untruncated(node).dtype).kind != "f"


def untruncated(node: Apply) -> Variable:
    return node.op.base_rv_op.make_node(*node.inputs[:-2]).default_output()


class _TruncatedCounts:
    """Draws by rejection, and else by weighing the values from the bound inwards."""

    _TRIES, _MOST_VALUES, _NEGLIGIBLE = 4, 10**8, -45.0

    def __init__(self, node: Apply) -> None:
        base, inputs = node.op.base_rv_op, [x.type() for x in node.inputs[:-2]]
        rv = base.make_node(*inputs).default_output()
        values = pt.tensor(dtype="int64", shape=(None,) * (rv.ndim + 1))
        self._draw = Program(inputs, [rv])
        self._logp = Program([values, *inputs], [_logprob(base, (values,), *inputs)])

    def __call__(self, inputs: Sequence[Any], rng: np.random.Generator) -> np.ndarray:
        *parameters, lower, upper = inputs
        (x,) = self._draw(*parameters, rng=rng)
        for _ in range(self._TRIES):
            if (inside := (lower <= x) & (x <= upper)).all():
                return x
            x = np.where(inside, x, self._draw(*parameters, rng=rng)[0])
        start, direction = np.clip(x, np.ceil(lower), np.floor(upper)), np.sign(lower - x)
        direction = np.where(start == x, 0, np.where(direction > 0, 1, -1))
        count = 32
        while count * x.size <= self._MOST_VALUES:
            values = (start + np.multiply.outer(np.arange(count), direction)).astype(np.int64)
            allowed = (lower <= values) & (values <= upper)
            weights = np.where(allowed, self._logp(values, *parameters)[0], -np.inf)
            if ((weights[-1] < weights.max(axis=0) + self._NEGLIGIBLE) | (direction == 0)).all():
                chosen = (weights + rng.gumbel(size=weights.shape)).argmax(axis=0)
                return np.take_along_axis(values, chosen[None], axis=0)[0]
            count *= 4
        raise ValueError("a truncated count has no possible value near its bound")


def _generator(rng: np.random.Generator | None) -> np.random.Generator:
    # Graphs of shapes can hold random variables whose values do not matter.
    return np.random.default_rng(0) if rng is None else rng


def _once_per_node[T](node: Apply, make: Callable[[], T]) -> T:
    if not hasattr(node.tag, "custom_steps_program"):
        node.tag.custom_steps_program = make()
    return node.tag.custom_steps_program


def _compile_node(node: Apply) -> Compiled:
    inputs = [x if isinstance(x, Constant) else x.type() for x in node.inputs]
    return Compiled(inputs, node.op.make_node(*inputs).outputs)


class Compiled:
    """Graphs compiled by PyTensor on first use, with its stabilising rewrites. Safe on threads."""

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], in_python: bool = False
    ) -> None:
        self._inputs, self._outputs, self._in_python = list(inputs), list(outputs), in_python
        self._lock, self._has_run = threading.Lock(), False

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self._inputs, self._outputs, self._in_python)

    @cached_property
    def _function(self) -> Callable[..., list[Any]]:
        checks_as_values = dfs_rewriter(local_check_parameter_to_ninf_switch)
        outputs = rewrite_graph(
            self._outputs, include=(), custom_rewrite=checks_as_values, clone=True
        )
        inputs = [x for x in self._inputs if not isinstance(x, Constant)]
        mode = (
            Mode(linker="py", optimizer="fast_run").excluding("fusion") if self._in_python else None
        )
        return pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore")

    def __call__(self, *arguments: Any, rng: np.random.Generator | None = None) -> list[Any]:
        given = [
            np.random.default_rng(_generator(rng).integers(2**63, size=2))
            if isinstance(variable.type, RandomType)
            else argument
            for variable, argument in zip(self._inputs, arguments, strict=True)
            if not isinstance(variable, Constant)
        ]
        compiling = nullcontext() if self._has_run else uninterrupted()
        with compiling, self._lock, np.errstate(all="ignore"):
            self._has_run = True
            return self._function(*given)
