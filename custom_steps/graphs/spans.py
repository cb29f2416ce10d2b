"""Vectors whose ends move with the state, as `y[:k]` does at a change point.

Each is kept whole, with its ends beside it, until a sum or a join gives a fixed shape again.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, subtensor
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.shape import Shape, Shape_i

from custom_steps.graphs import tensors
from custom_steps.graphs.tensors import Tensor
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ZERO, Expr

type Lower = Callable[[Apply, list[Any]], list[Any]]

_NEUTRAL = {"Add": 0.0, "Mul": 1.0, "AND": 1.0, "OR": 0.0}


class MovingShape(NotImplementedError):
    def __init__(self) -> None:
        super().__init__("a shape or a slice depends on the state")


@dataclass(frozen=True)
class Span:
    """The `values` from `start` up to `stop`, or else one value that `is_repeated` so often."""

    values: Tensor
    start: Expr
    stop: Expr
    is_repeated: bool = False

    def over(self, outside: Tensor) -> Tensor:
        """Its values in their places, and others elsewhere."""

        def choose(place: Expr, own: Expr, other: Expr) -> Expr:
            is_inside = alg.all_of(alg.at_most(self.start, place), alg.less(place, self.stop))
            return alg.where(is_inside, own, other)

        places = Tensor.of(np.arange(max(self.values.size, outside.size)))
        result = tensors.elementwise(choose, places, self.values, outside)
        if all(x.literal or x.data is not None for x in (self.values, outside)):
            own, other = (x.literal() if x.literal else x for x in (self.values, outside))
            result.literal = lambda: tensors.elementwise(choose, places, own, other)
        return result


def lower_span(node: Apply, inputs: list[Any], lower: Lower) -> Any:
    """The output of a node that makes or reads a span, or None for any other node."""
    op, spans = node.op, [x for x in inputs if isinstance(x, Span)]
    is_vector = getattr(node.outputs[0].type, "ndim", None) == 1
    if is_vector and isinstance(op, subtensor.Subtensor | subtensor.IncSubtensor):
        return _sliced(node, inputs, bool(spans))
    if not spans:
        if is_vector and isinstance(op, basic.Alloc) and isinstance(inputs[1], Tensor):
            return Span(_single(inputs[0]), ZERO, inputs[1].at(ZERO), is_repeated=True)
        return None
    span = spans[0]
    if isinstance(op, Shape | Shape_i):
        length = alg.maximum(alg.subtract(span.stop, span.start), ZERO)
        return Tensor(node.outputs[0].type.shape, lambda _: length)
    if isinstance(op, basic.Join):
        return _joined(inputs)
    neutral = _NEUTRAL.get(type(getattr(op, "scalar_op", None)).__name__)
    if isinstance(op, CAReduce) and neutral is not None and not span.is_repeated:
        return lower(node, [span.over(Tensor.of(neutral))])[0]
    if is_vector and isinstance(op, Elemwise | CheckAndRaise) and len(node.outputs) == 1:
        values = [_aligned(x, span) for x in inputs]
        return replace(span, values=Tensor.of(lower(node, values)[0]))
    raise MovingShape


def in_runs(lengths: Sequence[Expr], runs: Callable[[int], list[Tensor]], trailing: int) -> Tensor:
    """Each run in turn, where their lengths move but the sum of them, which `runs` takes, does not.

    The runs go along the axis that has `trailing` others after it.
    """
    ends = list(itertools.accumulate(lengths, alg.add))
    if (size := alg.number(ends[-1])) is None:
        raise MovingShape
    is_valid = alg.all_of(*(alg.at_most(ZERO, length) for length in lengths))

    def choose(place: Expr, *values: Expr) -> Expr:
        result = values[-1]
        for end, value in reversed(list(zip(ends, values[:-1], strict=False))):
            result = alg.where(alg.less(place, end), value, result)
        return alg.where(is_valid, result, math.nan)

    places = Tensor.of(np.arange(size).reshape(-1, *[1] * trailing))
    return tensors.elementwise(choose, places, *runs(int(size)))


def _sliced(node: Apply, inputs: list[Any], reads_a_span: bool) -> Span | Tensor | None:
    first = 1 if isinstance(node.op, subtensor.Subtensor) else 2
    part, *others = subtensor.unflatten_index_variables(inputs[first:], node.op.idx_list)
    ends = (part.start, part.stop) if isinstance(part, slice) else ()
    if not (reads_a_span or any(isinstance(end, Tensor) for end in ends)):
        return None
    if others or not ends or part.step is not None or isinstance(inputs[0], Span):
        raise MovingShape
    whole = Tensor.of(inputs[0])
    start, stop = (
        _place(end, usual, whole.size) for end, usual in zip(ends, (0, whole.size), strict=True)
    )
    span = Span(whole, start, stop)
    if first == 1:
        return span
    values = Tensor.of(_aligned(inputs[1], span))
    if not node.op.set_instead_of_inc:
        values = tensors.elementwise(alg.add, whole, values)
    return replace(span, values=values).over(whole)


def _place(end: Any, usual: int, size: int) -> Expr:
    """An end of a slice, by Python's rules."""
    x = Tensor.of(usual if end is None else end).at(ZERO)
    x = alg.where(alg.less(x, ZERO), alg.add(x, size), x)
    return alg.minimum(alg.maximum(x, ZERO), alg.as_expr(size))


def _single(x: Any) -> Tensor:
    if isinstance(x, Span) or (tensor := Tensor.of(x)).size != 1:
        raise MovingShape
    return tensor


def _aligned(x: Any, span: Span) -> Any:
    """The values of something that meets a span element by element."""
    if not isinstance(x, Span):
        _single(x)
        return x
    if (x.start, x.stop, x.values.size, x.is_repeated) != (
        span.start,
        span.stop,
        span.values.size,
        span.is_repeated,
    ):
        raise MovingShape
    return x.values if x.values.data is None else x.values.data


def _joined(parts: Sequence[Any]) -> Tensor:
    if not all(isinstance(part, Span) for part in parts):
        raise MovingShape
    lengths = [alg.subtract(part.stop, part.start) for part in parts]
    starts = [ZERO, *itertools.accumulate(lengths, alg.add)]
    is_in_place = all(x.is_repeated or x.start == at for x, at in zip(parts, starts, strict=False))

    def runs(size: int) -> list[Tensor]:
        if not is_in_place or any(x.values.size != size for x in parts if not x.is_repeated):
            raise MovingShape
        return [part.values for part in parts]

    return in_runs(lengths, runs, 0)
