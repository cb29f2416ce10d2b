"""Weights as probabilities. Dividing those that add up to one would hide their conjugacy."""

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.traversal import toposort, walk
from pytensor.tensor import TensorVariable, basic, math, subtensor
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.basic import DirichletRV
from pytensor.tensor.shape import Reshape

from custom_steps.bugs.text import Problem
from custom_steps.bugs.values import Value, constant
from custom_steps.graphs import interpreter

_ARITHMETIC = (ps.Add, ps.Mul, ps.TrueDiv, ps.Neg, ps.Exp, ps.Expm1, ps.Sigmoid, ps.Erfc, ps.Sub)
_LINEAR = (
    math.Sum,
    math.Prod,
    DimShuffle,
    basic.Join,
    basic.MakeVector,
    basic.Alloc,
    Reshape,
)
_INDEXING = (subtensor.Subtensor, subtensor.AdvancedSubtensor)


def probabilities(weights: Value) -> TensorVariable:
    tensor = weights.filled(0.0)
    if weights.is_fixed:
        (known,) = interpreter.evaluate([tensor], {})
        if not ((known >= 0).all() and (known.sum(axis=-1) > 0).all()):
            raise Problem("its weights must not be negative, or all zero")
        return constant(known / known.sum(axis=-1, keepdims=True))
    table = tensor if weights.table is None or weights.mask is not None else weights.table
    return tensor if _adds_to_one(table) else tensor / tensor.sum(axis=-1, keepdims=True)


def _adds_to_one(weights: TensorVariable) -> bool:
    """An analytic function that is 1 at random points is almost surely 1 everywhere."""
    above = walk([weights], lambda x: x.owner.inputs if x.owner and not x.name else [])
    variables = [x for x in above if x.name or not (x.owner or isinstance(x, Constant))]
    if not all(x.name and None not in x.type.shape for x in variables):
        return False
    rng = np.random.default_rng(0)
    if not all(map(_is_analytic, toposort([weights], blockers=variables))):
        return False
    for _ in range(3):
        state = {x: rng.random(x.type.shape) for x in variables}
        for x in (x for x in variables if isinstance(x.owner.op, DirichletRV)):
            state[x] /= state[x].sum(axis=-1, keepdims=True)
        if not (abs(interpreter.evaluate([weights], state)[0].sum(axis=-1) - 1) < 1e-12).all():
            return False
    return True


def _is_analytic(node: Apply) -> bool:
    fixed = [isinstance(x, Constant) for x in node.inputs]
    if not isinstance(node.op, Elemwise):
        return isinstance(node.op, _LINEAR) or (isinstance(node.op, _INDEXING) and all(fixed[1:]))
    match node.op.scalar_op:
        case ps.Cast():
            return node.outputs[0].dtype == "float64"
        case ps.Switch():
            return fixed[0]
        case ps.Pow():
            return fixed[1] and not (node.inputs[1].data % 1).any()
    return isinstance(node.op.scalar_op, _ARITHMETIC)
