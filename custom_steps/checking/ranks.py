"""Exact tests that ranks are uniform."""

from functools import cache

import numpy as np
from scipy import fft

from custom_steps.symbolic.expressions import Array

RIVALS = 7  # A rank counts how many of so many reference draws lie below a value.
SMALLEST_P = 1e-12  # Below this, rounding error would show.


def rank_among(values: Array, rivals: Array, rng: np.random.Generator) -> Array:
    """The rank of each value along the first axis of `rivals`, with ties broken at random."""
    ranks = (rivals < values).sum(0) + rng.integers((rivals == values).sum(0) + 1)
    return ranks.astype(np.int8)


def p_values(ranks: Array) -> Array:
    """For each column of independent ranks, the evidence of a shift and of a wrong spread."""
    outwardness = abs(2 * ranks - RIVALS) // 2
    shift = _two_sided(ranks.sum(0), len(ranks), RIVALS + 1)
    return np.array([shift, _two_sided(outwardness.sum(0), len(ranks), (RIVALS + 1) // 2)])


def _two_sided(totals: Array, count: int, levels: int) -> Array:
    nearer_end = np.minimum(totals, count * (levels - 1) - totals)
    return np.clip(2 * _distribution_of_sum(count, levels)[nearer_end], SMALLEST_P, 1)


@cache
def _distribution_of_sum(count: int, levels: int) -> Array:
    """The distribution function of a sum of `count` integers, each uniform below `levels`."""
    size = fft.next_fast_len(count * levels)
    return fft.irfft(fft.rfft(np.full(levels, 1 / levels), size) ** count, size).cumsum()
