"""The name and the shape that a piece has in the PyMC model."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from custom_steps.bugs.dependence import is_observed
from custom_steps.bugs.nodes import NodeArray, Piece, without_ones
from custom_steps.bugs.values import Dims

_AXES_OF_A_TRACE = ("chain", "draw")


@dataclass
class Latent:
    """A free variable, the piece that it stands for, and the distribution that it starts from."""

    piece: Piece
    variable: TensorVariable
    shape: Dims
    dist: TensorVariable
    start: Any = None  # If it was declared before its density, the shared value that it starts at.


def name_of(array: NodeArray) -> str:
    return f"{array.name} (node)" if array.name in _AXES_OF_A_TRACE else array.name


def dimensions(model: pm.Model, array: NodeArray) -> tuple[str, ...]:
    names = tuple(f"{array.name}_dim_{axis}" for axis in range(len(array.shape)))
    model.add_coords({name: range(1, n + 1) for name, n in zip(names, array.shape, strict=True)})
    return names


def unused_name(model: pm.Model, array: NodeArray, kind: str) -> str:
    names = (f"{array.name} ({kind}{f' {k}' * (k > 1)})" for k in count(1))
    return next(name for name in names if name not in model.named_vars)


def layout(model: pm.Model, piece: Piece) -> tuple[str, Dims, tuple[str, ...] | None]:
    """A name, a shape and dims. A piece that is its whole array has the array's own."""
    array, elements = piece.array, piece.elements
    plain = elements.shape[1:] if len(elements) == 1 else elements.shape
    corners = np.array(np.unravel_index([elements.min(), elements.max()], array.shape or (1,)))
    box = np.arange(array.size).reshape(array.shape or (1,))
    box = box[tuple(slice(a, b + 1) for a, b in corners)]
    if not np.array_equal(box.ravel(), elements.ravel()):
        return (
            unused_name(model, array, "observed" if is_observed(piece) else "latent"),
            plain,
            None,
        )
    if box.size == array.size and array.shape[len(array.shape) - len(piece.dims) :] == piece.dims:
        return name_of(array), array.shape, dimensions(model, array)
    spans = ",".join(str(a + 1) if a == b else f"{a + 1}:{b + 1}" for a, b in corners)
    return f"{array.name}[{spans}]", plain if piece.dims else without_ones(box.shape), None


def laid_out(tensor: TensorVariable, rank: int, batch: Dims) -> TensorVariable:
    """A parameter, with its axis for the turns in the shape of its variable."""
    if tensor.ndim == rank or len(batch) == 1:
        return tensor
    if isinstance(tensor, pt.TensorConstant):
        return pt.constant(tensor.data.reshape(*batch, *tensor.data.shape[1:]))
    return tensor.reshape((*batch, *tuple(tensor.shape)[1:]))
