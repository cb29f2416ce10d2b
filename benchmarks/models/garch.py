"""GARCH(1, 1) written with scan, on simulated returns."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ..datasets import Data

WATCHED = ("mu", "omega", "alpha", "beta")


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    y, variance = [], 1.0
    for noise in rng.normal(size=400):
        y.append(noise * variance**0.5)
        variance = 0.2 + 0.25 * y[-1] ** 2 + 0.55 * variance
    return Data(y=y)


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        mu, omega, alpha = pm.Normal("mu"), pm.HalfNormal("omega"), pm.Uniform("alpha")
        beta = pm.Uniform("beta", 0, 1 - alpha)
        variances = pytensor.scan(
            lambda error, last, w, a, b: w + a * error**2 + b * last,
            sequences=[d.y[:-1] - mu],
            outputs_info=[np.float64(1)],
            non_sequences=[omega, alpha, beta],
            return_updates=False,
        )
        pm.Normal("y", mu, pt.sqrt(variances), observed=d.y[1:])
    return model
