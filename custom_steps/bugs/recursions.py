"""Logical nodes that read earlier elements of their own arrays, as a `scan`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.sparse import csgraph

from custom_steps.bugs.dependence import Links, Owners
from custom_steps.bugs.evaluation import Evaluator
from custom_steps.bugs.nodes import Piece
from custom_steps.bugs.syntax import Call, Expression, Reference, parts
from custom_steps.bugs.tensors import Tensors
from custom_steps.bugs.text import Problem, located, require_size
from custom_steps.bugs.unrolling import fitted
from custom_steps.bugs.values import Value
from custom_steps.symbolic.expressions import Array

LONGEST_LAG = 64

# From the inputs of one step and the values that it can reach, one of its operands.
type Operand = Callable[[Sequence[TensorVariable], TensorVariable], Value]


class Recursion:
    """Each step computes a row of turns for each piece. Short rows are padded with other turns."""

    def __init__(self, path: Path, tensors: Tensors, pieces: Sequence[Piece], links: Links) -> None:
        self._path, self._tensors, self._pieces = path, tensors, pieces
        self._owners, self._links = Owners.of(pieces), links
        self._order, self._times = _schedule(links)
        self._steps = int(self._times.max()) + 1
        self._rows, self._columns = [], np.zeros_like(self._times)
        for start, end in zip(links.starts, links.starts[1:], strict=False):
            times = self._times[start:end]
            by_time = np.argsort(times, kind="stable")
            self._columns[start + by_time] = np.arange(times.size) - np.searchsorted(
                times[by_time], times[by_time]
            )
            require_size(
                self._steps * (width := self._columns[start:end].max() + 1), "the recursion"
            )
            self._rows.append(np.zeros((self._steps, width), np.int64))
            self._rows[-1][times, self._columns[start:end]] = np.arange(times.size)
        self._sizes = np.array([piece.elements[0].size for piece in pieces])
        widths = [self._rows[k].shape[1] * self._sizes[k] for k in self._order]
        self._offsets = np.cumsum([0, *widths])[np.argsort(self._order)]
        self._width = sum(widths)
        sources, readers = links.matrix.nonzero()
        self._lags = max(int((self._times[readers] - self._times[sources]).max()), 1)
        if self._lags > LONGEST_LAG:
            raise Problem(f"its recursion reads back more than {LONGEST_LAG} turns")
        self._sequences: list[TensorVariable] = []
        self._shared: list[TensorVariable] = []  # A scan would copy these, and their randomness.

    def build(self) -> None:
        operands = {}
        for k in self._order:
            with located(self._path, self._pieces[k].relation.line):
                operands[k] = dict(self._operands(k, self._pieces[k].relation.value))

        def step(*inputs: TensorVariable) -> TensorVariable:
            earlier, row = inputs[len(self._sequences) :][: self._lags], list[TensorVariable]()
            for k, own in operands.items():
                piece, reach = self._pieces[k], pt.concatenate([*earlier, *row])
                given = {expression: operand(inputs, reach) for expression, operand in own.items()}
                with located(self._path, piece.relation.line):
                    value = replace(self._tensors.evaluator(piece), given=given).value(
                        piece.relation.value
                    )
                    row.append(fitted(piece, value).tensor.ravel())
            return pt.specify_shape(pt.concatenate(row), self._width)

        first = np.zeros((self._lags, self._width))
        history = pytensor.scan(
            step,
            sequences=self._sequences,
            non_sequences=list(dict.fromkeys(self._shared)),
            outputs_info={
                "initial": first[0] if self._lags == 1 else first,
                "taps": list(range(-self._lags, 0)),
            },
            return_updates=False,
        )
        history = pt.specify_shape(history, (self._steps, self._width))
        for k, piece in enumerate(self._pieces):
            places = np.arange(piece.elements.size)
            time, column = self._place(np.full(places.shape, k), places)
            self._tensors.add(piece, history, time * self._width + column)

    def _place(self, numbers: Array, places: Array) -> tuple[Array, Array]:
        """The step that computes some elements, and where they lie in its row."""
        turns, within = np.divmod(places, self._sizes[numbers])
        turns = turns + self._links.starts[numbers]
        columns = self._offsets[numbers] + self._columns[turns] * self._sizes[numbers] + within
        return self._times[turns], columns

    def _input(self, values: Any) -> int:
        self._sequences.append(pt.as_tensor(values))
        return len(self._sequences) - 1

    def _operands(self, k: int, expression: Expression) -> Iterator[tuple[Expression, Operand]]:
        """The largest parts that lie outside the recursion, and the reads from inside it."""
        evaluator = self._tensors.evaluator(self._pieces[k])
        if not _reads(self._owners, evaluator, expression):
            value = evaluator.value(expression)
            _require_plain(value.mask is None)
            if value.is_shared:
                self._shared.append(value.tensor)
                yield expression, lambda *_: value
            else:
                at = self._input(value.tensor[self._rows[k]])
                yield expression, lambda inputs, _: Value(inputs[at], value.dims)
        elif isinstance(expression, Reference):
            yield expression, self._read(k, evaluator, expression)
        else:
            for part in parts(expression):
                yield from self._operands(k, part)

    def _read(self, k: int, evaluator: Evaluator, reference: Reference) -> Operand:
        selection, rows = evaluator.select(reference), self._rows[k]
        _require_plain(selection.mask is None and not selection.choices)
        dims = selection.elements.shape[1:]
        elements = np.broadcast_to(selection.elements, (evaluator.turns.count, *dims))[rows]
        numbers, places = self._owners.at(selection.array, elements)
        time, column = self._place(np.maximum(numbers, 0), np.maximum(places, 0))
        lag = (
            np.expand_dims(self._times[self._links.starts[k] + rows], tuple(range(2, time.ndim)))
            - time
        )
        index = self._input(np.where(numbers >= 0, (self._lags - lag) * self._width + column, 0))
        if (numbers >= 0).all():
            return lambda inputs, reach: Value(reach[inputs[index]], dims)
        outside = np.where(numbers >= 0, elements[numbers < 0][0], elements)
        flag, other = (
            self._input(numbers >= 0),
            self._input(self._tensors.read(selection.array, outside)),
        )
        return lambda inputs, reach: Value(
            pt.where(inputs[flag], reach[inputs[index]], inputs[other]), dims
        )


def _reads(owners: Owners, evaluator: Evaluator, expression: Expression) -> bool:
    found = (owners.at(x.array, x.elements)[0] for x in evaluator.selections(expression))
    return any((numbers >= 0).any() for numbers in found)


def add_running_sum(tensors: Tensors, piece: Piece, links: Links) -> bool:
    """Write `x[t] <- x[t - 1] + shock[t]` as a cumulative sum, which stays visibly linear."""
    total, evaluator, owners = piece.relation.value, tensors.evaluator(piece), Owners.of([piece])
    if piece.dims or not (isinstance(total, Call) and total.name == "+"):
        return False
    last, *others = (x for x in total.arguments if _reads(owners, evaluator, x))
    if others or not isinstance(last, Reference) or evaluator.select(last).choices:
        return False
    sources, readers = links.matrix.nonzero()
    if max(np.bincount(sources).max(), np.bincount(readers).max()) > 1:
        return False
    _, series = csgraph.connected_components(links.matrix, directed=False)
    times = _schedule(links)[1]
    require_size(float(series.max() + 1) * (times.max() + 1), "the recursion")
    table = np.zeros((series.max() + 1, times.max() + 1), np.int64)
    table[series, times] = np.arange(times.size)  # What pads the end of a row is never read.
    rest = Call("+", (0.0, *(x for x in total.arguments if x is not last)))
    first = piece.take(table[:, 0])
    steps = fitted(piece, evaluator.value(rest))
    start = fitted(first, tensors.evaluator(first).value(last))
    rises = pt.broadcast_to(steps.tensor, times.shape)[table].cumsum(axis=1)
    sums = pt.specify_shape(start.tensor[..., None] + rises, table.shape)
    tensors.add(piece, sums, series * table.shape[1] + times)
    return True


def _require_plain(is_plain: bool) -> None:
    if not is_plain:
        raise Problem(
            "a recursion of logical nodes cannot take ranges of several lengths, or pick its own "
            "elements by a random subscript"
        )


def _schedule(links: Links) -> tuple[list[int], Array]:
    """An order of the pieces within a step, and the first step that can compute each turn."""
    levels = list(links.levels())
    order = list(dict.fromkeys(links.piece[np.concatenate(levels)].tolist()))
    rank, times = np.argsort(order)[links.piece], np.zeros(links.piece.size, np.int64)
    for level in levels:
        rows, readers = links.matrix[level].nonzero()
        np.maximum.at(times, readers, times[level[rows]] + (rank[level[rows]] >= rank[readers]))
    return order, times
