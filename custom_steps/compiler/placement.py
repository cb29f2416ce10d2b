"""Where in a loop nest each value is computed, and the indices that find array elements."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from custom_steps.compiler.routines import (
    STATUS,
    Storage,
)
from custom_steps.compiler.source import Source
from custom_steps.symbolic.expressions import (
    Axis,
    Const,
    Expr,
    Variable,
)


class Placement(Source, ABC):
    checks_indices = False

    @abstractmethod
    def value(self, expr: Expr) -> str:
        """A name for the expression's value, as a float."""

    def changed(self, storage: Storage) -> None:
        if isinstance(storage, Variable):
            self._forget(lambda variables: storage in variables)
            for scope in self.scopes:
                scope.writes.add(storage)

    def _forget(self, is_stale: Callable[[frozenset[Variable]], bool]) -> None:
        for scope in self.scopes:
            for key in [
                key for key in scope.known if _variables(key) and is_stale(_variables(key))
            ]:
                del scope.known[key]

    def _depth(self, loops: Sequence[Axis], variables: frozenset[Variable]) -> int:
        """The outermost scope in which a value with these dependencies is fixed."""
        for depth, scope in reversed(list(enumerate(self.scopes))):
            may_change = variables and (scope.has_called or not scope.writes.isdisjoint(variables))
            if may_change or any(axis in scope.axes for axis in loops):
                return depth
        return 0

    @contextlib.contextmanager
    def _outside(self, depth: int) -> Iterator[None]:
        scopes = self.scopes
        self.scopes = scopes[: depth + 1]
        yield
        self.scopes = scopes

    def _once(self, key: Any, loops: Sequence[Axis], emit: Callable[[], str]) -> str:
        depth = self._depth(loops, _variables(key))
        known = self.scopes[depth].known
        if key not in known:
            with self._outside(depth):
                known[key] = emit()
        return known[key]

    def position(self, position: Const) -> str:
        """An integer table's value."""
        if (strides := strides_of(position)) is not None:
            return self._linear(position.axes, strides, int(position.values.flat[0]))
        table = np.ascontiguousarray(position.values, dtype=np.int32)
        return f"{self.pointer(table)}[{self.flat_index(position.axes)}]"

    def _index(self, axis: Axis) -> str:
        if (selector := axis.selector) is None:
            return next(scope.axes[axis] for scope in reversed(self.scopes) if axis in scope.axes)

        def emit() -> str:
            value = self.value(selector)
            if selector.bounds.low >= 0 and selector.bounds.high < axis.size:
                return self.let(f"int32({value})")
            self.checks_indices = True
            return self.let(self.invocation("faults.checked_index", STATUS, value, axis.size))

        return self._once(axis, axis.loops, emit)

    def _linear(self, axes: Sequence[Axis], strides: Sequence[int], offset: int = 0) -> str:
        parts = [
            self._index(axis) if stride == 1 else f"{self.count(stride)} * {self._index(axis)}"
            for axis, stride in zip(axes, strides, strict=True)
        ]
        return " + ".join([*parts, self.argument(offset)] if offset else parts) or "0"

    def flat_index(self, axes: Sequence[Axis], offset: int = 0) -> str:
        sizes = [axis.size for axis in axes]
        return self._linear(axes, [math.prod(sizes[d + 1 :]) for d in range(len(axes))], offset)


def strides_of(position: Const) -> list[int] | None:
    """The step along each axis, if the positions are evenly spaced."""
    strides = [int(np.diff(position.values, axis=d).flat[0]) for d in range(len(position.axes))]
    pairs = zip(strides, position.axes, strict=True)
    ramps = sum(stride * axis.index.aligned(position.axes) for stride, axis in pairs)
    return strides if (position.values == position.values.flat[0] + ramps).all() else None


def _variables(key: Any) -> frozenset[Variable]:
    """The variables behind an expression, a source or a selected axis."""
    return key.index.variables if isinstance(key, Axis) else key.variables
