"""Log earnings on height and sex, with flat priors."""

import numpy as np
import pymc as pm

from ..datasets import Data, from_posteriordb

WATCHED = ("beta", "sigma")


def data(size: int) -> Data:
    return from_posteriordb("earnings")


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        beta = pm.Flat("beta", shape=4)
        mean = beta[0] + beta[1] * d.height + beta[2] * d.male + beta[3] * d.height * d.male
        pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=np.log(d.earn))
    return model
