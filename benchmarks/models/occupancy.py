"""Simulated visits to 250 sites, with covariates of presence and of detection."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit

from ..datasets import Data

WATCHED = ("a", "b")


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    forest, wind = rng.normal(size=250), rng.normal(size=(250, 3))
    present = rng.random(250) < expit(0.3 + forest)
    return Data(forest=forest, wind=wind, y=rng.binomial(1, present[:, None] * expit(-wind)))


def predictors(d: Data) -> tuple[pt.TensorVariable, pt.TensorVariable]:
    a, b = pm.Normal("a", 0, 2, shape=2), pm.Normal("b", 0, 2, shape=2)
    return a[0] + a[1] * d.forest, b[0] + b[1] * d.wind


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        presence, detection = predictors(d)
        z = pm.Bernoulli("z", logit_p=presence)
        pm.Bernoulli("y", z[:, None] * pm.math.invlogit(detection), observed=d.y)
    return model


def nutpie_model(d: Data) -> pm.Model:
    with pm.Model() as model:
        presence, detection = predictors(d)
        odds = presence + (d.y * detection - pt.softplus(detection)).sum(axis=1)
        pm.Potential(
            "y", (pt.where(d.y.any(axis=1), odds, pt.softplus(odds)) - pt.softplus(presence)).sum()
        )
    return model
