"""A closed population, with effects of occasion, of animal and of the last capture."""

import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_posteriordb
from . import capture_th
from .capture_b import just_caught, with_presence, without_presence

WATCHED = ("omega", "mean_p", "sigma", "gamma")


def data(size: int) -> Data:
    return from_posteriordb("Mtbh_data")


def log_odds(d: Data) -> pt.TensorVariable:
    return capture_th.log_odds(d, 3) + pm.Normal("gamma", 0, 10) * just_caught(d)


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        with_presence(d, pm.math.invlogit(log_odds(d)))
    return model


def nutpie_model(d: Data) -> pm.Model:
    with pm.Model() as model:
        eta = log_odds(d)
        without_presence(d, d.y * eta - pt.softplus(eta))
    return model
