"""Binomial logit with plate effects, on Crowder's seeds. The larger size has ten copies."""

import numpy as np
import pandas as pd
import pymc as pm

from ..datasets import BENCHMARK_DATA, Data, copies

SIZES = (1, 10)
WATCHED = ("beta", "tau")


def data(size: int) -> Data:
    t = copies(pd.read_csv(BENCHMARK_DATA / "seeds.csv"), size)
    X = np.column_stack([np.ones(len(t)), t["seed"], t["extract"], t["seed"] * t["extract"]])
    return Data(X=X, y=t["germinated"], total=t["total"], n=len(t))


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 1000, shape=4)
        tau = pm.Gamma("tau", 0.001, 0.001)
        plate = pm.Normal("plate", 0, tau=tau, shape=d.n)
        pm.Binomial("y", d.total, pm.math.invlogit(d.X @ beta + plate), observed=d.y)
    return model


def nutpie_model(d: Data) -> pm.Model:
    """The plate effects are weakly measured, so they are not centred."""
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 1000, shape=4)
        tau = pm.Gamma("tau", 0.001, 0.001)
        plate = pm.Normal("raw", shape=d.n) * tau**-0.5
        pm.Binomial("y", d.total, logit_p=d.X @ beta + plate, observed=d.y)
    return model


BUGS = """
for (k in 1:4) { beta[k] ~ dnorm(0, 1.0E-6) }
tau ~ dgamma(0.001, 0.001)
for (i in 1:n) {
  plate[i] ~ dnorm(0, tau)
  logit(p[i]) <- inprod(X[i, 1:4], beta[1:4]) + plate[i]
  y[i] ~ dbin(p[i], total[i])
}
"""


def start(d: Data) -> Data:
    return Data(beta=np.zeros(4), tau=1, plate=np.zeros(d.n))
