"""Updates of an Ising lattice, stored flat and by rows. `field` is each site's log odds of a one."""

import math

from custom_steps.kernels import faults, random, special
from custom_steps.kernels.frames import Integers, Reals
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.random import Rng


@inlined
def _following(i: int, length: int, periodic: int) -> int:
    """The next index along a side, or -1 at a free edge."""
    return i + 1 if i + 1 < length else 0 if periodic and length > 2 else -1


@inlined
def _preceding(i: int, length: int, periodic: int) -> int:
    return i - 1 if i > 0 else length - 1 if periodic and length > 2 else -1


@kernel
def heat_bath(
    rng: Rng, status: Integers, x: Reals, columns: int, periodic: int, beta: float, field: Reals
) -> None:
    """Draw each site in turn from its conditional."""
    rows = x.size // columns
    for i in range(rows):
        above, below = _preceding(i, rows, periodic), _following(i, rows, periodic)
        for j in range(columns):
            left, right = _preceding(j, columns, periodic), _following(j, columns, periodic)
            pull = 0.0
            for row, column in ((above, j), (below, j), (i, left), (i, right)):
                if row >= 0 and column >= 0:
                    pull += 2 * x[row * columns + column] - 1
            site = i * columns + j
            if math.isnan(field[site]):
                faults.report(status, faults.NO_POSSIBLE_VALUE)
            x[site] = random.uniform(rng) * (1 + special.exp(-beta * pull - field[site])) < 1


@inlined
def _root(parent: Integers, site: int) -> int:
    while parent[site] != site:
        parent[site] = parent[parent[site]]
        site = parent[site]
    return site


@kernel
def swendsen_wang(
    rng: Rng,
    status: Integers,
    x: Reals,
    columns: int,
    periodic: int,
    beta: float,
    field: Reals,
    parent: Integers,
    log_odds: Reals,
) -> None:
    """Bond equal neighbours with probability 1 - exp(-beta), then redraw each cluster as a whole."""
    rows, bond = x.size // columns, -math.expm1(-beta)
    for site in range(x.size):
        parent[site], log_odds[site] = site, 0.0
    for i in range(rows):
        below = _following(i, rows, periodic)
        for j in range(columns):
            site, right = i * columns + j, _following(j, columns, periodic)
            for other in (i * columns + right if right >= 0 else -1, below * columns + j):
                if other >= 0 and (x[other] == x[site]) & (random.uniform(rng) < bond):
                    a, b = _root(parent, site), _root(parent, other)
                    parent[max(a, b)] = min(a, b)
    # A parent always comes before its child, so one pass finds every root.
    for site in range(x.size):
        parent[site] = parent[parent[site]]
        log_odds[parent[site]] += field[site]
    for site in range(x.size):
        if parent[site] != site:
            x[site] = x[parent[site]]
        elif math.isnan(log_odds[site]):
            faults.report(status, faults.NO_POSSIBLE_VALUE)
        else:
            x[site] = (
                random.uniform(rng)
                * (1 + (special.exp(-log_odds[site]) if log_odds[site] else 1.0))
                < 1
            )
