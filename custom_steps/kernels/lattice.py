"""Updates of an Ising lattice, stored by rows. `field` is each site's log odds of a one."""

import math

from numba import int64, uint8, uint32, uint64

from custom_steps.kernels import faults, random
from custom_steps.kernels.frames import Bytes, Indices, Integers, Reals, select, trailing_zeros
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.random import Rng, Words


@inlined
def _following(i: int, length: int, periodic: int) -> int:
    """The next index along a side, or -1 at a free edge."""
    return i + 1 if i + 1 < length else 0 if periodic and length > 2 else -1


@inlined
def _preceding(i: int, length: int, periodic: int) -> int:
    return i - 1 if i > 0 else length - 1 if periodic and length > 2 else -1


@kernel
def heat_bath(
    rng: Rng, status: Integers, x: Bytes, columns: int, periodic: int, beta: float, field: Reals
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
                    pull += 2.0 * x[row * columns + column] - 1
            site = i * columns + j
            if math.isnan(field[site]):
                faults.report(status, faults.NO_POSSIBLE_VALUE)
            x[site] = random.uniform(rng) * (1 + math.exp(-beta * pull - field[site])) < 1


@kernel
def _update_colour(
    new: Bytes, ties: Bytes, old: Bytes, columns: int, mine: Bytes, noise: Bytes, limits: Bytes
) -> None:
    """Draw the sites marked `mine`, which do not touch, by comparing a random byte with a limit."""
    n = old.size - 2 * columns
    above, left, here = old[:n], old[columns - 1 :], old[columns:]
    right, below = old[columns + 1 :], old[2 * columns :]
    out, tied, chosen, byte = new[columns:], ties[columns:], mine[columns:], noise[columns:]
    l0, l1, l2, l3, l4 = limits[0], limits[1], limits[2], limits[3], limits[4]
    for i in range(n):
        ones = uint8(above[i] + left[i] + right[i] + below[i])
        low = select(ones == uint8(0), l0, select(ones == uint8(1), l1, l2))
        limit = select(ones == uint8(4), l4, select(ones == uint8(3), l3, low))
        out[i] = select(chosen[i] != uint8(0), uint8(byte[i] < limit), here[i])
        tied[i] = uint8(byte[i] == limit) & chosen[i]


@kernel
def checkerboard(
    rng: Rng,
    x: Bytes,
    columns: int,
    probabilities: Reals,
    limits: Bytes,
    colours: Bytes,
    edge: Integers,
    other: Bytes,
    noise_words: Words,
    tie_words: Words,
) -> None:
    """Draw each site from its conditional, under a uniform field: the edge, then each colour.

    `probabilities` is for a sum of neighbouring spins from -4 to 4, and `limits` has the first
    bytes of the even ones. One byte decides 255 sites in 256, and the others draw on, so nothing
    is rounded. `edge` lists each site there with its four neighbours, -1 standing for none.
    """
    random.fill_bits(rng, noise_words)
    noise, ties = noise_words.view(uint8), tie_words.view(uint8)
    for k in range(0, edge.size, 5):
        pull = 4
        for j in range(1, 5):
            neighbour = edge[k + j]
            pull += (2 * int64(x[uint64(max(neighbour, 0))]) - 1) * (neighbour >= 0)
        site = uint64(edge[k])
        scaled = 256 * probabilities[uint64(pull)]
        x[site] = other[site] = noise[site] < scaled
        if noise[site] == int(scaled):
            x[site] = other[site] = random.uniform(rng) < scaled - noise[site]
    for colour, (new, old) in enumerate(((other, x), (x, other))):
        _update_colour(new, ties, old, columns, colours[colour * x.size :], noise, limits)
        for w in range(0, tie_words.size, 4):
            if tie_words[w] | tie_words[w + 1] | tie_words[w + 2] | tie_words[w + 3]:
                for word in range(w, w + 4):
                    left = tie_words[word]
                    while left:
                        i = 8 * word + int64(trailing_zeros(left)) // 8
                        left &= left - uint64(1)
                        ones = old[i - columns] + old[i - 1] + old[i + 1] + old[i + columns]
                        new[i] = random.uniform(rng) < 256 * probabilities[2 * ones] - noise[i]


@kernel
def draw_bonds(
    rng: Rng, bonds: Bytes, x: Bytes, columns: int, probability: float, words: Words
) -> None:
    """Bond equal neighbours: for each site, first to the left, then upwards. Edges wrap around."""
    n, limit = x.size, uint8(256 * probability)
    random.fill_bits(rng, words)
    noise = words.view(uint8)
    for start, back in ((0, 1), (n, columns)):
        out, byte, here = bonds[start + back :], noise[start + back :], x[back:]
        for i in range(n - back):
            out[i] = uint8(here[i] == x[i]) & uint8(byte[i] <= limit)
    for i in range(0, n, columns):
        bonds[i] = (x[i] == x[i + columns - 1]) & (noise[i] <= limit)
    for i in range(columns):
        bonds[n + i] = (x[i] == x[n - columns + i]) & (noise[n + i] <= limit)
    # A byte equal to the limit does not decide, so the draw goes on.
    repeated = uint64(0x0101010101010101) * uint64(limit)
    for w in range(words.size):
        differences = words[w] ^ repeated
        if (differences - uint64(0x0101010101010101)) & ~differences & uint64(0x8080808080808080):
            for i in range(8 * w, min(8 * w + 8, 2 * n)):
                if noise[i] == limit:
                    bonds[i] &= random.uniform(rng) < 256 * probability - limit


@inlined
def _join(parent: Indices, a: int, b: int) -> None:
    """Rem's union. A parent never comes after its child."""
    while parent[a] != parent[b]:
        a, b = (a, b) if parent[a] > parent[b] else (b, a)
        next_up = parent[a]
        parent[a] = parent[b]
        if next_up == a:
            return
        a = next_up


@kernel
def find_clusters(
    root: Indices, bonds: Bytes, columns: int, periodic: int, pending: Indices
) -> None:
    """Set `root` to the first site of each site's cluster."""
    n = root.size
    rows, left, up = n // columns, bonds[:n], bonds[n:]
    for first in range(0, n, columns):
        row, bonded, start = root[first:], left[first:], first
        for j in range(columns):
            start += (first + j - start) * (1 - int64(bonded[j]))
            row[j] = start
    # Only the first of several bonds between the same two runs needs joining.
    count, here, above = uint64(0), root[columns:], root[: n - columns]
    last_here = last_above = uint32(n)
    for i in range(n - columns):
        bond = up[columns + i] != 0
        pending[count] = i
        count += uint64(bond & ((here[i] != last_here) | (above[i] != last_above)))
        last_here, last_above = select(bond, here[i], last_here), select(bond, above[i], last_above)
    for k in range(count):
        _join(root, here[pending[k]], above[pending[k]])
    for i in range(0, n if periodic and columns > 2 else 0, columns):
        if left[i]:
            _join(root, root[i], root[i + columns - 1])
    for i in range(columns if periodic and rows > 2 else 0):
        if up[i]:
            _join(root, root[i], root[n - columns + i])
    for i in range(n):
        root[i] = root[root[i]]


@kernel
def redraw_clusters(
    rng: Rng, status: Integers, x: Bytes, root: Indices, field: Reals, work: Reals, words: Words
) -> None:
    """Draw each cluster's common value. An empty `field` stands for none."""
    values = words.view(uint8)
    if field.size == 0:
        random.fill_bits(rng, words)
    else:
        for i in range(x.size):
            work[i] = 0.0
            work[root[i]] += field[i]
        for i in range(x.size):
            if math.isnan(work[i]):
                faults.report(status, faults.NO_POSSIBLE_VALUE)
            values[i] = root[i] == i and random.uniform(rng) * (1 + math.exp(-work[i])) < 1
    for i in range(x.size):
        x[i] = values[root[i]] & 1
