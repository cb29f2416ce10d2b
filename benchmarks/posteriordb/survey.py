"""Binomial counts whose number of trials is unknown."""

import numpy as np
import pymc as pm

from ..datasets import Data, from_posteriordb
from ..summing import sum_out

WATCHED = ("theta", "n")


def data(size: int) -> Data:
    return from_posteriordb("Survey_data")


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        n = pm.DiscreteUniform("n", 1, d.nmax)
        pm.Binomial("k", n, pm.Uniform("theta"), observed=d.k)
    return model


def nutpie_model(d: Data) -> pm.Model:
    with pm.Model() as model:
        trials = np.arange(d.k.max(), d.nmax + 1)
        weights = pm.logp(pm.Binomial.dist(trials[:, None], pm.Uniform("theta")), d.k)
        pm.Deterministic("n", trials[0] + sum_out(weights.sum(axis=1)))
    return model
