"""Write draws from PyMC distributions: compiled for the common families, by NumPy for the rest."""

import inspect
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.tensor import TensorVariable

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import (
    GENERATOR,
    RNG,
    STATUS,
    Argument,
    Buffer,
    Callback,
    Memory,
)
from custom_steps.graphs import random_variables
from custom_steps.graphs.interpreter import Program
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import draws, faults
from custom_steps.kernels.packing import BELOW_ONE, LARGEST, SMALLEST, UNIT
from custom_steps.structure.condensing import with_condensed_sums
from custom_steps.structure.factors import prior_of
from custom_steps.structure.model import Structure
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Axis, Expr, Variable


def draw(code: Code, structure: Structure, graph: TensorVariable, shape: tuple[int, ...]) -> Tensor:
    """Write a draw from a natural graph, and return its value."""
    pending: list[Callable[[], None]] = []

    def draw_node(node: Apply, inputs: list[Any]) -> Tensor:
        kernel = draws.FAMILIES.get(random_variables.family(node) or "")
        _, size, *parameters = inputs
        if kernel is None or isinstance(size, Tensor):
            raise NotImplementedError
        ndims, result_ndim = random_variables.core_ndims(node)
        tensors = list(map(Tensor.of, parameters))
        cuts = [len(tensor.shape) - ndim for tensor, ndim in zip(tensors, ndims, strict=True)]
        batches = [tensor.shape[:cut] for tensor, cut in zip(tensors, cuts, strict=True)]
        batch = np.broadcast_shapes(*batches) if size is None else tuple(map(int, size))
        tensors = [
            t.broadcast((*batch, *t.shape[cut:])) for t, cut in zip(tensors, cuts, strict=True)
        ]
        result = holder(kernel, (*batch, *tensors[-1].shape[-1:] * result_ndim))
        pending.append(
            partial(_draw_stack if any(ndims) else _draw_each, code, kernel, result, tensors)
        )
        return Tensor.reading(result, result.shape)

    try:
        value = structure.lower.strictly(graph, draw_node)
    except NotImplementedError:
        return _draw_in_python(code, structure, graph, shape)
    for write in pending:
        write()
    return value


def holder(kernel: Callable[..., Any], shape: tuple[int, ...]) -> Variable:
    """A variable for a kernel's draws, in the form in which it gives them."""
    if (kind := draws.PACKINGS.get(kernel)) is None:
        return Variable("draw", shape)
    return Variable("draw", shape, SMALLEST, BELOW_ONE if kind == UNIT else LARGEST, precise=True)


def _generator_for(kernel: Callable[..., Any]) -> Argument:
    return GENERATOR if "generator" in inspect.signature(kernel).parameters else RNG


def drawn(code: Code, kernel: Callable[..., float], *parameters: Expr) -> str:
    """Source for one draw from a scalar family."""
    return code.invocation(kernel, _generator_for(kernel), *code.values(*parameters))


def _draw_each(
    code: Code, kernel: Callable[..., float], result: Variable, parameters: Sequence[Tensor]
) -> None:
    if result.size:
        axis = Axis(result.size)
        with code.loop(axis) as index:
            exprs = [with_condensed_sums(parameter.at(axis.index)) for parameter in parameters]
            code.store(result, index, drawn(code, kernel, *exprs))


def _draw_stack(
    code: Code, kernel: Callable[..., None], result: Variable, parameters: Sequence[Tensor]
) -> None:
    buffers = [Buffer(parameter.size) for parameter in parameters]
    for buffer, parameter in zip(buffers, parameters, strict=True):
        code.fill(buffer, parameter.flat)
    code.call(kernel, _generator_for(kernel), result, parameters[-1].shape[-1], *buffers)


def _draw_in_python(
    code: Code, structure: Structure, graph: TensorVariable, shape: tuple[int, ...]
) -> Tensor:
    result, graphs = Variable("draw", shape), structure.graphs
    parents = [structure.variables[name] for name in graphs.parents(graph)]
    program = Program([graphs.values[parent.name] for parent in parents], [graph])

    def bind(memory: Memory) -> Callable[[int], None]:
        views, out = [(parent, memory[parent]) for parent in parents], memory[result]

        def run(_: int) -> None:
            naturals = (parent.natural(view) for parent, view in views)
            values = (v.astype(x.dtype) for v, x in zip(naturals, program.inputs, strict=True))
            out[:] = np.ravel(program(*values, rng=memory.generator)[0])

        return run

    code.run(Callback(bind, reads=tuple(parents)))
    return Tensor.reading(result, shape)


def stored_bounds(variable: Variable, element: Axis) -> list[Expr]:
    return [alg.lookup(ends, element.index) for ends in variable.stored_bounds]


def settle(code: Code, variable: Variable, element: Axis, index: str, value: Expr) -> None:
    """Store a drawn element, which must be one that the variable can take."""
    arguments = code.stored(value, variable), *code.values(*stored_bounds(variable, element))
    code.store(variable, index, code.invocation(faults.settled, STATUS, *arguments))


def assign(code: Code, variable: Variable, value: Tensor) -> None:
    """Store a whole drawn value, which must not read the variable."""
    if variable.size:
        with code.loop(value.flat.axis) as index:
            settle(code, variable, value.flat.axis, index, value.flat.value)


def require_natural(code: Code, structure: Structure, variable: Variable) -> None:
    """Stop if a variable that is handled as natural values has come too near a bound for them.

    That does no harm unless it has parents, which would read the logarithm of its distance.
    """
    priors = prior_of(variable, structure.factors)
    if variable.packing and any(factor.value.variables != {variable} for factor in priors):
        code.call(faults.require_natural, STATUS, variable, variable.packing)


def draw_from_priors(code: Code, structure: Structure, names: Collection[str]) -> None:
    """Draw the named variables given their parents, parents first."""
    for name, variable in structure.variables.items():
        if name in names:
            assign(
                code, variable, draw(code, structure, structure.graphs.prior(name), variable.shape)
            )
