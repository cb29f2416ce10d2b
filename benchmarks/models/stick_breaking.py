"""A Dirichlet process mixture, cut at ten normals, on simulated values."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data

WATCHED = ("alpha", "density")


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    return Data(
        y=rng.normal(rng.choice([-4.0, 0, 3], 150, p=[0.2, 0.5, 0.3]), 1),
        n=150,
        K=10,
        grid=np.arange(-4.0, 5, 2),
    )


def components(d: Data) -> tuple[pt.TensorVariable, ...]:
    v = pm.Beta("v", 1, pm.Gamma("alpha", 2, 2), shape=d.K - 1)
    w = pt.concatenate([v, [1]]) * pt.concatenate([[1], pt.cumprod(1 - v)])
    mu, tau = pm.Normal("mu", 0, 4, shape=d.K), pm.Gamma("tau", 3, 3, shape=d.K)
    pm.Deterministic("density", density(d.grid, w, mu, tau))
    return w, mu, tau


def density(y: np.ndarray, *parts: pt.TensorVariable) -> pt.TensorVariable:
    w, mu, tau = parts
    return (w * pt.sqrt(tau) * pt.exp(-tau / 2 * (y[:, None] - mu) ** 2)).sum(axis=1)


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        w, mu, tau = components(d)
        z = pm.Categorical("z", w, shape=d.n)
        pm.Normal("y", mu[z], tau=tau[z], observed=d.y)
    return model


def nutpie_model(d: Data) -> pm.Model:
    with pm.Model() as model:
        pm.Potential("y", pt.log(density(d.y, *components(d))).sum())
    return model


BUGS = """
alpha ~ dgamma(2, 2)
for (k in 1:(K - 1)) { v[k] ~ dbeta(1, alpha) T(, 0.999999999999) }
v[K] <- 1
left[1] <- 1
for (k in 1:K) {
  w[k] <- v[k] * left[k]
  left[k + 1] <- left[k] * (1 - v[k])
  mu[k] ~ dnorm(0, 1 / 16)
  tau[k] ~ dgamma(3, 3)
  for (g in 1:5) { part[g, k] <- w[k] * sqrt(tau[k]) * exp(-tau[k] / 2 * (grid[g] - mu[k])^2) }
}
for (g in 1:5) { density[g] <- sum(part[g, 1:K]) }
for (i in 1:n) {
  z[i] ~ dcat(w[1:K])
  y[i] ~ dnorm(mu[z[i]], tau[z[i]])
}
"""


def start(d: Data) -> Data:
    return Data(alpha=1)
