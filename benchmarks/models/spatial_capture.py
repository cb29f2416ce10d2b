"""Simulated captures at 25 traps, of animals with unknown centres."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data

WATCHED = ("psi", "base", "sigma")


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    traps = np.stack(np.divmod(np.arange(25.0), 5), axis=1) + 2
    squares = ((rng.uniform(0, 8, (50, 1, 2)) - traps) ** 2).sum(axis=-1)
    y = rng.poisson(1.5 * np.exp(-squares / (2 * 0.6**2)))
    y = y[y.any(axis=1)]
    return Data(traps=traps, y=np.pad(y, [(0, 100 - len(y)), (0, 0)]), M=100, J=25)


def rates(d: Data) -> pt.TensorVariable:
    centre = pm.Uniform("centre", 0, 8, shape=(d.M, 2))
    squares = ((centre[:, None] - d.traps) ** 2).sum(axis=-1)
    return pm.Uniform("base", 0, 5) * pt.exp(-squares / (2 * pm.Uniform("sigma", 0, 3) ** 2))


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Uniform("psi"), shape=d.M)
        pm.Poisson("y", z[:, None] * rates(d), observed=d.y)
    return model


def nutpie_model(d: Data) -> pm.Model:
    with pm.Model() as model:
        psi, rate, seen = pm.Uniform("psi"), rates(d), d.y.any(axis=1)
        present = pt.log(psi) - rate.sum(axis=1)
        caught = (d.y[d.y > 0] * pt.log(rate[d.y > 0])).sum() + present[seen].sum()
        pm.Potential("y", caught + pt.logaddexp(present[~seen], pt.log1p(-psi)).sum())
    return model


BUGS = """
psi ~ dunif(0, 1)
base ~ dunif(0, 5)
sigma ~ dunif(0, 3)
for (i in 1:M) {
  z[i] ~ dbern(psi)
  for (k in 1:2) { centre[i, k] ~ dunif(0, 8) }
  for (j in 1:J) {
    square[i, j] <- (centre[i, 1] - traps[j, 1])^2 + (centre[i, 2] - traps[j, 2])^2
    y[i, j] ~ dpois(z[i] * base * exp(-square[i, j] / (2 * sigma^2)))
  }
}
"""


def start(d: Data) -> Data:
    return Data(z=np.ones(d.M), sigma=1, base=1, centre=np.full((d.M, 2), 4))
