"""Simulated lines for 40 subjects, with Student t errors."""

import numpy as np
import pymc as pm

from ..datasets import Data

WATCHED = ("beta", "sd", "sigma", "nu")


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    subject, t = np.repeat(np.arange(40), 6), np.tile(np.linspace(-1, 1, 6), 40)
    a, b = rng.normal([1, 0.5], [1, 0.5], (40, 2))[subject].T
    return Data(subject=subject, t=t, y=a + b * t + 0.5 * rng.standard_t(4, 240))


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        beta, sd = pm.Normal("beta", 0, 10, shape=2), pm.HalfNormal("sd", 2, shape=2)
        own = pm.Normal("own", beta, sd, shape=(40, 2))[d.subject]
        errors = {"nu": pm.Gamma("nu", 2, 0.1), "sigma": pm.HalfNormal("sigma", 2)}
        pm.StudentT("y", mu=own[:, 0] + own[:, 1] * d.t, **errors, observed=d.y)
    return model
