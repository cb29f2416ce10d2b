"""ARMA(1, 1) written with scan, on a simulated series."""

import numpy as np
import pymc as pm
import pytensor

from ..datasets import Data

WATCHED = ("level", "rho", "theta", "sigma")


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    y, errors = [0.0], 0.5 * rng.normal(size=301)
    for t in range(1, 301):
        y.append(0.3 + 0.7 * y[-1] + 0.4 * errors[t - 1] + errors[t])
    return Data(y=y)


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        level, sigma = pm.Normal("level", 0, 10), pm.HalfCauchy("sigma", 2.5)
        rho, theta = pm.Normal("rho", 0, 2), pm.Uniform("theta", -1, 1)
        errors = pytensor.scan(
            lambda surprise, last, weight: surprise - weight * last,
            sequences=[d.y[1:] - level - rho * d.y[:-1]],
            outputs_info=[np.float64(0)],
            non_sequences=[theta],
            return_updates=False,
        )
        pm.Potential("y", pm.logp(pm.Normal.dist(0, sigma), errors).sum())
    return model
