"""Reduce fixed data to sufficient statistics, once, by giving factors fewer rows."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from custom_steps.structure.factors import Factor
from custom_steps.structure.thresholds import by_threshold
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, Array, Axis, Const, Expr, Total, is_plain
from custom_steps.symbolic.rewriting import Substitution, gather, groups_by, total

# Fewer rows are not worth a loop of their own unless they are this much fewer.
_WORTHWHILE = 0.8


def condensed(factors: Iterable[Factor]) -> list[Factor]:
    return [part for factor in factors for part in _condense(factor)]


def with_condensed_sums(expr: Expr) -> Expr:
    """`expr` with each of its sums over data reduced in the same way."""
    shorter = {}
    for node in expr.walk(lambda node: not isinstance(node, Total)):
        if is_plain(node) and node.finite and not node.axes:
            whole = Factor("", node.axis, node.body)
            if (parts := condensed([whole])) != [whole]:
                shorter[node] = alg.add(*(total("add", part.rows, part.value) for part in parts))
    return Substitution(nodes=shorter)(expr) if shorter else expr


def _condense(factor: Factor) -> Iterator[Factor]:
    if factor.rows.size == 1:
        yield factor
    elif factor.is_constraint:
        _, first = alike_rows([factor.value], factor.rows)
        yield factor.take(first) if first.size <= _WORTHWHILE * factor.rows.size else factor
    elif (tabulated := by_threshold(factor)) is not None:
        yield tabulated
    elif (squares := _fewer_squares(factor)) is not None:
        yield from condensed(squares)
    elif (merged := _merge_rows(factor)) is not None:
        yield merged


def _merge_rows(factor: Factor) -> Factor | None:
    """Rows that differ only in their weight become one row."""
    weight, base = alg.split_coefficient(factor.value)
    group, first = alike_rows([base], factor.rows)
    sums = np.bincount(group, weight.over(factor.rows))
    kept = np.flatnonzero(sums)
    if kept.size > _WORTHWHILE * factor.rows.size:
        return factor
    if kept.size == 0:
        return None
    merged = replace(factor, value=base).take(first[kept])
    return replace(merged, value=alg.mul(Const(sums[kept], [merged.rows]), merged.value))


def alike_rows(exprs: Iterable[Expr], rows: Axis) -> tuple[Array, Array]:
    """Group rows on which the expressions are the same: each row's group, each group's first."""
    group = np.zeros(rows.size, dtype=np.int64)
    nodes = (node for expr in exprs for node in expr.walk(lambda node: rows in node.loops))
    for table in {node for node in nodes if isinstance(node, Const) and rows in node.axes}:
        others = [axis for axis in table.axes if axis != rows]
        for column in table.aligned([*others, rows]).reshape(-1, rows.size):
            codes, values = pd.factorize(column, use_na_sentinel=False)
            group, groups = pd.factorize(group * values.size + codes)
            if groups.size == rows.size:
                return group, np.arange(rows.size)
    return group, np.unique(group, return_index=True)[1]


@dataclass(frozen=True)
class _Columns:
    """One term of a sum that is linear in the data: `data * state`, summed over `inner`."""

    data: Const
    state: Expr
    inner: Axis


def _linear_in_data(expr: Expr) -> list[_Columns]:
    """The terms of `expr`. Those without data come first, as one; that without state comes last."""
    single = Axis(1)
    plain, columns, constant = [], [], []
    for term in alg.terms(expr):
        data, state = alg.split_coefficient(term)
        if state == ONE:
            constant.append(_Columns(data, ONE, single))
        elif is_plain(state):
            inner_data, inner_state = alg.split_coefficient(state.body)
            columns.append(
                _Columns(alg.combine(np.multiply, data, inner_data), inner_state, state.axis)
            )
        elif data.axes:
            columns.append(_Columns(data, state, single))
        else:
            plain.append(term)
    return [*([_Columns(ONE, alg.add(*plain), single)] if plain else []), *columns, *constant]


def _fewer_squares(factor: Factor) -> list[Factor] | None:
    """Replace each group's sum of squares by its QR form, which has a row for each column.

    Unlike sums of powers of the data, this loses no precision when the data are far from zero.
    """
    rows = factor.rows
    weight, base = alg.split_coefficient(factor.value)
    square = next(
        (p for p in alg.factors(base) if alg.split_power(p)[1] == 2 and p.args[0].op != "read"),
        None,
    )
    if square is None or weight.bounds.low < 0 < weight.bounds.high or not weight.finite:
        return None
    scale = alg.mul(np.sign(weight.values.sum()), *(p for p in alg.factors(base) if p != square))
    columns = _linear_in_data(square.args[0])
    if not all(c.data.finite for c in columns):
        return None
    group, first = alike_rows([scale, *(column.state for column in columns)], rows)
    width = sum(column.inner.size for column in columns)
    has_constant = columns[-1].state == ONE
    counts = np.bincount(group)
    if np.minimum(counts, width - has_constant).sum() > _WORTHWHILE * rows.size:
        return None
    matrix = np.hstack([column.data.over(rows, column.inner) for column in columns])
    triangles = _triangles(matrix * np.sqrt(np.abs(weight.over(rows)))[:, None], group)
    # Later rows of a triangle lack the earlier columns, so they may merge across groups in turn.
    edges = sorted({0, int(columns[0].data == ONE), width - has_constant, width})
    parts = []
    for start, stop in itertools.pairwise(edges):
        band = triangles[:, start:stop].reshape(-1, width)
        kept = np.flatnonzero(band.any(axis=1))
        if kept.size:
            new_rows = Axis(kept.size)
            origin = Const(first[kept // (stop - start)], [new_rows])
            inside = _rebuilt(columns, band[kept], rows, origin, new_rows)
            value = alg.mul(gather(scale, rows, origin), alg.power(inside, 2))
            parts.append(replace(factor, rows=new_rows, value=value))
    return parts


def _triangles(matrix: Array, group: Array) -> Array:
    """The R of each group's rows, padded to a square."""
    groups = groups_by(group, group.max() + 1)
    counts, width = np.diff(groups.starts), matrix.shape[1]
    triangles = np.zeros((counts.size, width, width))
    for count in np.unique(counts):
        alike = np.flatnonzero(counts == count)
        stack = matrix[groups.rows[groups.starts[alike, None] + np.arange(count)]]
        r = np.linalg.qr(stack, mode="r")
        # Rounding noise stands where a group's columns are collinear.
        noise = 1e-15 * np.linalg.norm(stack, axis=1, keepdims=True)
        triangles[alike, : r.shape[1]] = np.where(np.abs(r) > noise, r, 0)
    return triangles


def _rebuilt(
    columns: list[_Columns], data: Array, rows: Axis, origin: Const, new_rows: Axis
) -> Expr:
    blocks = np.split(data, np.cumsum([column.inner.size for column in columns])[:-1], axis=1)
    return alg.add(
        *(
            total(
                "add",
                c.inner,
                alg.mul(Const(block, [new_rows, c.inner]), gather(c.state, rows, origin)),
            )
            for c, block in zip(columns, blocks, strict=True)
        )
    )
