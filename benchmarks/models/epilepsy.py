"""A Poisson mixed model for seizure counts in 59 patients. The larger size has ten copies."""

import numpy as np
import pymc as pm

from ..datasets import Data, copies, from_r

SIZES = (1, 10)
WATCHED = ("beta", "sigma")


def data(size: int) -> Data:
    t = copies(from_r("MASS", "epil"), size, ["subject"])
    treated = t["trt"] != "placebo"
    X = np.column_stack(
        [np.ones(len(t)), t["lbase"], treated, t["lbase"] * treated, t["lage"], t["V4"]]
    )
    return Data(X=X, y=t["y"], patient=t["subject"], n=len(t), patients=t["subject"].nunique())


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 10, shape=6)
        sigma = pm.HalfNormal("sigma", 1)
        u = pm.Normal("u", 0, sigma, shape=d.patients)
        pm.Poisson("y", pm.math.exp(d.X @ beta + u[d.patient]), observed=d.y)
    return model


def nutpie_model(d: Data) -> pm.Model:
    """Each patient's level is well measured, so it is centred on the patient's own predictors."""
    _, first_visit = np.unique(d.patient, return_index=True)
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 10, shape=6)
        sigma = pm.HalfNormal("sigma", 1)
        level = pm.Normal("level", d.X[first_visit, :5] @ beta[:5], sigma)
        pm.Poisson("y", pm.math.exp(level[d.patient] + beta[5] * d.X[:, 5]), observed=d.y)
    return model


BUGS = """
for (k in 1:6) { beta[k] ~ dnorm(0, 0.01) }
sigma ~ dnorm(0, 1) T(0,)
for (j in 1:patients) { u[j] ~ dnorm(0, 1 / sigma^2) }
for (i in 1:n) {
  log(rate[i]) <- inprod(X[i, 1:6], beta[1:6]) + u[patient[i] + 1]
  y[i] ~ dpois(rate[i])
}
"""


def start(d: Data) -> Data:
    return Data(beta=np.zeros(6), sigma=1, u=np.zeros(d.patients))
