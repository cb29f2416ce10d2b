"""Simulated counts whose log rate is a Gaussian process."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data
from .gp_marginal import covariance

WATCHED = ("length", "height", "f")


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    x = np.linspace(0, 10, 40)
    return Data(x=x[:, None], y=rng.poisson(np.exp(1 + np.sin(x))))


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        f = pm.gp.Latent(cov_func=covariance()).prior("f", d.x)
        pm.Poisson("y", pt.exp(1 + f), observed=d.y)
    return model
