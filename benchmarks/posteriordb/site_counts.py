"""Poisson counts of birds, with an effect for each site."""

import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_posteriordb

WATCHED = ("mean", "sd", "site")


def data(size: int) -> Data:
    return from_posteriordb("GLMM_data")


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        mean, sd = pm.Normal("mean", 0, 10), pm.Uniform("sd", 0, 5)
        site = pm.Normal("site", mean, sd, shape=d.nsite)
        pm.Poisson("y", pt.exp(site[d.obssite - 1]), observed=d.obs)
    return model
