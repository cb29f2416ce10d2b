"""A hidden Markov model that the user has summed out with scan. Simulated."""

import numpy as np
import pymc as pm

from ..datasets import Data
from ..summing import forward

WATCHED = ("transition", "mu", "sigma")


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    states = np.cumsum(rng.random(300) < 0.1) % 3
    return Data(y=rng.normal(3.0 * states, 1))


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        transition = pm.Dirichlet("transition", np.ones((3, 3)) + 3 * np.eye(3))
        emitted = pm.Normal.dist(pm.Normal("mu", [0, 3, 6], 0.7), pm.HalfNormal("sigma", 2))
        pm.Potential("y", forward(transition, pm.logp(emitted, d.y[:, None])))
    return model
