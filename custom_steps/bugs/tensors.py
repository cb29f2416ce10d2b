"""The tensors of the pieces that have been built, from which any elements can be read."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from custom_steps.bugs.dependence import Owners
from custom_steps.bugs.evaluation import Evaluator
from custom_steps.bugs.nodes import NodeArray, Nodes, Piece
from custom_steps.bugs.values import constant
from custom_steps.symbolic.expressions import Array


class Tensors:
    def __init__(self, nodes: Nodes) -> None:
        self.nodes, self.owners = nodes, Owners()
        self._tensors: list[tuple[TensorVariable, Array]] = []

    def add(self, piece: Piece, tensor: TensorVariable, places: Array | None = None) -> None:
        """`places` says where in the tensor each element is, if they are not all there in order."""
        self.owners.add(piece)
        order = np.arange(piece.elements.size) if places is None else places.ravel()
        self._tensors.append((tensor.astype("float64"), order))

    def evaluator(self, piece: Piece) -> Evaluator:
        return Evaluator(self.nodes, piece.turns, self.read)

    def read(self, array: NodeArray, elements: Array) -> TensorVariable:
        """An element that nothing has defined is NaN."""
        numbers, own_places = self.owners.at(array, elements)
        if (numbers < 0).all():
            return constant(array.values[elements])
        parts, places, offset = [], np.zeros(elements.shape, np.int64), 0
        for number in np.unique(numbers):
            mine = numbers == number
            if number < 0:
                tensor, at = constant(array.values[elements[mine]]), np.arange(mine.sum())
            else:
                tensor, order = self._tensors[number]
                at = order[own_places[mine]]
            parts.append(tensor)
            places[mine], offset = offset + at, offset + int(np.prod(tensor.type.shape))
        if len(parts) == 1 and np.array_equal(places.ravel(), np.arange(offset)):
            return (
                parts[0] if parts[0].type.shape == places.shape else parts[0].reshape(places.shape)
            )
        flat = [part.reshape([int(np.prod(part.type.shape))]) for part in parts]
        return (flat[0] if len(flat) == 1 else pt.concatenate(flat))[places]
