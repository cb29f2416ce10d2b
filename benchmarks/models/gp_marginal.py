"""A Gaussian process regression, on 80 simulated points."""

import numpy as np
import pymc as pm

from ..datasets import Data

WATCHED = ("length", "height", "sigma")


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 10, 80))
    return Data(x=x[:, None], y=np.sin(x) + 0.3 * rng.normal(size=80))


def covariance() -> pm.gp.cov.Covariance:
    return pm.HalfNormal("height", 2) ** 2 * pm.gp.cov.Matern52(1, pm.InverseGamma("length", 5, 8))


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        pm.gp.Marginal(cov_func=covariance()).marginal_likelihood(
            "y", d.x, d.y, pm.HalfNormal("sigma")
        )
    return model
