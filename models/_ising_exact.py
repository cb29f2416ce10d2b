"""The Ising model's exact partition function with a free boundary.

A row of n sites is a system of n free fermions (Kaufman, 1949), so the transfer matrix of side 2^n
can be replaced by hyperbolic rotations of side 2n.
"""

import numpy as np
from scipy.linalg import block_diag
from threadpoolctl import threadpool_limits


@threadpool_limits.wrap(1)  # threads only get in each other's way on matrices this small
def agreement(beta, size):
    """Return the expected share of neighbouring pairs that agree, on a square lattice.

    By symmetry, it is the same for vertical pairs as for all pairs.
    """
    if beta <= 0:  # swapping the values on alternate sites turns beta into -beta
        return 1 - agreement(-beta, size) if beta else 0.5
    step, pairs = 1e-4 * beta, 2 * size * (size - 1)
    slope = (log_partition(beta + step, size) - log_partition(beta - step, size)) / (2 * step)
    return 1 + slope / pairs


def log_partition(beta, size):
    """Return the log of the sum, over all states, of exp(-beta * pairs that differ)."""
    within_row = block_diag(1, *[_rotation(beta)] * (size - 1), 1)
    to_next_row = block_diag(*[_rotation(-np.log(np.tanh(beta / 2)))] * size)
    free_edge = np.repeat(np.eye(size), 2, axis=0) / np.sqrt(2)
    state, log_determinant = within_row @ free_edge, 0.0
    for _ in range(size - 1):
        # Orthogonalising each row keeps the slower modes from drowning in rounding error.
        state, growth = np.linalg.qr(within_row @ (to_next_row @ state))
        log_determinant += np.log(np.abs(growth.diagonal())).sum()
    log_determinant += np.linalg.slogdet(free_edge.T @ state).logabsdet
    constant = size * np.log(2) + size * (size - 1) * (np.log(2 * np.sinh(beta)) / 2 - beta)
    return constant + log_determinant / 2


def _rotation(angle):
    return np.array([[np.cosh(angle), np.sinh(angle)], [np.sinh(angle), np.cosh(angle)]])
