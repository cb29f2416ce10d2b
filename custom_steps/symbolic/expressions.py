"""The nodes of a scalar expression.

An expression gives one number for each combination of its axes, as the body of a loop nest does.
Build nodes through `algebra` and `totals`, which keep them in a normal form.
"""

import hashlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from custom_steps.kernels import packing
from custom_steps.kernels.packing import BELOW_ONE, LARGEST, SMALLEST
from custom_steps.symbolic.operations import ANYTHING, Interval

type Array = NDArray[Any]

_serial_numbers = itertools.count()


def _digest(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()


def digest_array(values: Array) -> bytes:
    return hashlib.sha1(np.ascontiguousarray(values).data, usedforsecurity=False).digest()


def unique[T](items: Iterable[T]) -> tuple[T, ...]:
    """Drop repeats and keep the order, so that generated code is the same in every process."""
    return tuple(dict.fromkeys(items))


class Keyed:
    """Equal when built from equal parts, however deep, at the cost of one comparison."""

    key: bytes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Keyed) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


class Axis(Keyed):
    """A loop index. With a `selector` it takes that expression's value, as `k` in `mu[k := z]`."""

    def __init__(self, size: int, selector: Expr | None = None) -> None:
        self.size = int(size)
        self.selector = selector
        self.key = _digest(self.size, next(_serial_numbers) if selector is None else selector.key)

    @cached_property
    def index(self) -> Const:
        return Const(np.arange(self.size), (self,))

    @cached_property
    def loops(self) -> tuple[Axis, ...]:
        """The plain axes that fix this one's value."""
        return (self,) if self.selector is None else self.selector.loops


class Source(Keyed):
    """A flat array whose values depend on the chain's state."""

    size: int
    dtype: type = float
    inputs: tuple[Expr, ...] = ()

    @cached_property
    def variables(self) -> frozenset[Variable]:
        return frozenset().union(*(expr.variables for expr in self.inputs))


class Variable(Source):
    """Part of a chain's state. Expressions assume that it lies within its (closed) bounds.

    A `precise` variable is real and never on a bound. It keeps its distance to 0 and to 1, in the
    form that `packing` names.
    """

    def __init__(
        self,
        name: str,
        shape: Sequence[int],
        lower: ArrayLike = -LARGEST,
        upper: ArrayLike = LARGEST,
        *,
        discrete: bool = False,
        simplex: bool = False,
        precise: bool = False,
        dtype: type = float,
    ) -> None:
        self.name = name
        self.shape = tuple(int(length) for length in shape)
        self.size = math.prod(self.shape)
        self.lower = np.broadcast_to(lower, self.size).astype(float)
        self.upper = np.broadcast_to(upper, self.size).astype(float)
        self.discrete = discrete
        self.simplex = simplex
        self.precise = precise and not discrete
        self.dtype = dtype
        self.key = _digest(next(_serial_numbers))

    @cached_property
    def variables(self) -> frozenset[Variable]:
        return frozenset([self])

    @cached_property
    def packing(self) -> int:
        lower, upper = self.lower, self.upper
        if not (self.precise and self.size and (lower > 0).all()):
            return packing.PLAIN
        at_one, well_below_one = upper == BELOW_ONE, 1 - 2 * packing.SMALL_GAP
        if at_one.any() and (np.where(at_one, lower, upper) < well_below_one).all():
            return packing.UNIT
        is_open = (lower == SMALLEST) | (upper == LARGEST)
        return packing.POSITIVE if is_open.any() else packing.PLAIN

    @cached_property
    def stored_bounds(self) -> tuple[Array, Array]:
        """The bounds on the values as they are stored."""
        if not self.packing:
            return self.lower, self.upper
        top = BELOW_ONE if self.packing == packing.UNIT else LARGEST
        return (
            np.where(self.lower == SMALLEST, packing.LOWEST_STORED, self.lower),
            np.where(self.upper == top, packing.HIGHEST_STORED, self.upper),
        )

    def natural(self, stored: Array) -> Array:
        """Stored values as the nearest natural ones, in the variable's shape."""
        if self.packing == packing.UNIT:
            stored = np.where(stored > 1, 1 - 1 / np.maximum(stored, 1), stored)
        values = np.clip(stored, self.lower, self.upper) if self.packing else stored
        return values.astype(float).reshape(self.shape)

    @property
    def is_binary(self) -> bool:
        return self.discrete and bool((self.lower >= 0).all() and (self.upper <= 1).all())

    def within(self, lower: ArrayLike, upper: ArrayLike) -> Variable:
        """A new variable like this one, with other bounds."""
        dtype = self.dtype if (np.asarray(upper) <= 1).all() else float
        kind = {"discrete": self.discrete, "simplex": self.simplex, "precise": self.precise}
        return Variable(self.name, self.shape, lower, upper, **kind, dtype=dtype)


@dataclass(frozen=True)
class Flat:
    """A whole array: `value` at each position of `axis`, in C order."""

    axis: Axis
    value: Expr
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Assignment:
    """For each combination of `axes`, a value and its position in some array."""

    axes: tuple[Axis, ...]
    at: Const
    value: Expr


@dataclass(frozen=True, eq=False)
class Recurrence:
    """Fills `history`: the `starts`, then the `steps` at each `time`, which read earlier times.

    They read no other variables than these, and the `arguments` of its own.
    """

    arguments: tuple[Variable, ...]
    history: Variable
    time: Axis
    starts: tuple[Assignment, ...]
    steps: tuple[Assignment, ...]


@dataclass(frozen=True, eq=False)
class Subroutine:
    """A compiled `routine` that returns one number, and reads no variables but its `arguments`."""

    arguments: tuple[Variable, ...]
    routine: Any
    operations: float


@dataclass(frozen=True, eq=False)
class ArrayFunction:
    """An operation that has no scalar form. Python runs it, unless there is a compiled way."""

    name: str
    compute: Callable[..., Array] = field(repr=False)
    kernel: str | None = None
    adjoint: str | None = None  # The kernel that takes a derivative from result to argument.
    recurrence: Recurrence | None = None
    subroutine: Subroutine | None = None

    @property
    def is_compiled(self) -> bool:
        return bool(self.kernel or self.recurrence or self.subroutine)


class Computed(Source):
    """The result of an array function."""

    def __init__(self, function: ArrayFunction, arguments: Sequence[Flat], size: int) -> None:
        self.function, self.arguments, self.size = function, tuple(arguments), size
        self.inputs = tuple(argument.value for argument in arguments)
        self.key = _digest(id(function), [expr.key for expr in self.inputs])


class Bins(Source):
    """Sums of `body` over `axis`, each row adding to the bin that the state selects for it."""

    def __init__(self, axis: Axis, body: Expr, target: Const, size: int) -> None:
        self.axis, self.body, self.target, self.size = axis, body, target, size
        self.inputs = (body, target)
        self.key = _digest("bins", axis.key, body.key, target.key, size)


class Expr(Keyed):
    """A node, with the interval that its values are known to lie in."""

    op: str
    args: tuple[Expr, ...] = ()
    axes: tuple[Axis, ...]
    bounds: Interval
    integer: bool

    @cached_property
    def loops(self) -> tuple[Axis, ...]:
        """The plain axes along which the value varies, directly or through a selector."""
        return unique(loop for axis in self.axes for loop in axis.loops)

    @property
    def children(self) -> tuple[Expr, ...]:
        """Everything the value is computed from, selectors and sources' inputs included."""
        return self.args

    @cached_property
    def variables(self) -> frozenset[Variable]:
        return frozenset().union(*(child.variables for child in self.children))

    @property
    def finite(self) -> bool:
        return math.isfinite(self.bounds.low) and math.isfinite(self.bounds.high)

    @property
    def may_be_nan(self) -> bool:
        return self.bounds == ANYTHING

    @property
    def binary(self) -> bool:
        return self.integer and self.bounds.low >= 0 and self.bounds.high <= 1

    def walk(self, descend: Callable[[Expr], bool] = lambda _: True) -> Iterator[Expr]:
        """Each distinct node once, parents first, looking inside those that `descend` allows."""
        seen: set[Expr] = set()
        stack = [self]
        while stack:
            node = stack.pop()
            if node not in seen:
                seen.add(node)
                yield node
                if descend(node):
                    stack.extend(reversed(node.children))


class Const(Expr):
    """Data: one array dimension for each axis. Axes along which nothing changes are dropped."""

    op = "const"

    def __init__(self, values: ArrayLike, axes: Sequence[Axis] = ()) -> None:
        array = np.asarray(values, dtype=float)
        kept = []
        for dimension, axis in reversed(list(enumerate(axes))):
            first = array.take([0], dimension) if array.shape[dimension] > 1 else array
            if first is array or (array == first).all():
                array = first.squeeze(dimension)
            else:
                kept.append(axis)
        self.values: Array = array
        self.axes = tuple(reversed(kept))

    @cached_property
    def key(self) -> bytes:  # type: ignore[override]
        if not self.axes:
            return _digest(float(self.values) + 0.0)
        return _digest(digest_array(self.values), [axis.key for axis in self.axes])

    @cached_property
    def bounds(self) -> Interval:  # type: ignore[override]
        low, high = float(self.values.min()), float(self.values.max())
        return ANYTHING if math.isnan(low) else Interval(low, high)

    @cached_property
    def integer(self) -> bool:  # type: ignore[override]
        first = self.values.flat[0]  # It spares most tables of reals a copy.
        return bool(first == np.floor(first) and (self.values == np.floor(self.values)).all())

    @property
    def children(self) -> tuple[Expr, ...]:
        return tuple(axis.selector for axis in self.axes if axis.selector is not None)

    @property
    def static(self) -> bool:
        """Whether the value is the same in every state."""
        return not self.children

    def aligned(self, axes: Sequence[Axis]) -> Array:
        """The values with one dimension for each of `axes`, of length 1 where they do not vary."""
        order = [self.axes.index(axis) for axis in axes if axis in self.axes]
        shape = [axis.size if axis in self.axes else 1 for axis in axes]
        return self.values.transpose(order).reshape(shape)

    def over(self, *axes: Axis) -> Array:
        """The values at every combination of `axes`."""
        return np.broadcast_to(self.aligned(axes), [axis.size for axis in axes])

    def positions(self, *axes: Axis) -> Array:
        return self.over(*axes).astype(np.int64)


class Read(Expr):
    """One element of a source."""

    op = "read"

    def __init__(self, source: Source, position: Const) -> None:
        self.source, self.position = source, position
        self.axes = position.axes
        self.key = _digest(source.key, position.key)
        self.integer = isinstance(source, Variable) and source.discrete
        if isinstance(source, Variable):
            used = position.values.astype(np.int64)
            self.bounds = Interval(float(source.lower[used].min()), float(source.upper[used].max()))
        elif isinstance(source, Bins):
            self.bounds = source.body.bounds.summed(0, source.axis.size)
        else:
            self.bounds = ANYTHING

    @property
    def variable(self) -> Variable:
        """The source, for a read that is known to be of a variable."""
        assert isinstance(self.source, Variable)
        return self.source

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.position, *self.source.inputs)

    @cached_property
    def variables(self) -> frozenset[Variable]:
        return self.source.variables | self.position.variables


class Apply(Expr):
    """One of `operations.OPERATIONS`, applied to its arguments."""

    def __init__(self, op: str, args: Sequence[Expr], bounds: Interval, integer: bool) -> None:
        self.op, self.args, self.bounds, self.integer = op, tuple(args), bounds, integer
        self.axes = unique(axis for arg in args for axis in arg.axes)
        keys = [arg.key for arg in args]
        self.key = _digest(op, sorted(keys) if op in ("add", "mul", "and", "or") else keys)


class Groups(Keyed):
    """Rows listed by group: those of group `g` are `rows[starts[g]:starts[g + 1]]`."""

    def __init__(self, starts: Array, rows: Array) -> None:
        self.starts, self.rows = starts.astype(np.int64), rows.astype(np.int64)
        self.key = _digest(digest_array(self.starts), digest_array(self.rows))


class Total(Expr):
    """`body` combined by the operation `fold` over `axis`, or over the rows of one `group`."""

    op = "total"

    def __init__(
        self,
        fold: str,
        axis: Axis,
        body: Expr,
        groups: Groups | None = None,
        group: Const | None = None,
    ) -> None:
        self.fold, self.axis, self.body, self.groups, self.group = fold, axis, body, groups, group
        self.args = (body,) if group is None else (body, group)
        self.axes = unique([*_outside(body.axes, axis), *(group.axes if group else ())])
        self.key = _digest(fold, axis.key, groups and groups.key, [arg.key for arg in self.args])
        counts = np.array([axis.size]) if groups is None else np.diff(groups.starts)
        self.bounds = body.bounds.folded(fold, int(counts.min()), int(counts.max()))
        self.integer = body.integer and fold != "logaddexp"


def is_plain(expr: Expr, fold: str = "add") -> TypeGuard[Total]:
    """Whether `expr` is a total over the whole of its axis."""
    return isinstance(expr, Total) and expr.fold == fold and expr.groups is None


def _outside(axes: Iterable[Axis], bound: Axis) -> Iterator[Axis]:
    """The axes that stay free once a loop binds `bound`, and with it the axes it selects."""
    for axis in axes:
        if bound not in axis.loops:
            yield axis
        elif axis.selector is not None:
            yield from _outside(axis.selector.axes, bound)


ZERO, ONE, MINUS_ONE = Const(0), Const(1), Const(-1)
IMPOSSIBLE = Const(-math.inf)
