"""Substitution, and the totals that are simplified by means of it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import (
    ONE,
    ZERO,
    Array,
    Axis,
    Bins,
    Computed,
    Const,
    Expr,
    Flat,
    Groups,
    Read,
    Source,
    Total,
    Variable,
    unique,
)
from custom_steps.symbolic.operations import IDENTITIES

_FOLDS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "and": np.minimum,
    "or": np.maximum,
    "max": np.maximum,
    "min": np.minimum,
    "logaddexp": np.logaddexp,
}
_LONGEST_UNROLLED = 8
_MOST_MASKED_BINS = 4

type Replacement = Callable[[Const], Expr]


class Substitution:
    """Rebuilds expressions with some axes, nodes or variables replaced, and simplifies them anew.

    A variable is replaced by a function of the position that is read.
    """

    def __init__(
        self,
        axes: Mapping[Axis, Const] | None = None,
        nodes: Mapping[Any, Expr] | None = None,
        variables: Mapping[Variable, Replacement] | None = None,
    ) -> None:
        self._axes = axes or {}
        self._results: dict[Expr, Expr] = dict(nodes or {})
        self._sources: dict[Source, Replacement] = dict((variables or {}).items())
        self._axes_only = not (nodes or variables)

    def __call__(self, expr: Expr) -> Expr:
        if self._axes_only and not any(axis in self._axes for axis in (*expr.loops, *expr.axes)):
            return expr
        if expr not in self._results:
            self._results[expr] = self._rebuild(expr)
        return self._results[expr]

    def table(self, table: Const) -> Const:
        indices = [self._index(axis) for axis in table.axes]
        if all(index is axis.index for index, axis in zip(indices, table.axes, strict=True)):
            return table
        renamed = unique(axis for index in indices for axis in index.axes)
        pairs = zip(indices, renamed, table.axes, strict=False)
        if len(renamed) == len(indices) and all(
            x is new.index and new.size == old.size for x, new, old in pairs
        ):
            return Const(table.values, renamed)
        return alg.combine(
            lambda *at: table.values[tuple(i.astype(np.int64) for i in at)], *indices
        )

    def _index(self, axis: Axis) -> Const:
        if axis in self._axes:
            return self._axes[axis]
        if axis.selector is None or (selector := self(axis.selector)) == axis.selector:
            return axis.index
        return alg.selected(selector, axis.size)

    def _rebuild(self, expr: Expr) -> Expr:
        if isinstance(expr, Const):
            return self.table(expr)
        if isinstance(expr, Read):
            return self._reader(expr.source)(self.table(expr.position))
        if isinstance(expr, Total):
            body = self._inside(expr.axis)(expr.body)
            if expr.groups is None or expr.group is None:
                return total(expr.fold, expr.axis, body)
            return group_total(expr.fold, expr.axis, body, expr.groups, self.table(expr.group))
        if expr.op == "where" and alg.number(condition := self(expr.args[0])) is not None:
            return self(expr.args[2 if condition == ZERO else 1])
        args = tuple(self(arg) for arg in expr.args)
        unchanged = all(new is old for new, old in zip(args, expr.args, strict=True))
        return expr if unchanged else alg.apply(expr.op, *args)

    def _inside(self, bound: Axis) -> Substitution:
        """A loop's own axis hides an outer use of the same axis."""
        if bound not in self._axes:
            return self
        return Substitution({axis: to for axis, to in self._axes.items() if axis != bound})

    def _reader(self, source: Source) -> Replacement:
        if source not in self._sources:
            new = source if self._axes_only else self._rebuild_source(source)
            if isinstance(new, Source):
                self._sources[source] = lambda position: Read(new, position)
            else:
                self._sources[source] = lambda position: alg.lookup(new, position)
        return self._sources[source]

    def _rebuild_source(self, source: Source) -> Source | Array:
        if isinstance(source, Bins):
            body, target = self(source.body), self.table(source.target)
            if alg.is_data(body) and target.static:
                rows = source.axis
                return np.bincount(target.positions(rows), body.over(rows), source.size)
            return Bins(source.axis, body, target, source.size)
        if isinstance(source, Computed):
            flats = [Flat(flat.axis, self(flat.value), flat.shape) for flat in source.arguments]
            if all(alg.is_data(flat.value) for flat in flats):
                return np.asarray(source.function.compute(*map(array_of, flats)), dtype=float)
            return Computed(source.function, flats, source.size)
        return source


def gather(expr: Expr, axis: Axis, index: Const) -> Expr:
    """`expr` with `axis` set to `index`."""
    return Substitution({axis: index})(expr)


def array_of(flat: Flat) -> Array:
    assert isinstance(flat.value, Const)
    return flat.value.over(flat.axis).reshape(flat.shape)


def at_state(values: Mapping[Variable, Array]) -> Substitution:
    """Turns expressions into the tables of their values at a state."""

    def reader(array: Array) -> Replacement:
        return lambda position: alg.lookup(array, position)

    return Substitution(variables={variable: reader(array) for variable, array in values.items()})


def evaluate(state: Substitution, expr: Expr, *axes: Axis) -> Array:
    result = state(expr)
    assert isinstance(result, Const), "the state lacks a variable"
    return result.over(*axes)


def total(fold: str, axis: Axis, body: Expr) -> Expr:
    """`body` combined by the operation `fold` over all of `axis`."""
    if axis.size == 0:
        return Const(IDENTITIES[fold])
    if axis not in body.loops:
        return _repeated(fold, body, axis.size)
    if isinstance(body, Const) and all(a == axis or axis not in a.loops for a in body.axes):
        with np.errstate(all="ignore"):
            values = _FOLDS[fold].reduce(body.values, body.axes.index(axis))
        return Const(values, [other for other in body.axes if other != axis])
    if axis.size <= _LONGEST_UNROLLED and fold == "logaddexp":
        return alg.logsumexp(*(gather(body, axis, Const(index)) for index in range(axis.size)))
    if fold == "logaddexp":  # Two passes, of which the costly one can be vectorised.
        largest = alg.apply("steady", Total("max", axis, body))
        return alg.add(largest, alg.log(Total("add", axis, alg.share_of(body, largest))))
    if axis.size <= _LONGEST_UNROLLED and _is_piecewise(body, axis):
        return unrolled(fold, axis, body)
    if body.op == fold and fold in ("add", "and"):
        return alg.apply(fold, *(total(fold, axis, part) for part in body.args))
    return _sum(axis, body) if fold == "add" else Total(fold, axis, body)


def unrolled(fold: str, axis: Axis, body: Expr) -> Expr:
    result = gather(body, axis, ZERO)
    for index in range(1, axis.size):
        result = alg.apply(fold, result, gather(body, axis, Const(index)))
    return result


def _repeated(fold: str, body: Expr, count: int) -> Expr:
    if fold == "add":
        return alg.mul(count, body)
    if fold == "mul":
        return alg.power(body, count)
    return alg.add(body, np.log(count)) if fold == "logaddexp" else body


def _is_piecewise(body: Expr, axis: Axis) -> bool:
    """Whether different positions hold different expressions, as after `stack([p, 1 - p])`."""
    return any(
        node.op == "where" and node.args[0].axes == (axis,) and alg.is_data(node.args[0])
        for node in body.walk(
            lambda node: axis in node.loops and not isinstance(node, Const | Read)
        )
    )


def _sum(axis: Axis, body: Expr) -> Expr:
    outside = [part for part in alg.factors(body) if axis not in part.loops]
    if outside:
        inside = alg.mul(*(part for part in alg.factors(body) if axis in part.loops))
        return alg.mul(*outside, total("add", axis, inside))
    if isinstance(body, Read) and _covers_a_simplex(body, axis):
        return ONE
    weights, _ = alg.split_coefficient(body)
    if axis in weights.axes:
        # A sparse matrix costs its longest row.
        others = [other for other in weights.axes if other != axis]
        zeros = weights.aligned([*others, axis]) == 0
        width = int((~zeros).sum(axis=-1).max())
        if 2 * width <= axis.size:
            slot = Axis(width)
            columns = np.argsort(zeros, axis=-1, kind="stable")[..., :width]
            return total("add", slot, gather(body, axis, Const(columns, [*others, slot])))
    return Total("add", axis, body)


def _covers_a_simplex(read: Read, axis: Axis) -> bool:
    variable = read.source
    if not (isinstance(variable, Variable) and variable.simplex and axis in read.axes):
        return False
    at = read.position.positions(*unique([axis, *read.axes]))
    whole_rows = (np.diff(at, axis=0) == 1).all() and (at[0] % axis.size == 0).all()
    return axis.size == variable.shape[-1] and bool(whole_rows)


def group_total(fold: str, axis: Axis, body: Expr, groups: Groups, group: Const) -> Expr:
    """`body` combined by the operation `fold` over the rows of `axis` that are in `group`."""
    counts = np.diff(groups.starts)
    empty = IDENTITIES[fold]
    if not counts.any():
        return Const(empty)
    if alg.is_data(body):
        others = [other for other in body.axes if other != axis]
        listed = body.over(axis, *others)[groups.rows]
        values = np.full((counts.size, *listed.shape[1:]), empty)
        with np.errstate(all="ignore"):
            values[counts > 0] = _FOLDS[fold].reduceat(listed, groups.starts[:-1][counts > 0])
        each = Axis(counts.size)
        return gather(Const(values, [each, *others]), each, group)
    if counts.max() == 1:
        only = groups.rows[np.minimum(groups.starts[:-1], groups.rows.size - 1)]
        return alg.where(
            alg.lookup(counts, group), gather(body, axis, alg.lookup(only, group)), empty
        )
    if counts.min() == axis.size:
        return total(fold, axis, body)
    if fold == "add":
        outside = [part for part in alg.factors(body) if axis not in part.loops and part.finite]
        if outside:
            inside = alg.mul(*(part for part in alg.factors(body) if part not in outside))
            return alg.mul(*outside, group_total(fold, axis, inside, groups, group))
    return Total(fold, axis, body, groups, group)


def resummed(like: Total, body: Expr) -> Expr:
    """The sum of another body over the same rows."""
    if like.groups is None or like.group is None:
        return total("add", like.axis, body)
    return group_total("add", like.axis, body, like.groups, like.group)


def groups_by(target: Array, size: int) -> Groups:
    """The rows of each of `size` groups, given each row's group."""
    starts = np.concatenate([[0], np.cumsum(np.bincount(target, minlength=size))])
    return Groups(starts, np.argsort(target, kind="stable"))


def total_by(fold: str, rows: Axis, body: Expr, target: Const, element: Axis) -> Expr:
    """For each `element`, `body` combined over the rows whose `target` it is."""
    if target.static:
        groups = groups_by(target.positions(rows), element.size)
        return group_total(fold, rows, body, groups, element.index)
    if fold != "add":
        return total(
            fold, rows, alg.where(alg.equal(target, element.index), body, IDENTITIES[fold])
        )

    (axis, *others) = target.axes
    if not others and target == axis.index and axis.size == element.size <= _MOST_MASKED_BINS:
        assert axis.selector is not None
        if axis.selector.bounds.low >= 0 and alg.in_range(axis.selector, axis.size):
            # A pass for each bin can use vector instructions; one that scatters cannot.
            chosen = alg.equal(axis.selector, element.index)
            own = alg.terms(gather(body, axis, element.index))
            return alg.add(*(total("add", rows, _masked(chosen, term, rows)) for term in own))

    def binned(term: Expr) -> Expr:
        # What varies only with the bin is multiplied in afterwards, once per bin.
        own = {
            part: moved
            for part in alg.factors(term)
            if part.finite and (moved := _per_bin(part, target, element)) is not None
        }
        inside = alg.mul(*(part for part in alg.factors(term) if part not in own))
        return alg.mul(*own.values(), Read(Bins(rows, inside, target, element.size), element.index))

    return alg.add(*map(binned, alg.terms(body)))


def _masked(chosen: Expr, term: Expr, rows: Axis) -> Expr:
    outside = [part for part in alg.factors(term) if rows not in part.loops and part.finite]
    inside = alg.mul(*(part for part in alg.factors(term) if part not in outside))
    return alg.mul(*outside, alg.where(chosen, inside, ZERO))


def _per_bin(expr: Expr, target: Const, element: Axis) -> Expr | None:
    if not expr.axes:
        return expr
    (axis, *others) = target.axes
    if others or expr.axes != (axis,) or axis.size != element.size or target != axis.index:
        return None
    return gather(expr, axis, element.index)
