"""A binomial regression on a quadratic in the year."""

import numpy as np
import pymc as pm

from ..datasets import Data, from_posteriordb

WATCHED = ("beta",)


def data(size: int) -> Data:
    return from_posteriordb("GLM_Binomial_data")


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 100, shape=3)
        pm.Binomial("y", d.N, logit_p=np.vander(d.year, 3, increasing=True) @ beta, observed=d.C)
    return model
