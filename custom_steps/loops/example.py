"""One state of a model, which shows the shapes of its graphs and what in them is data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from custom_steps.graphs import interpreter
from custom_steps.symbolic.expressions import Array

type Graphs = tuple[Variable, ...]


class Unlike(Exception):
    """Some graphs have no common form that is quick to compute."""


class Example:
    """The value of every part of a model's graphs in one state, and which parts never change."""

    def __init__(self, free: Mapping[Variable, Array], observed: Mapping[Variable, Array]) -> None:
        self._values: dict[Variable, Any] = {**free, **observed}
        self._free, self._random = set(free), set(free)

    def __getitem__(self, graph: Variable) -> Any:
        if graph.owner is None:
            return interpreter.root_value(graph)
        stack = [graph]
        while graph not in self._values:
            node = stack[-1].owner
            if missing := [x for x in node.inputs if x.owner and x not in self._values]:
                stack += missing
            elif stack.pop() not in self._values:
                self._perform(node)
        return self._values[graph]

    def _perform(self, node: Apply) -> None:
        if any(isinstance(x.type, RandomType) for x in node.inputs):
            raise Unlike
        try:
            results = interpreter.perform(node, [self[x] for x in node.inputs])
        except (ValueError, IndexError, AssertionError, NotImplementedError) as error:
            raise Unlike from error
        self._values.update(zip(node.outputs, results, strict=True))
        # A random variable's shape is fixed, but that of a selection from it may not be.
        is_shape = isinstance(node.op, Shape | Shape_i) and (
            node.inputs[0] in self._free or None not in node.inputs[0].type.shape
        )
        if not is_shape and not self._random.isdisjoint(node.inputs):
            self._random.update(node.outputs)

    def shape(self, graph: Variable) -> tuple[int, ...]:
        return np.shape(self[graph])

    def is_fixed(self, graph: Variable) -> bool:
        self[graph]
        return graph not in self._random
