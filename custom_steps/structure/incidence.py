"""Which elements of a variable each row of a factor can read."""

import math
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from custom_steps.structure.factors import Factor
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import (
    ONE,
    Array,
    Axis,
    Const,
    Expr,
    Read,
    Total,
    Variable,
    unique,
)

_MOST_PAIRS = 30_000_000


class _Everything(Exception):
    """Any row may read any element."""


def incidence(expr: Expr, rows: Axis, variable: Variable) -> sparse.csr_array | None:
    """A (rows x elements) pattern that covers every read. None stands for the full pattern."""
    try:
        return _pattern(expr, rows, variable)
    except _Everything:
        return None


def pattern_of(factor: Factor, variable: Variable) -> sparse.csr_array:
    """The same for a factor, with the full pattern written out."""
    pattern = incidence(factor.value, factor.rows, variable)
    everything = factor.rows.size, variable.size
    return sparse.csr_array(np.ones(everything, dtype=bool)) if pattern is None else pattern


def _pattern(expr: Expr, rows: Axis, variable: Variable) -> sparse.csr_array:
    result = sparse.csr_array((rows.size, variable.size), dtype=bool)
    seen = set()
    stack = [(expr, ONE)]
    while stack:
        node, used = item = stack.pop()
        if variable not in node.variables or item in seen:
            continue
        seen.add(item)
        if isinstance(node, Read):
            if node.source == variable and _is_read_whole(node, rows, used):
                raise _Everything
            if node.source == variable:
                result += _pairs(rows, node.position, used, variable.size)
            elif variable in node.source.variables:
                raise _Everything
            stack.append((node.position, used))
        elif isinstance(node, Total) and node.groups is not None and node.group is not None:
            starts, members = node.groups.starts, node.groups.rows
            shape = (starts.size - 1, node.axis.size)
            groups = sparse.csr_array((np.ones(members.size, dtype=bool), members, starts), shape)
            inside = groups @ _pattern(node.body, node.axis, variable)
            result += _pairs(rows, node.group, used, shape[0]) @ inside
            stack.append((node.group, used))
        elif node.op == "where" and isinstance(test := node.args[0], Const):
            stack.append((test, used))
            stack.append((node.args[1], _narrowed(used, test.values != 0, test)))
            stack.append((node.args[2], _narrowed(used, test.values == 0, test)))
        else:
            weight, _ = alg.split_coefficient(node) if node.op == "mul" else (ONE, node)
            used = _narrowed(used, weight.values != 0, weight)
            stack.extend((child, used) for child in node.children)
    return result


def _is_read_whole(read: Read, rows: Axis, used: Const) -> bool:
    """As by a dense design matrix, whose pattern would take more memory than it does."""
    is_shared = used == ONE and rows.size > 1 and rows not in read.axes
    return is_shared and 1 < read.source.size == np.unique(read.position.values).size


def _narrowed(used: Const, mask: np.ndarray, like: Const) -> Const:
    return alg.combine(np.logical_and, used, Const(mask, like.axes))


def _pairs(rows: Axis, position: Const, used: Const, size: int) -> sparse.csr_array:
    axes = unique([rows, *position.axes, *used.axes])
    if math.prod(axis.size for axis in axes) > _MOST_PAIRS:
        raise _Everything
    mask = used.over(*axes) != 0
    indices = (
        np.broadcast_to(x.aligned(axes).astype(np.int32), mask.shape)
        for x in (rows.index, position)
    )
    pairs = tuple(index[mask] for index in indices)
    return sparse.csr_array((np.ones(mask.sum(), dtype=bool), pairs), (rows.size, size))


def reads_per_row(factor: Factor, variables: Iterable[Variable]) -> Array:
    """How many of the variables' elements each row of a factor can read."""
    counts = np.zeros(factor.rows.size)
    for variable in variables:
        pattern = incidence(factor.value, factor.rows, variable)
        counts += variable.size if pattern is None else np.diff(pattern.indptr)
    return counts
