"""Operations that run along time, as loops of scalar code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply

from custom_steps.graphs import tensors
from custom_steps.graphs.interpreter import perform
from custom_steps.graphs.tensors import Tensor
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import (
    Array,
    ArrayFunction,
    Assignment,
    Axis,
    Const,
    Read,
    Recurrence,
    Variable,
)


@dataclass(frozen=True)
class Series:
    """An output, with time on its first axis. Its `first` rows are given, and it reads `lags`."""

    first: Tensor
    lags: Sequence[int] = ()


def lower_scan(
    node: Apply, inputs: list[Any], inner: Callable[[list[Any]], list[Any]]
) -> list[Tensor]:
    """`inner` lowers the body of the scan, given its inputs."""
    op, info, steps = node.op, node.op.info, inputs[0]
    if info.as_while or info.n_mit_mot or info.n_untraced_sit_sot or isinstance(steps, Tensor):
        raise NotImplementedError("the scan is no plain recurrence")
    steps, sequences, others = int(steps), op.outer_seqs(inputs), op.outer_non_seqs(inputs)
    buffers = list(map(Tensor.of, [*op.outer_mitsot(inputs), *op.outer_sitsot(inputs)]))
    lags = [[-tap for tap in taps] for taps in info.tap_array]
    series = [
        Series(x.rearranged(x.positions()[: max(k)]), k) for x, k in zip(buffers, lags, strict=True)
    ]
    lengths = [
        *(x.shape[0] - max(k) for x, k in zip(buffers, lags, strict=True)),
        *op.outer_nitsot(inputs),
    ]
    if not steps or any(isinstance(n, Tensor) or n != steps for n in lengths):
        raise NotImplementedError("the scan does not keep every step")

    def compute(sequences: list[Array], firsts: list[Array], others: list[Array]) -> list[Array]:
        padded = (np.concatenate([x, np.zeros((steps, *x.shape[1:]))]) for x in firsts)
        given = steps, *sequences, *padded, *op.outer_nitsot(inputs), *others
        pairs = zip(given, node.inputs, strict=True)
        return perform(node, [np.asarray(x, like.dtype) for x, like in pairs])

    return recurrence(steps, sequences, series, others, inner, compute)


def running(fold: str, rows: Tensor) -> Tensor:
    """Cumulative sums or products along the first axis."""
    ufunc = {"add": np.add, "mul": np.multiply}[fold]
    (result,) = recurrence(
        rows.shape[0],
        [rows],
        [Series(Tensor.of(np.full((1, *rows.shape[1:]), ufunc.identity)), [1])],
        [],
        lambda pair: [tensors.elementwise(lambda *x: alg.apply(fold, *x), *pair)],
        lambda sequences, firsts, _: [ufunc.accumulate(np.concatenate([*firsts, *sequences]))],
    )
    return result.rearranged(result.positions()[1:])


def recurrence(
    steps: int,
    sequences: Sequence[Any],
    series: Sequence[Series],
    others: Sequence[Any],
    body: Callable[[list[Any]], list[Any]],
    compute: Callable[[list[Array], list[Array], list[Array]], list[Array]],
) -> list[Tensor]:
    """The outputs of a loop. `compute` gives them in NumPy, from the three kinds of input.

    `body` takes the sequences' present rows, the series' earlier rows and the others. It gives the
    series' next rows, and then those of any outputs that it does not read.
    """
    given = [*sequences, *(x.first for x in series), *others]
    moving = {k: x for k, x in enumerate(given) if isinstance(x, Tensor)}
    arguments = {k: _standing_for(x) for k, x in moving.items()}
    own = [Tensor.reading(arguments[k], x.shape) if k in moving else x for k, x in enumerate(given)]
    time, cuts = Axis(steps), np.cumsum([len(sequences), len(series)])

    def row(x: Tensor, start: int) -> Tensor:
        def at(position: Const) -> Any:
            width = x.size // x.shape[0]
            return x.at(alg.combine(lambda t, i: (start + t) * width + i, time.index, position))

        return Tensor(x.shape[1:], at)

    def lay_out(shapes: Sequence[tuple[int, ...]]) -> list[Array]:
        ends = np.cumsum(sizes := [int(np.prod(shape)) for shape in shapes], dtype=int)
        return [
            np.arange(end - n, end).reshape(x)
            for end, n, x in zip(ends, sizes, shapes, strict=True)
        ]

    def next_rows(history: Variable, places: Sequence[Array]) -> list[Tensor]:
        whole = Tensor.reading(history, history.shape)
        earlier = [
            row(whole.rearranged(at), x.first.shape[0] - lag)
            for x, at in zip(series, places, strict=False)
            for lag in x.lags
        ]
        present = [row(Tensor.of(x), 0) for x in own[: cuts[0]]]
        return list(map(Tensor.of, body([*present, *earlier, *own[cuts[1] :]])))

    # Only the body can tell the shapes of the outputs that it does not read.
    shapes = [(x.first.shape[0] + steps, *x.first.shape[1:]) for x in series]
    shapes += [
        (steps, *x.shape) for x in next_rows(_history(shapes), lay_out(shapes))[len(series) :]
    ]
    history, places = _history(shapes), lay_out(shapes)
    starts = [
        _assignment(Tensor.of(at[:-steps]), x)
        for x, at in zip(own[cuts[0] : cuts[1]], places, strict=False)
    ]
    rows = [
        _assignment(row(Tensor.of(at), len(at) - steps), x, time)
        for x, at in zip(next_rows(history, places), places, strict=True)
    ]
    if any(isinstance(n, Read) and n.source.inputs for x in rows for n in x.value.walk()):
        raise NotImplementedError("each step needs a function of a whole array")

    def in_numpy(*arrays: Array) -> Array:
        known = dict(zip(moving, arrays, strict=True))
        values: list[Any] = [known.get(k, x) for k, x in enumerate(given)]
        outputs = compute(values[: cuts[0]], values[cuts[0] : cuts[1]], values[cuts[1] :])
        return np.concatenate([np.ravel(x) for x in outputs])

    loop = Recurrence(tuple(arguments.values()), history, time, tuple(starts), tuple(rows))
    function = ArrayFunction("a recurrence", in_numpy, recurrence=loop)
    result = tensors.computed(function, list(moving.values()), history.shape)
    return [result.rearranged(at) for at in places]


def _standing_for(x: Tensor) -> Variable:
    value = x.flat.value
    return Variable("argument", x.shape, *value.bounds, discrete=value.integer)


def _history(shapes: Sequence[tuple[int, ...]]) -> Variable:
    return Variable("history", [sum(int(np.prod(shape)) for shape in shapes)], -np.inf, np.inf)


def _assignment(places: Tensor, values: Tensor, *outer: Axis) -> Assignment:
    element = Axis(places.size)
    at = places.at(element.index)
    assert isinstance(at, Const)
    return Assignment((*outer, element), at, values.broadcast(places.shape).at(element.index))
