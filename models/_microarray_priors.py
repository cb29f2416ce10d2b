"""The hierarchy's priors on rho, r, alpha and beta: three proper choices, and the exercise's."""

import numpy as np
import pymc as pm

# The shape and rate of the gamma prior on rho and r, then the prior means of alpha and beta.
PRIORS = {
    "weak": (1, 0.01, 100, 10_000),
    "vague": (0.1, 0.0001, 1000, 1_000_000),
    "firm": (2, 0.5, 3, 10),
    "stated": (0, 0, np.inf, np.inf),
}


def hyperpriors(prior):
    if prior not in PRIORS:
        raise ValueError(f"prior must be one of {', '.join(PRIORS)}, not {prior!r}")
    if prior == "stated":
        rho, r, alpha, beta = map(pm.HalfFlat, ("rho", "r", "alpha", "beta"))
        pm.Potential("reciprocal_priors", -pm.math.log(rho) - pm.math.log(r))
        return rho, r, alpha, beta
    shape, rate, alpha, beta = PRIORS[prior]
    precisions = [pm.Gamma(name, shape, rate) for name in ("rho", "r")]
    return *precisions, pm.Exponential("alpha", 1 / alpha), pm.Exponential("beta", 1 / beta)
