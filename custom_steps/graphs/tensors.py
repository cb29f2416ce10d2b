"""Arrays of expressions, whose elements are worked out on request."""

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import (
    ZERO,
    Array,
    ArrayFunction,
    Axis,
    Computed,
    Const,
    Expr,
    Flat,
    Read,
    Source,
    Variable,
)
from custom_steps.symbolic.rewriting import gather, total, total_by

type Shape = tuple[int, ...]

# A sum is written out wherever it is read, unless that repeats it very often, as in a long softmax.
_MOST_ENTRIES, _MOST_REPEATS = 2_000_000, 30
_HELD = ArrayFunction("a stored array", np.asarray, "linalg.identity", "linalg.identity_adjoint")


class Tensor:
    """`at(position)` is the expression for the elements at some flat positions.

    A tensor that only discrete variables enter has a `literal` twin, in which no arithmetic has
    been rearranged.
    """

    literal: Callable[[], Tensor] | None = None
    data: Array | None = None  # Its values, if they are known.

    def __init__(self, shape: Sequence[int], at: Callable[[Const], Expr]) -> None:
        self.shape: Shape = tuple(int(length) for length in shape)
        self.size = math.prod(self.shape)
        self.at = cache(at)

    @staticmethod
    def of(value: Any) -> Tensor:
        if isinstance(value, Tensor):
            return value
        data = np.asarray(value)
        tensor = Tensor(data.shape, lambda position: alg.lookup(data, position))
        tensor.data = data
        return tensor

    @staticmethod
    def reading(source: Source, shape: Shape) -> Tensor:
        tensor = Tensor(shape, lambda position: Read(source, position))
        if isinstance(source, Variable) and source.discrete:
            tensor.literal = lambda: tensor
        return tensor

    @cached_property
    def flat(self) -> Flat:
        axis = Axis(self.size)
        return Flat(axis, self.at(axis.index) if self.size else ZERO, self.shape)

    def positions(self) -> Array:
        return np.arange(self.size).reshape(self.shape)

    def rearranged(self, positions: Array) -> Tensor:
        """The tensor whose elements are this one's at `positions`."""
        flat = np.ravel(positions)
        return Tensor(np.shape(positions), lambda position: self.at(alg.lookup(flat, position)))

    def broadcast(self, shape: Shape) -> Tensor:
        if self.size == 1:
            return Tensor(shape, lambda _: self.at(ZERO))
        if self.size == math.prod(shape):
            return Tensor(shape, self.at)
        return self.rearranged(np.broadcast_to(self.positions(), shape))


def elementwise(rule: Callable[..., Expr], *tensors: Tensor) -> Tensor:
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    operands = [tensor.broadcast(shape) for tensor in tensors]
    return Tensor(shape, lambda position: rule(*(operand.at(position) for operand in operands)))


def reduced(fold: str, tensor: Tensor, axes: Sequence[int]) -> Tensor:
    shape = [length for axis, length in enumerate(tensor.shape) if axis not in axes]
    inner = Axis(math.prod(tensor.shape[axis] for axis in axes))
    table = np.moveaxis(tensor.positions(), axes, range(-len(axes), 0))
    table = table.reshape(math.prod(shape), inner.size)

    def at(position: Const) -> Expr:
        if inner.size == 0:
            return total(fold, inner, ZERO)
        asked = position.values.size
        if asked * inner.size > _MOST_ENTRIES and asked > _MOST_REPEATS * len(table):
            return stored.at(position)
        sources = Const(table[position.values.astype(np.int64)], (*position.axes, inner))
        return total(fold, inner, tensor.at(sources))

    stored = held(Tensor(shape, at))
    return Tensor(shape, at)


def held(tensor: Tensor) -> Tensor:
    """The same values, computed once and then looked up."""
    return computed(_HELD, [Tensor([tensor.size], tensor.at)], tensor.shape)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The product of two stacks of matrices."""
    if not a.shape[-1]:
        return Tensor.of(np.zeros(a.shape) @ np.zeros(b.shape))
    inner = Axis(a.shape[-1])
    shapes = (*a.shape[:-1], 1), (*b.shape[:-2], 1, b.shape[-1])
    rows, columns = np.broadcast_arrays(*(np.arange(math.prod(x)).reshape(x) for x in shapes))

    def line(x: Tensor, number: Const, width: int) -> Expr:
        """The row or column with some number, where its elements lie `width` apart."""
        if x.data is None:
            return x.at(
                alg.combine(
                    lambda n, k: (n // width * inner.size + k) * width + n % width,
                    number,
                    inner.index,
                )
            )
        # A design matrix may fill much of the memory, so it is neither copied nor indexed.
        lines = x.data.reshape(-1, inner.size, width).mT.reshape(-1, inner.size)
        is_whole = len(number.axes) == 1 and np.array_equal(number.values, np.arange(len(lines)))
        return Const(
            lines if is_whole else lines[number.values.astype(np.int64)], (*number.axes, inner)
        )

    def at(position: Const) -> Expr:
        left = line(a, alg.lookup(rows, position), 1)
        right = line(b, alg.lookup(columns, position), b.shape[-1])
        return total("add", inner, alg.mul(left, right))

    return Tensor(rows.shape, at)


def patchwork(tensors: Sequence[Tensor], arrange: Callable[[list[Array]], Array]) -> Tensor:
    """Elements from several tensors, placed as `arrange` places arrays of their shapes."""
    offsets = np.cumsum([0, *(tensor.size for tensor in tensors)])
    codes = arrange([t.positions() + offset for t, offset in zip(tensors, offsets, strict=False)])
    flat_codes = np.ravel(codes)

    def at(position: Const) -> Expr:
        code = alg.lookup(flat_codes, position)
        result = None
        for tensor, offset in reversed(list(zip(tensors, offsets, strict=False))):
            mine = (code.values >= offset) & (code.values < offset + tensor.size)
            if mine.any():
                # Rows that belong to another tensor read an element that is in use anyway.
                own = np.where(mine, code.values, code.values[mine].flat[0]) - offset
                part = tensor.at(Const(own, code.axes))
                result = part if result is None else alg.where(Const(mine, code.axes), part, result)
        assert result is not None
        return result

    return Tensor(np.shape(codes), at)


def indexed(tensor: Tensor, index: Sequence[Any]) -> Tensor:
    """`tensor[index]`, where integer indices may be tensors that depend on the state."""
    moving = {dim: entry for dim, entry in enumerate(index) if isinstance(entry, Tensor)}
    if not moving:
        return tensor.rearranged(tensor.positions()[tuple(index)])
    # Index a stand-in to learn which element of each moving index every result uses.
    shape = [moving[dim].size if dim in moving else n for dim, n in enumerate(tensor.shape)]
    stand_in = tuple(entry.positions() if isinstance(entry, Tensor) else entry for entry in index)
    coordinates = [np.broadcast_to(x, shape)[stand_in] for x in np.indices(shape, sparse=True)]

    def at(position: Const) -> Expr:
        flat = ZERO
        for dim, length in enumerate(tensor.shape):
            coordinate = alg.lookup(coordinates[dim], position)
            if dim in moving:
                coordinate = alg.selected(moving[dim].at(coordinate), length)
            flat = alg.combine(lambda outer, i, n=length: outer * n + i, flat, coordinate)
        return tensor.at(flat)

    return Tensor(np.shape(coordinates[0]), at)


def scattered(values: Tensor, index: Sequence[Any], shape: Shape) -> Tensor:
    """Zeros, with `values` added at `index`, which may repeat or depend on the state."""
    element = Axis(math.prod(shape))
    places = indexed(Tensor.of(np.arange(element.size).reshape(shape)), index)
    if places.size == 0:
        return Tensor.of(np.zeros(shape))
    rows, target = places.flat.axis, places.flat.value
    assert isinstance(target, Const)
    sums = total_by("add", rows, values.broadcast(places.shape).at(rows.index), target, element)
    return Tensor(shape, lambda position: gather(sums, element, position))


def computed(function: ArrayFunction, arguments: Sequence[Tensor], shape: Shape) -> Tensor:
    @cache
    def source() -> Computed:
        return Computed(function, [argument.flat for argument in arguments], math.prod(shape))

    return Tensor(shape, lambda position: Read(source(), position))
