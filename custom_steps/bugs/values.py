"""What an expression gives in every turn of its loops at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorConstant, TensorVariable

from custom_steps.bugs.text import Problem
from custom_steps.graphs import interpreter
from custom_steps.symbolic.expressions import Array

type Dims = tuple[int, ...]


@dataclass(frozen=True)
class Value:
    """An array of `dims`, after an axis for the turns unless they all share it.

    Where its length differs between turns it is padded, and `mask` marks the true elements. A
    `table` holds all that it could be, if a random index picks it.
    """

    tensor: TensorVariable
    dims: Dims = ()
    mask: Array | None = None
    table: TensorVariable | None = None

    @staticmethod
    def of_rows(rows: Array, mask: Array | None = None) -> Value:
        """Known values, a row for each turn."""
        mask = None if mask is None or mask.all() else mask
        is_shared = mask is None and (rows == rows[:1]).all()
        return Value(constant(rows[0] if is_shared else rows), rows.shape[1:], mask)

    @property
    def is_shared(self) -> bool:
        return self.tensor.ndim == len(self.dims)

    @property
    def is_fixed(self) -> bool:
        return isinstance(self.tensor, TensorConstant)

    @property
    def rows(self) -> Array:
        """Its known values: one row if it is shared, or else one for each turn."""
        assert isinstance(self.tensor, TensorConstant)
        return self.tensor.data[None] if self.is_shared else self.tensor.data

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(range(-len(self.dims), 0))

    def filled(self, padding: float) -> TensorVariable:
        return self.tensor if self.mask is None else pt.where(self.mask, self.tensor, padding)

    def with_rank(self, rank: int) -> Value:
        """A scalar is also a vector or a matrix of one element."""
        if len(self.dims) == rank:
            return self
        if self.dims:
            wanted = ("a scalar", "a vector", "a matrix")[rank]
            raise Problem(f"{wanted} is needed, and not {describe(self.dims)}")
        widened = replace(
            self, tensor=pt.shape_padright(self.tensor, rank), dims=(1,) * rank, table=None
        )
        if self.mask is not None:
            widened = replace(widened, mask=self.mask.reshape(-1, *widened.dims))
        return widened.folded() if self.is_fixed else widened

    def folded(self) -> Value:
        """Its tensor as a constant, given that nothing random enters it."""
        return replace(self, tensor=constant(interpreter.evaluate([self.tensor], {})[0]))


def constant(values: Any) -> TensorConstant:
    return pt.constant(np.asarray(values, dtype=float))


def describe(dims: Dims) -> str:
    return f"an array of {' x '.join(map(str, dims))}" if dims else "a scalar"


def elementwise(function: Callable[..., Any], values: Sequence[Value]) -> Value:
    """Scalars are recycled, and arrays must match."""
    first, *others = [x for x in values if x.dims] or values[:1]
    for other in others:
        if other.dims != first.dims or not np.array_equal(other.mask, first.mask):  # type: ignore[arg-type]
            raise Problem(f"the lengths differ: {describe(first.dims)}, and {describe(other.dims)}")
    rank = len(first.dims)
    tensors = (
        x.tensor if x.dims or x.is_shared else pt.shape_padright(x.tensor, rank) for x in values
    )
    result = pt.as_tensor(function(*tensors)).astype("float64")
    return Value(result, first.dims, first.mask if rank else None)


def in_step(values: Sequence[Value]) -> list[TensorVariable]:
    """The tensors, all with an axis for the turns if any has one."""
    turns = next((x.tensor.shape[:1] for x in values if not x.is_shared), None)
    return [
        pt.broadcast_to(x.tensor, (turns[0], *x.dims))
        if x.is_shared and turns is not None
        else x.tensor
        for x in values
    ]


def whole_numbers(rows: Array, what: str) -> Array:
    if (wrong := ~(abs(rows - np.rint(rows)) < 1e-8) | (abs(rows) > 2**53)).any():
        raise Problem(f"{what} must be a whole number, and not {rows[wrong][0]:g}")
    return np.rint(rows).astype(np.int64)
