"""Find the elements that each relation defines, and compute all that the data determine.

Relations come in any order, so each task is tried again until no more can be done.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from custom_steps.bugs.distributions import CAR, OBSERVABLE, family_of
from custom_steps.bugs.evaluation import Evaluator, Index, elements_at
from custom_steps.bugs.nodes import NodeArray, Nodes, Pending, Piece, Turns, alike, without_ones
from custom_steps.bugs.syntax import Call, Declaration, Loop, Relation
from custom_steps.bugs.text import BugsError, Problem, located, require_size
from custom_steps.bugs.values import Dims, Value, describe, whole_numbers
from custom_steps.symbolic.expressions import Array

_MOST_ROUNDS = 50  # A longer recursion on data is left to a scan, unless a loop waits for it.


@dataclass(frozen=True)
class _Target:
    relation: Relation
    turns: Turns
    indices: list[Index | None] | None


class Unrolled:
    """`pieces` define the elements that are not known, and those that are observed."""

    def __init__(
        self,
        path: Path,
        relations: Sequence[Relation],
        declarations: Sequence[Declaration],
        data: Mapping[str, Array],
        *,
        to_the_end: bool = False,
    ) -> None:
        self.path, self.nodes, self.pieces = path, Nodes(), list[Piece]()
        self._data, self._targets = data, dict[Relation, _Target | None]()
        self._turns: dict[tuple[Loop, ...], Turns] = {(): Turns({})}
        by_name = defaultdict(list)
        for relation in relations:
            by_name[relation.target.name].append(relation)
        self._declared = {x.name: x for x in declarations if x.lengths}
        self.nodes.expected = {*by_name, *self._declared}
        self.nodes |= {
            k: NodeArray(k, x.shape, x) for k, x in data.items() if k not in self._declared
        }
        tasks: list[tuple[int, Callable[[], None]]] = [
            *((x.line, partial(self._declare, x)) for x in self._declared.values()),
            *((x.line, partial(self._locate, x)) for x in relations),
            *(
                (group[0].line, partial(self._define, name, group))
                for name, group in by_name.items()
            ),
        ]
        rounds = 0
        while tasks or to_the_end or rounds < _MOST_ROUNDS:
            waiting = [(task, why) for task in tasks if (why := self._attempt(*task))]
            if not (self._compute() or len(waiting) < len(tasks)):
                break
            tasks, rounds = [task for task, _ in waiting], rounds + 1
        if tasks:
            (line, _), why = waiting[0]
            raise BugsError(f"{path}, line {line}: {why}")

    def _attempt(self, line: int, task: Callable[[], None]) -> Pending | None:
        with located(self.path, line):
            try:
                task()
            except Pending as reason:
                return reason
        return None

    def _declare(self, declaration: Declaration) -> None:
        name, what = declaration.name, f"a length of {declaration.name}"
        lengths = (Evaluator(self.nodes, Turns({})).fixed(x, what) for x in declaration.lengths)
        shape = tuple(int(n) for x in lengths for n in whole_numbers(x.rows.ravel(), what))
        data = self._data.get(name)
        if min(shape) < 0:
            raise Problem(f"{what} is negative")
        if data is not None and without_ones(data.shape) != without_ones(shape):
            raise Problem(
                f"{name} is declared as {describe(shape)}, and given {describe(data.shape)}"
            )
        self.nodes[name] = NodeArray(name, shape, data)

    def _turns_of(self, loops: tuple[Loop, ...]) -> Turns:
        if loops not in self._turns:
            outer, loop = self._turns_of(loops[:-1]), loops[-1]
            self._turns[loops] = self._inside(outer, loop) if outer.count else outer
        return self._turns[loops]

    def _inside(self, outer: Turns, loop: Loop) -> Turns:
        evaluator, what = Evaluator(self.nodes, outer), f"the range of {loop.counter}"
        if isinstance(loop.values, Call) and loop.values.name == ":":
            first, lengths = evaluator.ends(loop.values, what)
            require_size(lengths.sum(dtype=float), f"the loop over {loop.counter}")
            rows = np.repeat(np.arange(outer.count), lengths)
            values = np.arange(rows.size) + (first - np.cumsum(lengths) + lengths)[rows]
        else:
            index = evaluator.index(loop.values, what)
            require_size(outer.count * index.rows.shape[1], f"the loop over {loop.counter}")
            table = np.broadcast_to(index.rows, (outer.count, index.rows.shape[1]))
            rows, columns = np.nonzero(np.ones(table.shape) if index.mask is None else index.mask)
            values = table[rows, columns]
        return Turns(outer.take(rows).counters | {loop.counter: values}, rows.size)

    def _locate(self, relation: Relation) -> None:
        turns, target = self._turns_of(relation.loops), relation.target
        if target.name in turns.counters and not target.subscripts:
            raise Problem(f"{target.name} is a loop's counter, and cannot be defined inside it")
        if not turns.count:
            self._targets[relation] = None
            return
        index = partial(Evaluator(self.nodes, turns).index, what=f"a subscript of {target.name}")
        indices = target.subscripts and [None if x is None else index(x) for x in target.subscripts]
        self._targets[relation] = _Target(relation, turns, indices or None)

    def _define(self, name: str, relations: list[Relation]) -> None:
        if not all(relation in self._targets for relation in relations):
            raise Pending(f"the elements of {name} do not follow from the data")
        targets = list(filter(None, map(self._targets.get, relations)))
        if name not in self.nodes and name not in self._declared:
            if not targets:
                self.nodes.expected = set(self.nodes.expected) - {name}
                return
            self.nodes[name] = NodeArray(name, self._shape(targets))
        array = self.nodes[name]
        for target in targets:
            with located(self.path, target.relation.line):
                self._add_pieces(array, target)

    def _shape(self, targets: list[_Target]) -> Dims:
        """An axis reaches its largest subscript. One with none takes its length from a value."""
        ndim = max(len(target.indices or ()) for target in targets)
        lengths = [0] * ndim
        for target in targets:
            for axis, index in enumerate(target.indices or ()):
                lengths[axis] = max(lengths[axis], int(index.rows.max(initial=1)) if index else 0)
        if ndim and all(lengths):
            return tuple(lengths)
        for target in targets:
            try:
                with located(self.path, target.relation.line, Pending):
                    dims = self._dims_given_by(target)
            except Pending:
                if target is targets[-1]:
                    raise
                continue
            if not ndim:
                return dims
            spans = [
                k
                for k, x in enumerate(target.indices or [None] * ndim)
                if not x or x.rows.shape[1] > 1
            ]
            found = dict(zip(spans, dims, strict=False))
            return tuple(length or found.get(axis, 1) for axis, length in enumerate(lengths))
        raise AssertionError

    def _dims_given_by(self, target: _Target) -> Dims:
        evaluator, value = (
            Evaluator(self.nodes, target.turns.take(np.arange(1))),
            target.relation.value,
        )
        if (
            not (target.relation.is_stochastic and isinstance(value, Call))
            or value.name in OBSERVABLE
        ):
            return evaluator.value(value).dims
        if value.name == CAR:
            return evaluator.value(value.arguments[-2]).dims if len(value.arguments) > 1 else ()
        family = family_of(value.name)
        return family.dims(list(map(evaluator.value, value.arguments))) if family.rank else ()

    def _add_pieces(self, array: NodeArray, target: _Target) -> None:
        relation, count = target.relation, target.turns.count
        elements, mask = elements_at(array, target.indices or [None] * len(array.shape))
        elements = np.broadcast_to(elements, (count, *elements.shape[1:]))
        whole = Piece(relation, target.turns, array, elements)
        for rows in [np.arange(count)] if mask is None else alike(mask.reshape(count, -1)):
            own = whole.take(rows).elements
            if mask is not None:
                lengths = np.argwhere(mask[rows[0]]).max(axis=0) + 1
                own = own[(slice(None), *map(slice, lengths))]
            own = own.reshape(len(own), *without_ones(own.shape[1:]))
            _claim(array, own, relation.line)
            self._add(Piece(relation, target.turns.take(rows), array, own))

    def _add(self, piece: Piece) -> None:
        given = piece.array.known[piece.elements].reshape(piece.turns.count, -1)
        if not piece.relation.is_stochastic and given.any():
            label = piece.array.label(piece.elements.ravel()[given.argmax()])
            raise Problem(f"{label} is defined here, and is also in the data")
        if (partly := given.any(axis=1) & ~given.all(axis=1)).any():
            raise Problem(
                f"{piece.take(partly).label} is part of a draw that is only partly observed"
            )
        self.pieces += piece.split(given[:, 0])

    def _compute(self) -> bool:
        """Work out the logical nodes that read only known ones. True if there were any."""
        pieces, self.pieces, is_new = self.pieces, [], False
        for piece in pieces:
            done = np.zeros(piece.turns.count, bool)
            if not piece.relation.is_stochastic:
                self._attempt(piece.relation.line, partial(self._compute_piece, piece, done))
            if not done.all():
                self.pieces.append(piece.take(~done) if done.any() else piece)
            is_new |= bool(done.any())
        return is_new

    def _compute_piece(self, piece: Piece, done: Array) -> None:
        if (ready := Evaluator(self.nodes, piece.turns).known(piece.relation.value)).any():
            own = piece.take(ready)
            value = fitted(own, Evaluator(self.nodes, own.turns).value(own.relation.value))
            own.array.values[own.elements], own.array.known[own.elements] = value.rows, True
            done[:] = ready


def _claim(array: NodeArray, elements: Array, line: int) -> None:
    ordered = np.sort(elements, axis=None)
    repeated = np.r_[ordered[array.lines[ordered] > 0], ordered[1:][np.diff(ordered) == 0]]
    if repeated.size:
        first = array.lines[repeated[0]]
        other = (
            f"it is also defined on line {first}" if first else "the loop defines it in two turns"
        )
        raise Problem(f"{array.label(repeated[0])} is defined twice: {other}")
    array.lines[ordered] = line


def fitted(piece: Piece, value: Value) -> Value:
    if value.dims != piece.dims or value.mask is not None:
        given = describe(value.dims) if value.mask is None else "arrays of several lengths"
        raise Problem(f"{piece.array.name} here is {describe(piece.dims)}, but is given {given}")
    return value
