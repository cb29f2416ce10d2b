"""Expressions, for all the turns of their loops at once."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from custom_steps.bugs import functions
from custom_steps.bugs.nodes import NodeArray, Nodes, Pending, Turns
from custom_steps.bugs.syntax import Call, Expression, Reference, parts
from custom_steps.bugs.text import Problem, require_size
from custom_steps.bugs.values import Value, constant, whole_numbers
from custom_steps.symbolic.expressions import Array

type Reader = Callable[[NodeArray, Array], TensorVariable]


@dataclass(frozen=True)
class Index:
    """Positions from 1, in one row or in a row for each turn. Short rows repeat their first."""

    rows: Array
    mask: Array | None = None


@dataclass(frozen=True)
class Selection:
    """The `elements` have an axis for the turns, one for each of the random `choices`, and dims."""

    array: NodeArray
    elements: Array
    mask: Array | None
    choices: list[Expression]


def known_values(array: NodeArray, elements: Array) -> TensorVariable:
    """Those that are not known stand as inputs, which give only a shape."""
    if array.known[elements].all():
        return constant(array.values[elements])
    return pt.tensor(dtype="float64", shape=elements.shape)


@dataclass(frozen=True)
class Evaluator:
    """`read` gives the values of elements, unless the whole expression is among those `given`."""

    nodes: Nodes
    turns: Turns
    read: Reader = known_values
    given: Mapping[Expression, Value] = field(default_factory=dict)

    def value(self, expression: Expression) -> Value:
        if expression in self.given:
            return self.given[expression]
        if isinstance(expression, Call):
            return self._call(expression)
        if not isinstance(expression, Reference):
            return Value(constant(expression))
        if self._is_counter(expression):
            return Value.of_rows(self.turns.counters[expression.name])
        return self._read(self.select(expression))

    def _call(self, call: Call) -> Value:
        if call.name == ":":
            index = self.index(call, "a range")
            return (
                Value.of_rows(index.rows, index.mask)
                if index.rows.shape[1] > 1
                else self.value(call.arguments[0])
            )
        source = replace(self, read=known_values) if call.name in functions.OF_SHAPES else self
        values = list(map(source.value, call.arguments))
        if call.name == "%*%" and _is_a_row(call.arguments[1], values[1]):
            raise Problem(
                "a vector's transpose cannot be on the right of %*%. Write a loop instead"
            )
        has_a_log = any(isinstance(x, Call) and x.name == "log" for x in call.arguments)
        if call.name == "*" and (has_a_log or all(x.is_fixed for x in values)):
            return functions.times_with_zero(*values)
        return functions.call(call.name, values)

    def _is_counter(self, reference: Reference) -> bool:
        return reference.name in self.turns.counters and reference.subscripts is None

    def _read(self, selection: Selection) -> Value:
        elements, count = selection.elements, len(selection.choices)
        is_shared = selection.mask is None and (elements == elements[:1]).all()
        table = self.read(selection.array, elements[0] if is_shared else elements)
        if not count:
            return Value(table, elements.shape[1:], selection.mask)
        index = [] if is_shared else [np.arange(len(elements))]
        for choice, size in zip(selection.choices, elements.shape[1:], strict=False):
            if (value := self.value(choice)).dims:
                raise Problem(f"a random subscript of {selection.array.name} must be a scalar")
            # Python would count back from zero, and round. Both are made errors instead.
            x = value.tensor
            index.append(pt.where((x >= 1) & pt.eq(x, pt.floor(x)), x - 1, size).astype("int64"))
        return Value(table[tuple(index)], elements.shape[1 + count :], selection.mask, table)

    def known(self, expression: Expression) -> Array:
        """In which turns the data give its value."""
        found = np.ones(self.turns.count, bool)
        if not (isinstance(expression, Call) and expression.name in functions.OF_SHAPES):
            for part in parts(expression):
                found &= self.known(part)
        if isinstance(expression, Reference) and not self._is_counter(expression) and found.any():
            selection = replace(self, turns=self.turns.take(found)).select(expression, True)
            elements = selection.elements
            found[found] = selection.array.known[elements].reshape(len(elements), -1).all(axis=1)
        return found

    def fixed(self, expression: Expression, what: str) -> Value:
        if not self.known(expression).all():
            names = (
                x.array.name
                for x in self.selections(expression)
                if not x.array.known[x.elements].all()
            )
            raise Pending(f"{what} must follow from the data, and {next(names)} does not")
        return replace(self, read=known_values).value(expression)

    def ends(self, span: Call, what: str) -> tuple[Array, Array]:
        """For each turn, the first value of a range and its length, which may be zero."""
        values = (self.fixed(x, what).with_rank(0).rows for x in span.arguments)
        first, last = (np.broadcast_to(whole_numbers(x, what), self.turns.count) for x in values)
        return first, np.maximum(last - first + 1, 0)

    def index(self, expression: Expression, what: str) -> Index:
        if not (isinstance(expression, Call) and expression.name == ":"):
            value = self.fixed(expression, what)
            rows = value.with_rank(1).rows
            rows = rows if value.mask is None else np.where(value.mask, rows, rows[:, :1])
            return Index(whole_numbers(rows, what), value.mask)
        first, lengths = self.ends(expression, what)
        if not lengths.all():
            raise Problem(f"{what} runs backwards from {first[lengths == 0][0]}")
        if (first == first[0]).all() and (lengths == lengths[0]).all():
            first, lengths = first[:1], lengths[:1]
        require_size(len(first) * float(lengths.max()), what)
        mask = np.arange(lengths.max()) < lengths[:, None]
        return Index(first[:, None] + np.arange(lengths.max()) * mask, None if mask.all() else mask)

    def select(self, reference: Reference, is_fixed: bool = False) -> Selection:
        array = self.nodes[reference.name]
        subscripts = reference.subscripts or (None,) * len(array.shape)
        random = {
            axis: x
            for axis, x in enumerate(subscripts)
            if x is not None and not (is_fixed or self.known(x).all())
        }
        for x in (x for x in random.values() if isinstance(x, Call) and x.name == ":"):
            self.fixed(x, f"a range in {array.name}")
        indices = [
            None if x is None or axis in random else self.index(x, f"a subscript of {array.name}")
            for axis, x in enumerate(subscripts)
        ]
        elements, mask = elements_at(array, indices)
        kept = [axis for axis, n in enumerate(elements.shape[1:]) if n > 1 and axis not in random]
        order = [0, *(axis + 1 for axis in (*random, *kept))]

        def arranged(table: Array) -> Array:
            return np.moveaxis(table, order, range(len(order))).reshape(
                [table.shape[k] for k in order]
            )

        if mask is not None:
            mask = arranged(mask).any(axis=tuple(range(1, 1 + len(random))))
        return Selection(array, arranged(elements), mask, list(random.values()))

    def selections(self, expression: Expression) -> Iterator[Selection]:
        """All that an expression may read."""
        if isinstance(expression, Reference) and not self._is_counter(expression):
            yield self.select(expression)
        if not (isinstance(expression, Call) and expression.name in functions.OF_SHAPES):
            for part in parts(expression):
                yield from self.selections(part)


def _is_a_row(expression: Expression, value: Value) -> bool:
    return isinstance(expression, Call) and expression.name == "t" and len(value.dims) == 1


def elements_at(array: NodeArray, indices: list[Index | None]) -> tuple[Array, Array | None]:
    """Flat positions and their mask, with an axis for the turns and one for each index."""
    shape = array.shape_for(len(indices))
    given = [x or Index(np.arange(1, n + 1)[None]) for x, n in zip(indices, shape, strict=True)]
    turns = max((len(x.rows) for x in given), default=1)
    require_size(
        turns * math.prod(float(x.rows.shape[1]) for x in given), f"a loop over {array.name}"
    )
    elements, mask = np.zeros([1] * (len(shape) + 1), np.int64), np.array(True)
    for axis, (index, length) in enumerate(zip(given, shape, strict=True)):
        if (outside := (index.rows < 1) | (index.rows > length)).any():
            raise Problem(
                f"index {index.rows[outside][0]} is out of range for subscript {axis + 1} of "
                f"{array.name}, which runs from 1 to {length}"
            )
        others = tuple(k + 1 for k in range(len(shape)) if k != axis)
        elements = elements * length + np.expand_dims(index.rows - 1, others)
        if index.mask is not None:
            mask = mask & np.expand_dims(index.mask, others)
    return elements, None if mask.all() else np.broadcast_to(mask, elements.shape)
