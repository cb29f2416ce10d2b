"""Simulated lifetimes that are censored, beside truncated and rounded measurements."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data

WATCHED = ("shape", "scale", "mu", "sigma", "rate")


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    sizes = rng.normal(1, 1.5, 300)
    lifetimes = np.minimum(3 * rng.weibull(1.5, 200), 4)
    return Data(
        lifetimes=lifetimes,
        sizes=sizes[sizes > 0],
        waits=np.minimum(rng.gamma(3, 1, 100), 5),
        rounded=rng.normal(1, 1.5, 100).round(),
    )


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        lifetime = pm.Weibull.dist(pm.Gamma("shape", 2, 1), pm.HalfNormal("scale", 10))
        pm.Censored("lifetimes", lifetime, None, 4, observed=d.lifetimes)
        pm.Censored("waits", pm.Gamma.dist(3, pm.HalfNormal("rate", 3)), None, 5, observed=d.waits)
        mu, sigma = pm.Normal("mu", 0, 5), pm.HalfNormal("sigma", 5)
        pm.TruncatedNormal("sizes", mu, sigma, lower=0, observed=d.sizes)
        pm.CustomDist(
            "rounded",
            mu,
            sigma,
            dist=lambda m, s, size: pt.round(pm.Normal.dist(m, s, size=size)),
            observed=d.rounded,
        )
    return model
