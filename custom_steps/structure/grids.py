"""Rows that look elements up, laid out as a table in which they can be read in order.

With pupils along one side and test items along the other, ability[pupil] needs no index, and vector
instructions can take many cells at once.
"""

from dataclasses import dataclass

import numpy as np

from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ZERO, Array, Axis, Const, Expr, Read
from custom_steps.symbolic.rewriting import Substitution

_FEWEST_ROWS = 50
_MOST_CELLS_PER_ROW = 2.5  # An empty cell costs as much as any, but a lookup costs more.


@dataclass(frozen=True)
class Grid:
    """`value` is zero in the cells that no row has. `keys` tells the places along `major` apart."""

    major: Axis
    minor: Axis
    keys: Array
    value: Expr


def as_grid(rows: Axis, expr: Expr, keys: Array | None = None) -> Grid | None:
    """The rows grouped by `keys`, or by the lookup with most values. None if that gains nothing."""
    if rows.size < _FEWEST_ROWS:
        return None
    reads = (x.position for x in expr.walk() if isinstance(x, Read))
    tables = dict.fromkeys(at for at in reads if rows in at.axes and at.static)
    columns = (
        at.aligned([rows, *(x for x in at.axes if x != rows)]).reshape(rows.size, -1)[:, 0]
        for at in tables
    )
    lookups = sorted(
        (x for x in map(_Side, columns) if x.axis.size < rows.size), key=lambda x: -x.axis.size
    )
    if keys is None and not lookups:
        return None
    major = lookups[0] if keys is None else _Side(keys)
    for minor in (*lookups, _Side(_ranks_within(major.codes))):
        if major.axis.size * minor.axis.size <= _MOST_CELLS_PER_ROW * rows.size:
            cells = np.full((major.axis.size, minor.axis.size), -1)
            cells[major.codes, minor.codes] = np.arange(rows.size)
            if (cells >= 0).sum() == rows.size:
                axes = major.axis, minor.axis
                filled = np.where(cells < 0, major.firsts[:, None], cells)
                value = _OnGrid(rows, Const(filled, axes), major, minor)(expr)
                return Grid(*axes, major.keys, alg.where(Const(cells >= 0, axes), value, ZERO))
    return None


class _Side:
    """A place for each distinct key. `codes` gives each row's, and `firsts` a row for each."""

    def __init__(self, keys: Array) -> None:
        self.keys, self.firsts, self.codes = np.unique(keys, return_index=True, return_inverse=True)
        self.axis = Axis(self.keys.size)


def _ranks_within(codes: Array) -> Array:
    order, ranks = np.argsort(codes, kind="stable"), np.empty_like(codes)
    ranks[order] = np.arange(codes.size) - np.searchsorted(codes[order], codes[order])
    return ranks


class _OnGrid(Substitution):
    """A table that follows one side stays one of that side alone, whatever cells are empty."""

    def __init__(self, rows: Axis, cells: Const, *sides: _Side) -> None:
        super().__init__({rows: cells})
        self._rows, self._sides = rows, sides

    def table(self, table: Const) -> Const:
        if self._rows in table.axes and table.static:
            values = np.moveaxis(table.values, table.axes.index(self._rows), 0)
            for side in self._sides:
                if np.array_equal(values[side.firsts[side.codes]], values):
                    others = (axis for axis in table.axes if axis != self._rows)
                    return Const(values[side.firsts], [side.axis, *others])
        return super().table(table)
