"""The exact posterior of a random-intercept model, by a sum over a grid in its two precisions."""

import numpy as np
from scipy import special


def posterior(X, y, group, variance, shape, rate):
    """Return the grids of tau and tau_u, their joint weights, and the mean of the coefficients.

    The coefficients are N(0, variance), and both precisions Gamma(shape, rate).
    """
    seen = ~np.isnan(y)
    Z, group = np.column_stack([X, y])[seen], np.unique(group[seen], return_inverse=True)[1]
    sizes = np.bincount(group)
    sums = np.column_stack([np.bincount(group, column) for column in Z.T])
    distinct, repeats = np.unique(sizes, return_counts=True)
    between = np.array([sums[sizes == size].T @ sums[sizes == size] for size in distinct])

    def given(log_tau, log_tau_u):
        """Integrate out the intercepts, by Sherman and Morrison's formula, then the rest."""
        tau, tau_u = np.exp(log_tau)[:, None, None], np.exp(log_tau_u)[None, :, None]
        precision = tau_u + distinct * tau
        form = tau[..., None] * (Z.T @ Z) - np.tensordot(tau**2 / precision, between, 1)
        Q, h = form[..., :-1, :-1] + np.eye(X.shape[1]) / variance, form[..., :-1, -1]
        mean = np.linalg.solve(Q, h[..., None])[..., 0]
        log = (shape + len(Z) / 2) * np.log(tau) + shape * np.log(tau_u) - rate * (tau + tau_u)
        log = log[..., 0] + np.log(tau_u / precision) @ repeats / 2
        return log - (np.linalg.slogdet(Q)[1] + form[..., -1, -1] - (h * mean).sum(-1)) / 2, mean

    grids = 2 * [np.linspace(-10, 16, 200)]
    for _ in range(2):  # close in on the mass
        log, _ = given(*grids)
        kept = [np.flatnonzero(log.max(axis=other) > log.max() - 30) for other in (1, 0)]
        grids = [
            np.linspace(grid[max(at[0] - 1, 0)], grid[min(at[-1] + 1, len(grid) - 1)], 200)
            for grid, at in zip(grids, kept, strict=True)
        ]
    log, mean = given(*grids)
    weight = special.softmax(log)
    return *np.exp(grids), weight, np.tensordot(weight, mean)
