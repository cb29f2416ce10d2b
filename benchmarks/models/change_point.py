"""A simulated change of rate, written with repeat."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data
from ..summing import sum_out

WATCHED = ("rates", "change")


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    return Data(y=rng.poisson(np.repeat([3.0, 2.0], [70, 80])), n=150)


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        rates, change = pm.Gamma("rates", 2, 1, shape=2), pm.DiscreteUniform("change", 1, d.n - 1)
        pm.Poisson("y", pt.repeat(rates, pt.stack([change, d.n - change])), observed=d.y)
    return model


def nutpie_model(d: Data) -> pm.Model:
    with pm.Model() as model:
        rates, places = pm.Gamma("rates", 2, 1, shape=2), np.arange(1, d.n)
        before = d.y.cumsum()[:-1]
        counts, spans = np.c_[before, d.y.sum() - before], np.c_[places, d.n - places]
        pm.Deterministic("change", 1 + sum_out(counts @ pt.log(rates) - spans @ rates))
    return model
