"""The many-gene hierarchy on the Golub data: 3,051 genes in 27 and 11 patients."""

import numpy as np
import pymc as pm

import custom_steps as cs

from ..datasets import PROJECT_DATA, Data

SIZES = (1,)  # ten copies, 1.2 million values, would take each peer many minutes
WATCHED = ("mu", "rho", "m", "r", "alpha", "beta")
NUTPIE_UNJITTERED = (*WATCHED, "tau")  # or warm-up takes many times as long


def data(size: int) -> Data:
    x, y = (
        np.tile(cs.read_matrix(PROJECT_DATA / f"golub_{group}.txt"), (size, 1))
        for group in ("all", "aml")
    )
    return Data(x=x, y=y, genes=len(x), nx=x.shape[1], ny=y.shape[1])


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10)
        m = pm.Normal("m", 0, 10)
        rho = pm.Gamma("rho", 1, 0.1)
        r = pm.Gamma("r", 1, 0.1)
        alpha = pm.Exponential("alpha", 0.1)
        beta = pm.Exponential("beta", 0.01)
        nu = pm.Normal("nu", mu, tau=rho, shape=d.genes)
        delta = pm.Normal("delta", m, tau=r, shape=d.genes)
        tau = pm.Gamma("tau", alpha**2 / beta, alpha / beta, shape=d.genes)
        pm.Normal("x", (nu + delta)[:, None], tau=tau[:, None], observed=d.x)
        pm.Normal("y", (nu - delta)[:, None], tau=tau[:, None], observed=d.y)
    return model


nutpie_model = model

BUGS = """
mu ~ dnorm(0, 0.01)
m ~ dnorm(0, 0.01)
rho ~ dgamma(1, 0.1)
r ~ dgamma(1, 0.1)
alpha ~ dexp(0.1)
beta ~ dexp(0.01)
for (g in 1:genes) {
  nu[g] ~ dnorm(mu, rho)
  delta[g] ~ dnorm(m, r)
  tau[g] ~ dgamma(alpha^2 / beta, alpha / beta)
  mean_x[g] <- nu[g] + delta[g]
  mean_y[g] <- nu[g] - delta[g]
  for (i in 1:nx) { x[g, i] ~ dnorm(mean_x[g], tau[g]) }
  for (i in 1:ny) { y[g, i] ~ dnorm(mean_y[g], tau[g]) }
}
"""


def start(d: Data) -> Data:
    zeros = np.zeros(d.genes)
    return Data(mu=0, m=0, rho=1, r=1, alpha=5, beta=10, nu=zeros, delta=zeros, tau=zeros + 1)
