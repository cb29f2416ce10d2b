"""A closed population, in which a capture changes the chance of the next."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_posteriordb

WATCHED = ("omega", "p", "c")


def data(size: int) -> Data:
    return from_posteriordb("Mb_data")


def just_caught(d: Data) -> np.ndarray:
    return np.pad(d.y[:, :-1], [(0, 0), (1, 0)])


def chances(d: Data) -> pt.TensorVariable:
    return pt.where(just_caught(d), pm.Uniform("c"), pm.Uniform("p"))


def with_presence(d: Data, p: pt.TensorVariable) -> None:
    z = pm.Bernoulli("z", pm.Uniform("omega"), shape=d.M)
    pm.Bernoulli("y", z[:, None] * p, observed=d.y)


def without_presence(d: Data, log_histories: pt.TensorVariable) -> None:
    omega, seen = pm.Uniform("omega"), d.y.any(axis=1)
    present = pt.log(omega) + log_histories.sum(axis=1)
    pm.Potential("y", present[seen].sum() + pt.logaddexp(present[~seen], pt.log1p(-omega)).sum())


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        with_presence(d, chances(d))
    return model


def nutpie_model(d: Data) -> pm.Model:
    with pm.Model() as model:
        without_presence(d, pm.logp(pm.Bernoulli.dist(chances(d)), d.y))
    return model
