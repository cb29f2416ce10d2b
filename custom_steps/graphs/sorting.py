"""Sorting of short rows, by counting the elements that come before each."""

import numpy as np

from custom_steps.graphs import tensors
from custom_steps.graphs.tensors import Tensor
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ZERO, Expr

LONGEST = 50  # The time grows with the square of a row's length.


def in_order(x: Tensor, axis: int, *, gives_places: bool) -> Tensor:
    """The sorted values, or else where each came from. Ties keep their order."""
    rows = np.moveaxis(x.positions(), axis, -1)
    length, last = rows.shape[-1], [rows.ndim]
    own, other = x.rearranged(rows[..., None]), x.rearranged(rows[..., None, :])
    is_before = tensors.elementwise(_is_before, Tensor.of(np.tri(length, k=-1)), other, own)
    ranks = tensors.held(tensors.reduced("add", is_before, last))
    picked = tensors.elementwise(
        lambda rank, place, value: alg.where(alg.equal(rank, place), value, ZERO),
        ranks.rearranged(ranks.positions()[..., None, :]),
        Tensor.of(np.arange(length)[:, None]),
        Tensor.of(np.arange(length)) if gives_places else other,
    )
    result = tensors.held(tensors.reduced("add", picked, last))
    return result.rearranged(np.moveaxis(result.positions(), -1, axis))


def _is_before(wins_ties: Expr, a: Expr, b: Expr) -> Expr:
    return alg.where(wins_ties, alg.negation(_is_less(b, a)), _is_less(a, b))


def _is_less(a: Expr, b: Expr) -> Expr:
    """NaN comes last."""
    return alg.any_of(alg.less(a, b), alg.all_of(alg.equal(a, a), alg.unequal(b, b)))
