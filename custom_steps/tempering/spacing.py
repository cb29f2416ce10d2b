"""Where to put a ladder's rungs, so that all neighbours swap equally often (Syed and others)."""

import numpy as np
from scipy import special

from custom_steps.kernels.packing import SMALLEST
from custom_steps.kernels.tempering import MOST_RUNGS
from custom_steps.symbolic.expressions import Array

FIRST_BETAS = np.array([0, *np.geomspace(1e-4, 1, 9)])

# Of tuning, the shares at which the ladder is laid out anew. The steps then adapt to the last one.
_ROUNDS = 1 / 64, 1 / 32, 1 / 16, 1 / 8, 3 / 16, 1 / 4, 3 / 8, 1 / 2, 3 / 4
_SHORTEST_ROUND = 8
_ACCEPTANCE = 0.6  # Round trips cost least at a half, but hardly more a little above it.
_LEAST_ACCEPTANCE = 1e-3  # A short round cannot measure less.
_FEWEST_RUNGS = 3


def rounds(tune: int) -> dict[int, int]:
    """The sweep that ends each round, and the round's length."""
    lengths, last = {}, 0
    for end in (int(share * tune) for share in _ROUNDS):
        if end - last >= _SHORTEST_ROUND:
            lengths[end], last = end - last, end
    return lengths


def acceptance(betas: Array, levels: Array) -> Array:
    """For each pair of neighbours, from their `levels` (scans x rungs).

    States that the posterior rules out are left out, as no spacing would get them swapped.
    """
    hotter, colder = levels[:, :-1], np.roll(levels[:, 1:], len(levels) // 2, axis=0)
    counted = np.isfinite(hotter) & np.isfinite(colder)
    with np.errstate(invalid="ignore", over="ignore"):
        chances = np.exp(np.minimum(np.diff(betas) * (hotter - colder), 0))
    return np.sum(chances, axis=0, where=counted) / np.maximum(counted.sum(axis=0), 1)


def respaced(betas: Array, levels: Array) -> Array:
    """As many rungs as give each pair the wanted acceptance."""
    rates = np.maximum(acceptance(betas, levels), _LEAST_ACCEPTANCE)
    # Where levels are normal, this distance between two rungs is the sum of those in between.
    distances = np.cumsum([0, *(special.erfcinv(rates) + 1e-9)])
    gaps = np.ceil(distances[-1] / special.erfcinv(_ACCEPTANCE))
    places = np.linspace(0, distances[-1], int(np.clip(gaps + 1, _FEWEST_RUNGS, MOST_RUNGS)))
    # Distance grows as log(beta + onset), where the data begin to tell at `onset`.
    onset = np.clip(1 / max(_spread(levels[:, 0]), 1.0), 1e-200, betas[1] * 10)
    inner = np.exp(np.interp(places[1:-1], distances, np.log(betas + onset))) - onset
    return np.unique([0, *np.clip(inner, SMALLEST, 1 - 1e-12), 1])


def _spread(levels: Array) -> float:
    possible = levels[np.isfinite(levels)]
    return float(np.ptp(np.quantile(possible, [0.5, 0.9]))) if possible.size else 0.0
