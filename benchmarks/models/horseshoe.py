"""A simulated regression with 100 coefficients and 60 rows, under a horseshoe."""

import numpy as np
import pymc as pm

from ..datasets import Data

WATCHED = ("beta", "tau", "sigma")


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 100))
    return Data(X=X, y=X[:, :4] @ [3, -2, 1.5, 1] + rng.normal(size=60))


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        scales = pm.HalfCauchy("tau", 0.1) * pm.HalfCauchy("local", 1, shape=100)
        beta = pm.Deterministic("beta", scales * pm.Normal("z", shape=100))
        pm.Normal("y", d.X @ beta, pm.HalfNormal("sigma", 2), observed=d.y)
    return model
