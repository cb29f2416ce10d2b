"""Which of 20 predictors matter in a simulated logistic regression."""

import numpy as np
import pymc as pm
from scipy.special import expit

from ..datasets import Data

WATCHED = ("intercept", "effect")
nutpie_model = None  # There are too many subsets to sum.


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 20))
    return Data(X=X, y=rng.binomial(1, expit(X[:, :4] @ [1, -0.7, 0.4, 0.3])), n=300, p=20)


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        included, beta = pm.Bernoulli("included", 0.3, shape=d.p), pm.Normal("beta", shape=d.p)
        effect = pm.Deterministic("effect", included * beta)
        pm.Bernoulli("y", logit_p=pm.Normal("intercept", 0, 2) + d.X @ effect, observed=d.y)
    return model


BUGS = """
intercept ~ dnorm(0, 0.25)
for (j in 1:p) {
  included[j] ~ dbern(0.3)
  beta[j] ~ dnorm(0, 1)
  effect[j] <- included[j] * beta[j]
}
for (i in 1:n) { y[i] ~ dbern(ilogit(intercept + inprod(X[i, 1:p], effect[1:p]))) }
"""


def start(d: Data) -> Data:
    return Data(intercept=0, included=np.ones(d.p), beta=np.zeros(d.p))
