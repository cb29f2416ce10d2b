"""The conditional of a Wishart matrix.

Its children's densities hold matrix factorisations, which hide their statistics. So this one
conjugacy is proved on the model's graph.
"""

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.multivariate import WishartRV
from pytensor.scalar import Mul, TrueDiv
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.linalg import MatrixInverse
from pytensor.tensor.random.basic import MvNormalRV
from pytensor.tensor.shape import SpecifyShape

from custom_steps.graphs.dependence import is_op, value_ancestors
from custom_steps.graphs.model_graphs import ModelGraphs


def wishart_conditional(graphs: ModelGraphs, name: str) -> TensorVariable | None:
    """The conditional, if the matrix is only ever a multiple of multivariate normals' precision."""
    rv, model = graphs.rvs[name], graphs.model
    if not isinstance(rv.owner.op, WishartRV) or rv.ndim != 2:
        return None
    if not graphs.has_default_transform(name):
        return None
    matrix = _Matrix(rv, model.basic_RVs)
    if any(map(matrix.enters, model.potentials)):
        return None
    *_, freedom, scale_factor = rv.owner.inputs
    inverse_scale = pt.linalg.inv(scale_factor @ scale_factor.T)
    for child in model.basic_RVs:
        if not any(map(matrix.enters, child.owner.inputs)):
            continue
        if not isinstance(child.owner.op, MvNormalRV):
            return None
        mean, covariance = child.owner.op.dist_params(child.owner)
        power, multiple = matrix.as_power(covariance)
        if power != -1 or matrix.enters(mean):
            return None
        scaled = (child - mean)[..., None, :] / pt.sqrt(multiple)
        residuals = scaled.reshape((-1, child.shape[-1]))
        freedom += residuals.shape[0]
        inverse_scale += residuals.T @ residuals
    return pm.Wishart.dist(freedom, pt.linalg.inv(inverse_scale))


class _Matrix:
    def __init__(self, rv: TensorVariable, others: list[TensorVariable]) -> None:
        self._rv, self._others = rv, set(others)

    def enters(self, graph: TensorVariable) -> bool:
        return self._rv in value_ancestors([graph], self._others)

    def as_power(self, graph: TensorVariable) -> tuple[int, TensorVariable]:
        """`graph` as the matrix to the power 1 or -1, times a number. Power 0 means neither."""
        one = pt.ones((1, 1))
        if graph is self._rv or graph.owner is None or graph in self._others:
            return int(graph is self._rv), one
        first, *rest = graph.owner.inputs
        if is_op(graph, MatrixInverse):
            power, multiple = self.as_power(first)
            return -power, 1 / multiple
        adds_batch_axes = is_op(graph, DimShuffle) and graph.owner.op.is_left_expand_dims
        if adds_batch_axes or isinstance(graph.owner.op, Alloc | SpecifyShape):
            return self.as_power(first)
        if (is_op(graph, Mul) or is_op(graph, TrueDiv)) and len(rest) == 1:
            (number,) = rest
            if is_op(graph, Mul) and self.enters(number):
                first, number = number, first
            if number.broadcastable[-2:] == (True, True) and not self.enters(number):
                power, multiple = self.as_power(first)
                return power, multiple * number if is_op(graph, Mul) else multiple / number
        return 0, one
