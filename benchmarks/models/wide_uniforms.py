"""Simulated overdispersed counts, under the wide Uniform priors of BUGS texts."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, standardised

WATCHED = ("beta", "sd")


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    X = np.vander(standardised(np.arange(40)), 4, increasing=True)
    return Data(X=X, y=rng.poisson(np.exp(X @ [4.3, 1.2, 0.1, -0.2] + 0.1 * rng.normal(size=40))))


def nutpie_model(d: Data) -> pm.Model:
    """The extra variation is weakly measured, so it is not centred."""
    with pm.Model() as model:
        extra = pm.Uniform("sd", 0, 5) * pm.Normal("raw", shape=40)
        pm.Poisson("y", pt.exp(d.X @ pm.Uniform("beta", -10, 10, shape=4) + extra), observed=d.y)
    return model


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        beta = pm.Uniform("beta", -10, 10, shape=4)
        extra = pm.Normal("extra", 0, pm.Uniform("sd", 0, 5), shape=40)
        pm.Poisson("y", pt.exp(d.X @ beta + extra), observed=d.y)
    return model
