"""Simulated counts at 120 sites, each a binomial share of an unknown number."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import comb, expit, gammaln

from ..datasets import Data
from .occupancy import predictors

WATCHED = ("a", "b")


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    forest, wind = rng.normal(size=120), rng.normal(size=(120, 3))
    animals = rng.poisson(np.exp(1 + 0.5 * forest))
    return Data(forest=forest, wind=wind, y=rng.binomial(animals[:, None], expit(-0.7 * wind)))


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        abundance, detection = predictors(d)
        animals = pm.Poisson("animals", pt.exp(abundance))
        pm.Binomial("y", animals[:, None], pm.math.invlogit(detection), observed=d.y)
    return model


def nutpie_model(d: Data) -> pm.Model:
    with pm.Model() as model:
        abundance, detection = predictors(d)
        animals = d.y.max(axis=1) + np.arange(30)[:, None]
        ways = np.log(comb(animals[..., None], d.y)).sum(axis=-1) - gammaln(animals + 1)
        weights = ways + animals * (abundance - pt.softplus(detection).sum(axis=1))
        pm.Potential(
            "y", (pt.logsumexp(weights, axis=0) - pt.exp(abundance)).sum() + (d.y * detection).sum()
        )
    return model
