"""WinBUGS's intrinsic conditional autoregression, `car.normal`."""

import math
from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor import TensorVariable
from scipy import sparse
from scipy.sparse import csgraph, linalg

from custom_steps.bugs.text import Problem
from custom_steps.bugs.values import Value, whole_numbers


class Neighbours:
    """Areas without a neighbour are zero, and the others, which are `linked`, add up to zero."""

    def __init__(self, parameters: Sequence[Value]) -> None:
        if len(parameters) != 4 or not all(x.is_fixed and x.is_shared for x in parameters[:3]):
            raise Problem("it takes adj, weights and num, which are data, and then a precision")
        adjacent, weights, counts = (x.rows.ravel() for x in parameters[:3])
        columns, counts = whole_numbers(adjacent, "adj") - 1, whole_numbers(counts, "num")
        if not (counts.min() >= 0 and counts.sum() == columns.size == weights.size):
            raise Problem("adj and weights need as many elements as num adds up to")
        if columns.min() < 0 or columns.max() >= counts.size or (weights <= 0).any():
            raise Problem(f"adj must lie from 1 to {counts.size}, and weights must be positive")
        rows = np.repeat(np.arange(counts.size), counts)
        matrix = sparse.csr_array((weights, (rows, columns)), shape=(counts.size,) * 2)
        if abs(matrix - matrix.T).max() > 1e-8 * weights.max() or matrix.diagonal().any():
            raise Problem("each pair of neighbours must be listed both ways, with one weight")
        self.linked = counts > 0
        self._matrix = matrix[self.linked][:, self.linked]

    def log_density(self, x: TensorVariable, precision: TensorVariable) -> TensorVariable:
        pairs = sparse.triu(self._matrix, format="coo")
        squares = (pairs.data * (x[..., pairs.row] - x[..., pairs.col]) ** 2).sum(axis=-1)
        # The product of the Laplacian's positive eigenvalues, by Kirchhoff's theorem.
        _, labels = csgraph.connected_components(self._matrix)
        _, firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
        rest = np.delete(np.arange(labels.size), firsts)
        factors = linalg.splu(sparse.csc_array(csgraph.laplacian(self._matrix))[rest][:, rest])
        log_determinant = np.log(abs(factors.U.diagonal())).sum() + np.log(sizes).sum()
        twice = rest.size * pt.log(precision / math.tau) + log_determinant - precision * squares
        return check_parameters(twice / 2, precision > 0)
