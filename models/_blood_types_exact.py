"""The exact posterior of the allele frequencies: a Dirichlet for each value of the missing data."""

import numpy as np
from scipy import special, stats

import custom_steps as cs

MOST_COMPONENTS = 10**7


def dirichlet_mixture(counts, alpha):
    """Return the frequencies' marginals and the missing counts' means, if the sum is feasible."""
    n_a, n_b, n_ab, n_o = counts
    if (n_a + 1) * (n_b + 1) > MOST_COMPONENTS:
        return {}
    z_aa, z_bb = np.indices((n_a + 1, n_b + 1)).reshape(2, -1)
    alleles = {
        "p_A": n_a + n_ab + z_aa,
        "p_B": n_b + n_ab + z_bb,
        "p_O": 2 * n_o + n_a + n_b - z_aa - z_bb,
    }
    # A mixed genotype arises in two ways, which makes the count of orderings a Binomial(n, 1/3).
    ways = stats.binom.logpmf(z_aa, n_a, 1 / 3) + stats.binom.logpmf(z_bb, n_b, 1 / 3)
    weight = special.softmax(ways + sum(special.gammaln(alpha + m) for m in alleles.values()))
    marginals = {
        name: _beta_mixture(np.bincount(m, weight), alpha, 2 * sum(counts))
        for name, m in alleles.items()
    }
    return marginals | {
        "p": [marginal.mean for marginal in marginals.values()],
        "z": [weight @ z_aa, weight @ z_bb],
    }


def _beta_mixture(weight, alpha, total):
    """Mix the frequency's posteriors, where `weight[m]` is the chance of m copies of the allele."""
    (m,) = np.nonzero(weight > 1e-15)
    parts = stats.beta(alpha + m, 2 * alpha + total - m)
    edges = np.linspace(parts.ppf(1e-12).min(), parts.isf(1e-12).max(), 2001)
    cells = np.diff(parts.cdf(edges[:, None]) @ weight[m])
    return cs.Marginal((edges[1:] + edges[:-1]) / 2, cells)
