"""A closed population, with a chance of capture for each occasion and each animal."""

import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_posteriordb
from .capture_b import with_presence, without_presence

WATCHED = ("omega", "mean_p", "sigma")


def data(size: int) -> Data:
    return from_posteriordb("Mth_data")


def log_odds(d: Data, largest_sigma: float = 5) -> pt.TensorVariable:
    animal = pm.Uniform("sigma", 0, largest_sigma) * pm.Normal("animal", shape=d.M)
    return pm.math.logit(pm.Uniform("mean_p", shape=d.T)) + animal[:, None]


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        with_presence(d, pm.math.invlogit(log_odds(d)))
    return model


def nutpie_model(d: Data) -> pm.Model:
    with pm.Model() as model:
        eta = log_odds(d)
        without_presence(d, d.y * eta - pt.softplus(eta))
    return model
