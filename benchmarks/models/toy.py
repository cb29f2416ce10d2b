"""A Normal mean and precision, on 20 simulated values. The larger size has ten copies."""

import numpy as np
import pymc as pm

from ..datasets import Data

SIZES = (1, 10)
WATCHED = ("mu", "phi")


def data(size: int) -> Data:
    x = [-0.111, 4.019, 1.128, 2.707, 1.86, 0.337, 0.383, 2.579, 0.357, 2.079]
    x += [1.737, 1.234, -1.552, 2.991, 2.122, 1.387, 1.706, 2.562, 3.111, 0.284]
    return Data(x=np.tile(x, size), n=len(x) * size)


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 1)
        phi = pm.Gamma("phi", 0.25, 0.25)
        pm.Normal("x", mu, tau=phi, observed=d.x)
    return model


nutpie_model = model

BUGS = """
mu ~ dnorm(0, 1)
phi ~ dgamma(0.25, 0.25)
for (i in 1:n) { x[i] ~ dnorm(mu, phi) }
"""


def start(d: Data) -> Data:
    return Data(mu=0, phi=1)
