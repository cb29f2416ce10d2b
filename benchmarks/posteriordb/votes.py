"""A logistic regression of votes on income, with flat priors."""

import pymc as pm

from ..datasets import Data, from_posteriordb

WATCHED = ("alpha", "beta")


def data(size: int) -> Data:
    return from_posteriordb("nes_logit_data")


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Flat("alpha") + pm.Flat("beta") * d.income, observed=d.vote)
    return model
