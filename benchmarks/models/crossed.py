"""Crossed effects of primary and secondary school on 3,435 Scottish pupils' attainment.

The larger size has ten copies.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, copies, from_r, standardised

SIZES = (1, 10)
WATCHED = ("mu", "slope", "sigma", "sigma_u", "sigma_v")


def data(size: int) -> Data:
    t = copies(from_r("mlmRev", "ScotsSec"), size, ["primary", "second"])
    return Data(
        y=standardised(t["attain"]),
        x=standardised(t["verbal"]),
        primary=t["primary"],
        secondary=t["second"],
        n=len(t),
        primaries=t["primary"].nunique(),
        secondaries=t["second"].nunique(),
    )


def model(d: Data, centred: bool = True) -> pm.Model:
    def effects(name: str, count: int) -> pt.TensorVariable:
        scale = pm.HalfNormal(f"sigma_{name}", 1)
        if centred:
            return pm.Normal(name, 0, scale, shape=count)
        return scale * pm.Normal(name, shape=count)

    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10)
        slope = pm.Normal("slope", 0, 10)
        sigma = pm.HalfNormal("sigma", 1)
        u, v = effects("u", d.primaries), effects("v", d.secondaries)
        pm.Normal("y", mu + slope * d.x + u[d.primary] + v[d.secondary], sigma, observed=d.y)
    return model


def nutpie_model(d: Data) -> pm.Model:
    return model(d, centred=False)


BUGS = """
mu ~ dnorm(0, 0.01)
slope ~ dnorm(0, 0.01)
sigma ~ dnorm(0, 1) T(0,)
sigma_u ~ dnorm(0, 1) T(0,)
sigma_v ~ dnorm(0, 1) T(0,)
for (j in 1:primaries) { u[j] ~ dnorm(0, 1 / sigma_u^2) }
for (j in 1:secondaries) { v[j] ~ dnorm(0, 1 / sigma_v^2) }
for (i in 1:n) {
  y[i] ~ dnorm(mu + slope * x[i] + u[primary[i] + 1] + v[secondary[i] + 1], 1 / sigma^2)
}
"""


def start(d: Data) -> Data:
    u, v = np.zeros(d.primaries), np.zeros(d.secondaries)
    return Data(mu=0, slope=0, sigma=1, sigma_u=1, sigma_v=1, u=u, v=v)
