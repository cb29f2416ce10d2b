"""Which of ten predictors matter, on the diabetes data. The larger size has ten copies."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from sklearn.datasets import load_diabetes

from ..datasets import Data, standardised
from ..summing import sum_out

SIZES = (1, 10)
WATCHED = ("effect", "tau")


def data(size: int) -> Data:
    X, y = map(standardised, load_diabetes(return_X_y=True))
    return Data(X=np.tile(X, (size, 1)), y=np.tile(y, size), n=len(y) * size, p=X.shape[1])


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        included = pm.Bernoulli("included", 0.5, shape=d.p)
        beta = pm.Normal("beta", 0, 0.5, shape=d.p)
        tau = pm.Gamma("tau", 1, 1)
        effect = pm.Deterministic("effect", included * beta)
        pm.Normal("y", d.X @ effect, tau=tau, observed=d.y)
    return model


def nutpie_model(d: Data) -> pm.Model:
    """All 1,024 subsets are summed, each through the cross-products of the data."""
    subsets = np.array(list(product([0.0, 1.0], repeat=d.p)))
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 0.5, shape=d.p)
        tau = pm.Gamma("tau", 1, 1)
        effects = subsets * beta
        squares = d.y @ d.y + ((effects @ (d.X.T @ d.X) - 2 * d.y @ d.X) * effects).sum(axis=1)
        subset = sum_out(d.n / 2 * pt.log(tau) - tau / 2 * squares)
        pm.Deterministic("effect", effects[subset])
    return model


BUGS = """
tau ~ dgamma(1, 1)
for (j in 1:p) {
  included[j] ~ dbern(0.5)
  beta[j] ~ dnorm(0, 4)
  effect[j] <- included[j] * beta[j]
}
for (i in 1:n) { y[i] ~ dnorm(inprod(X[i, 1:p], effect[1:p]), tau) }
"""


def start(d: Data) -> Data:
    return Data(included=np.ones(d.p), beta=np.zeros(d.p), tau=1)
