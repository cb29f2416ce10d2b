"""A computation as a list of steps on whole arrays, so that its derivative can run backwards.

Each value that several rows share gets an array, and so does what is not linear inside a sum. The
derivative then costs a few times what the computation does (Griewank and Walther, 2008).
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from custom_steps.structure.condensing import alike_rows
from custom_steps.structure.grids import as_grid
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import (
    Apply,
    ArrayFunction,
    Assignment,
    Axis,
    Bins,
    Computed,
    Const,
    Expr,
    Read,
    Source,
    Total,
    Variable,
    is_plain,
)
from custom_steps.symbolic.operations import OPERATIONS
from custom_steps.symbolic.rewriting import Substitution, gather, total

_SHORT = 8  # The compiler unrolls a loop this short.


@dataclass(frozen=True)
class Stage:
    """Fills `result`. If it `adds`, several rows may add to one element, which starts at zero."""

    result: Variable
    assignment: Assignment
    adds: bool = False


@dataclass(frozen=True)
class Call:
    result: Variable
    function: ArrayFunction
    arguments: Sequence[Variable]


class Tape:
    """`steps` compute the arrays that are read by the expressions which it has rewritten."""

    def __init__(self, variables: Collection[Variable]) -> None:
        self.steps: list[Stage | Call] = []
        self.moving = set(variables)  # And all that is computed from them.
        self._arrays: dict[Source, Variable] = {}
        self._staged: dict[Expr, Expr] = {}
        self._inline: dict[tuple[Expr, int, bool], Expr] = {}

    def without_sources(self, expr: Expr) -> Expr:
        """The expression, reading arrays in place of array functions and bins."""
        reads = (x for x in expr.walk(self._moves) if isinstance(x, Read) and x.source.inputs)
        sources = [x.source for x in reads if not x.source.variables.isdisjoint(self.moving)]
        arrays = {source: partial(Read, self._array_of(source)) for source in sources}
        return Substitution(variables=arrays)(expr) if arrays else expr  # type: ignore[arg-type]

    def rewritten(self, expr: Expr, rows: int) -> Expr:
        """An expression that is computed for so many rows, with only linear sums left in it."""
        expr = self.without_sources(expr)
        self._stage_extremes(expr)
        return self._within(expr, rows)

    def _moves(self, expr: Expr) -> bool:
        return not expr.variables.isdisjoint(self.moving)

    def _array_of(self, source: Source) -> Variable:
        if source not in self._arrays:
            result = self._new(source.size, -math.inf, math.inf)
            if isinstance(source, Bins):
                self._add_up(
                    result, (source.axis,), source.target, self.without_sources(source.body)
                )
            else:
                assert isinstance(source, Computed)
                arguments = []
                for flat in source.arguments:
                    value = self.rewritten(flat.value, flat.axis.size)
                    arguments.append(Variable("argument", flat.shape, -math.inf, math.inf))
                    self.moving |= {arguments[-1]} if self._moves(value) else set()
                    self.steps.append(
                        Stage(arguments[-1], Assignment((flat.axis,), flat.axis.index, value))
                    )
                self.steps.append(Call(result, source.function, arguments))
            self._arrays[source] = result
        return self._arrays[source]

    def _new(self, size: int, low: float, high: float, integer: bool = False) -> Variable:
        self.moving.add(result := Variable("stage", [size], low, high, discrete=integer))
        return result

    def _stage_extremes(self, expr: Expr) -> None:
        """The terms of a log-sum-exp are read twice, first to find the largest of them."""
        for node in expr.walk(lambda node: self._moves(node) and not isinstance(node, Total)):
            if is_plain(node, "max") and self._moves(node):
                self._stage(node)

    def _within(self, expr: Expr, rows: int, in_a_sum: bool = False) -> Expr:
        if expr in self._staged:
            return self._staged[expr]
        if isinstance(expr, Read) and self._moves(expr) and 2 * _size(expr.loops) <= rows:
            return self._in_order(expr)
        if not (self._moves(expr) and isinstance(expr, Apply | Total)):
            return expr
        if (key := (expr, rows, in_a_sum)) not in self._inline:
            is_shared = 2 * _size(_axes(expr)) <= rows
            if isinstance(expr, Total):
                is_apart = is_shared or in_a_sum or not is_plain(expr) or _is_by_columns(expr)
            else:
                is_apart = in_a_sum or (
                    is_shared and (bool(expr.loops) or rows > _SHORT) and _is_work(expr)
                )
            if is_apart:
                return self._stage(expr)
            self._inline[key] = self._by_kinds(expr) or self._opened(expr, rows)
        return self._inline[key]

    def _in_order(self, read: Read) -> Read:
        """Elements that are looked up many times are first copied to where they lie in order."""
        if (
            len(read.axes) != 1
            or not read.position.static
            or not np.diff(read.position.values, 2).any()
        ):
            return read
        result = self._new(_size(read.axes), *read.bounds, read.integer)
        self.steps.append(Stage(result, Assignment(read.axes, places(read.axes), read)))
        self._staged[read] = copied = Read(result, places(read.axes))
        return copied

    def _opened(self, expr: Expr, rows: int) -> Expr:
        if isinstance(expr, Total):
            body = self._linear(expr.body, rows * expr.axis.size)
            return (
                total(expr.fold, expr.axis, body)
                if expr.fold == "add"
                else Total(expr.fold, expr.axis, body)
            )
        return alg.apply(expr.op, *(self._within(arg, rows) for arg in expr.args))

    def _linear(self, body: Expr, rows: int) -> Expr:
        """A sum's body as a product of reads, one for the factors that run along the same axes."""
        if body in self._staged:
            return self._staged[body]
        groups: dict[frozenset[Axis], list[Expr]] = {}
        fixed = [part for part in alg.factors(body) if not self._moves(part)]
        for part in filter(self._moves, alg.factors(body)):
            groups.setdefault(frozenset(part.loops), []).append(part)
        # Two plain reads are multiplied as quickly as an array of their products is read.
        parts = (
            part
            for group in groups.values()
            for part in (
                group
                if _size(group[0].loops) == rows and all(isinstance(x, Read) for x in group)
                else [alg.mul(*group)]
            )
        )
        return alg.mul(*fixed, *(self._within(part, rows, in_a_sum=True) for part in parts))

    def _by_kinds(self, expr: Expr) -> Expr | None:
        """A costly value with few distinct rows, such as exp(u[group]), computed once for each."""
        if len(expr.axes) != 1 or expr.axes != expr.loops or not _is_costly(expr):
            return None
        (rows,) = expr.axes
        kinds, firsts = alike_rows([expr], rows)
        if 2 * firsts.size > rows.size or rows.size <= _SHORT:
            return None
        kind = Axis(firsts.size)
        distinct = self._stage(gather(expr, rows, Const(firsts, [kind])))
        return gather(distinct, kind, Const(kinds, [rows]))

    def _stage(self, expr: Expr) -> Expr:
        if expr in self._staged or not (self._moves(expr) and isinstance(expr, Apply | Total)):
            return self._staged.get(expr, expr)
        if isinstance(expr, Total) and expr.groups is not None:
            if expr.fold != "add":
                return expr
            found = self._by_groups(expr)
        elif is_plain(expr, "logaddexp"):
            found = self._stage(total("logaddexp", expr.axis, expr.body))
        elif _is_by_columns(expr):
            assert isinstance(expr, Total)
            result, at = self._new(_size(expr.loops), *expr.bounds), places(in_order(expr.loops))
            self._add_up(result, tuple(in_order([*expr.loops, expr.axis])), at, expr.body)
            found = Read(result, at)
        elif (found := self._by_kinds(expr)) is None:  # type: ignore[assignment]
            axes = _axes(expr)
            plain = [Axis(axis.size) if axis.selector else axis for axis in axes]
            value = Substitution({a: b.index for a, b in zip(axes, plain, strict=True) if a != b})(
                expr
            )
            if not isinstance(value, Total):
                self._stage_extremes(value)
            value = self._opened(value, _size(axes))
            result = self._new(_size(axes), *expr.bounds, expr.integer)
            self.steps.append(Stage(result, Assignment(tuple(plain), places(plain), value)))
            found = Read(result, places(axes))
        self._staged[expr] = found
        return found

    def _by_groups(self, expr: Total) -> Expr:
        assert expr.groups is not None and expr.group is not None
        entry, counts = Axis(expr.groups.rows.size), np.diff(expr.groups.starts)
        body = gather(expr.body, expr.axis, Const(expr.groups.rows, [entry]))
        others, groups = (
            [x for x in body.loops if x != entry],
            np.repeat(np.arange(counts.size), counts),
        )

        def place(group: Const) -> Const:
            return alg.combine(lambda rest, own: rest * counts.size + own, places(others), group)

        result = self._new(_size(others) * counts.size, *expr.bounds)
        if grid := as_grid(entry, body, groups):
            axes, at, body = [grid.minor, grid.major], Const(grid.keys, [grid.major]), grid.value
        else:
            axes, at = [entry], Const(groups, [entry])
        self._add_up(result, tuple(in_order([*others, *axes])), place(at), body)
        return Read(result, place(expr.group))

    def _add_up(self, result: Variable, axes: tuple[Axis, ...], at: Const, body: Expr) -> None:
        value = self._linear(body, _size(axes))
        self.steps.append(Stage(result, Assignment(axes, at, value), adds=True))


def places(axes: Sequence[Axis]) -> Const:
    """The position in a flat array of each combination of some axes."""
    return Const(np.arange(_size(axes)).reshape([axis.size for axis in axes]), axes)


def _size(axes: Sequence[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def _axes(expr: Expr) -> list[Axis]:
    """The axes of the smallest table that holds an expression's values."""
    axes = expr.axes if _size(expr.axes) < _size(expr.loops) else expr.loops
    return in_order(axes)


def in_order(axes: Iterable[Axis]) -> list[Axis]:
    """The order of arrays and of loops. Vector instructions get the longest axis."""
    return sorted(axes, key=lambda axis: axis.size)


def _is_by_columns(expr: Expr) -> bool:
    """Whether a sum for each of many rows is quicker a column at a time."""
    return is_plain(expr) and _SHORT < expr.axis.size < max((x.size for x in expr.loops), default=0)


def _is_costly(expr: Expr) -> bool:
    return any(
        isinstance(node, Total)
        or (
            isinstance(node, Apply) and OPERATIONS[node.op].costly and alg.split_power(node)[1] != 2
        )
        for node in expr.walk(lambda node: bool(node.loops))
        if node.loops
    )


def _is_work(expr: Expr) -> bool:
    return _is_costly(expr) or sum(isinstance(node, Read) for node in expr.walk()) > 1
