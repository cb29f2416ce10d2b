"""A program's arrays, element by element: which are known, and what defines the others."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from custom_steps.bugs.syntax import Call, Relation
from custom_steps.bugs.text import Problem, require_size
from custom_steps.bugs.values import Dims, describe
from custom_steps.symbolic.expressions import Array


class Pending(Problem):
    """What is missing may yet follow from another relation."""


class NodeArray:
    """Its tables are flat. `lines` is zero for an element that no relation defines."""

    def __init__(self, name: str, shape: Dims, data: Array | None = None) -> None:
        require_size(size := math.prod(shape), name)
        self.name, self.shape, self.size = str(name), shape, size
        self.values = np.full(size, np.nan) if data is None else data.flatten()
        self.known = ~np.isnan(self.values)
        self.lines = np.zeros(size, np.int32)

    def shape_for(self, count: int) -> Dims:
        """The shape that so many subscripts see. Axes of length one may be left out or added."""
        if len(self.shape) == count:
            return self.shape
        long = without_ones(self.shape)
        if len(long) == count or not long:
            return long or (1,) * count
        raise Problem(f"{self.name} is {describe(self.shape)}, but is given {count} subscript(s)")

    def label(self, element: int) -> str:
        place = ",".join(str(i + 1) for i in np.unravel_index(element, self.shape))
        return f"{self.name}[{place}]" if self.shape else self.name


def without_ones(shape: Dims) -> Dims:
    return tuple(length for length in shape if length != 1)


class Nodes(dict[str, NodeArray]):
    """The arrays whose shapes are settled. Those of the `expected` names may be later."""

    expected: Collection[str] = ()

    def __missing__(self, name: str) -> NodeArray:
        if name in self.expected:
            raise Pending(f"the size of {name} does not follow from the data; declare it with var")
        raise Problem(f"{name} is not defined, and not in the data")


@dataclass(frozen=True)
class Turns:
    """Some turns of a relation's loops: each counter's value in each."""

    counters: dict[str, Array]
    count: int = 1

    def take(self, rows: Array) -> Turns:
        """`rows` is a mask, or a list of turns that may repeat."""
        count = int(rows.sum()) if rows.dtype == bool else rows.size
        return Turns({name: values[rows] for name, values in self.counters.items()}, count)


@dataclass(frozen=True, eq=False)
class Piece:
    """Some turns of a relation, with a row of `elements` for those that each defines."""

    relation: Relation
    turns: Turns
    array: NodeArray
    elements: Array

    @property
    def dims(self) -> Dims:
        return self.elements.shape[1:]

    @property
    def call(self) -> Call:
        """The distribution of a stochastic piece."""
        assert isinstance(self.relation.value, Call)
        return self.relation.value

    @property
    def label(self) -> str:
        return self.array.label(self.elements.flat[0])

    def take(self, rows: Array) -> Piece:
        return replace(self, turns=self.turns.take(rows), elements=self.elements[rows])

    def split(self, kinds: Array) -> list[Piece]:
        """A piece for each distinct row of `kinds`."""
        return [self.take(rows) for rows in alike(kinds)]


def alike(kinds: Array) -> list[Array]:
    """The numbers of the rows of each kind."""
    if (kinds == kinds[:1]).all():
        return [np.arange(len(kinds))]
    _, labels, counts = np.unique(kinds, axis=0, return_inverse=True, return_counts=True)
    return np.split(np.argsort(labels.ravel(), kind="stable"), np.cumsum(counts)[:-1])
