"""Two Normal components for Old Faithful's waiting times. The larger size has ten copies."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_r

SIZES = (1, 10)
WATCHED = ("mu", "tau", "w")


def data(size: int) -> Data:
    y = np.tile(from_r("datasets", "faithful")["waiting"].astype(float), size)
    return Data(y=y, n=len(y), K=2, centre=[50.0, 80.0], spread=5, rate=60, ones=np.ones(2))


def components(d: Data) -> tuple[pt.TensorVariable, ...]:
    return (
        pm.Normal("mu", d.centre, d.spread),
        pm.Gamma("tau", 2, d.rate, shape=d.K),
        pm.Dirichlet("w", d.ones),
    )


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        mu, tau, w = components(d)
        z = pm.Categorical("z", w, shape=d.n)
        pm.Normal("y", mu[z], tau=tau[z], observed=d.y)
    return model


def nutpie_model(d: Data) -> pm.Model:
    """The sum is written out, so that it fuses into one loop: pm.NormalMixture is slower."""
    with pm.Model() as model:
        mu, tau, w = components(d)
        height = w * pt.sqrt(tau)
        density = sum(height[k] * pt.exp(-tau[k] / 2 * (d.y - mu[k]) ** 2) for k in range(d.K))
        pm.Potential("y", pt.log(density).sum())
    return model


BUGS = """
w[1:K] ~ ddirch(ones[1:K])
for (k in 1:K) {
  mu[k] ~ dnorm(centre[k], 1 / spread^2)
  tau[k] ~ dgamma(2, rate)
}
for (i in 1:n) {
  z[i] ~ dcat(w[1:K])
  y[i] ~ dnorm(mu[z[i]], tau[z[i]])
}
"""


def start(d: Data) -> Data:
    nearest = abs(d.y[:, None] - d.centre).argmin(axis=1)
    return Data(mu=d.centre, tau=d.ones * 2 / d.rate, w=d.ones / d.K, z=nearest + 1)
