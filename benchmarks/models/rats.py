"""Quadratic growth with random intercepts, on the rats' weights. The larger size has ten copies."""

import numpy as np
import pandas as pd
import pymc as pm

from ..datasets import PROJECT_DATA, Data, copies, standardised

SIZES = (1, 10)
WATCHED = ("beta", "u", "tau", "tau_u")


def data(size: int) -> Data:
    table = copies(pd.read_csv(PROJECT_DATA / "rats.csv"), size, ["rat"])
    x, y = standardised(table["day"]), standardised(table["weight"])
    return Data(x=x, y=y, rat=table["rat"], n=len(table), rats=table["rat"].nunique())


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 1e5, shape=3)
        tau = pm.Gamma("tau", 0.01, 0.01)
        tau_u = pm.Gamma("tau_u", 0.01, 0.01)
        u = pm.Normal("u", 0, tau=tau_u, shape=d.rats)
        mean = beta[0] + u[d.rat] + beta[1] * d.x + beta[2] * d.x**2
        pm.Normal("y", mean, tau=tau, observed=d.y)
    return model


def nutpie_model(d: Data) -> pm.Model:
    """Each rat's level is well measured, so the levels are centred on the intercept."""
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 1e5, shape=3)
        tau = pm.Gamma("tau", 0.01, 0.01)
        tau_u = pm.Gamma("tau_u", 0.01, 0.01)
        level = pm.Normal("level", beta[0], tau=tau_u, shape=d.rats)
        pm.Deterministic("u", level - beta[0])
        pm.Normal("y", level[d.rat] + beta[1] * d.x + beta[2] * d.x**2, tau=tau, observed=d.y)
    return model


BUGS = """
for (k in 1:3) { beta[k] ~ dnorm(0, 1.0E-10) }
tau ~ dgamma(0.01, 0.01)
tau_u ~ dgamma(0.01, 0.01)
for (j in 1:rats) { u[j] ~ dnorm(0, tau_u) }
for (i in 1:n) {
  y[i] ~ dnorm(beta[1] + u[rat[i] + 1] + beta[2] * x[i] + beta[3] * x[i]^2, tau)
}
"""


def start(d: Data) -> Data:
    return Data(beta=np.zeros(3), u=np.zeros(d.rats), tau=1, tau_u=1)
