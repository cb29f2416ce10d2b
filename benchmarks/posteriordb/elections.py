"""Votes by state and year, with a Gaussian process for each state and each region."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_posteriordb

WATCHED = ("mu", "variance", "shares", "long", "short")


def data(size: int) -> Data:
    return from_posteriordb("state_wide_presidential_votes")


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        variances = 17 * pm.Gamma("variance", 3, 3) * pm.Dirichlet("shares", np.full(17, 2.0))
        sds, years = pt.sqrt(variances), np.arange(d.N_years)
        long, short = pm.Weibull("long", 30, 8, shape=2), pm.Weibull("short", 30, 3, shape=2)
        year, state, region = d.year_ind - 1, d.state_ind - 1, d.region_ind - 1
        mean = pm.Normal("mu", 0.5, 0.5) + sds[0] * pm.Normal("year", shape=d.N_years_obs)[year]
        mean += sds[1] * pm.Normal("region", shape=d.N_regions)[region]
        mean += (sds[1 + d.state_region_ind] * pm.Normal("state", shape=d.N_states))[state]
        gaps = -0.5 * (years[:, None] - years) ** 2
        for k, (place, count) in enumerate([(region, d.N_regions), (state, d.N_states)]):
            cov = variances[12 + k] * pt.exp(gaps / long[k] ** 2) + 1e-6 * np.eye(d.N_years)
            cov += variances[14 + k] * pt.exp(gaps / short[k] ** 2)
            raw = pm.Normal(f"raw_{k}", shape=(d.N_years, count))
            mean += (pt.linalg.cholesky(cov) @ raw)[year, place]
        pm.Normal("y", mean, sds[16], observed=d.y)
    return model
