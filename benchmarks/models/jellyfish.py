"""A Binomial with unknown size and probability, on the exercise's first five counts."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import gammaln

from ..datasets import Data
from ..summing import sum_out

SIZES = (1,)
WATCHED = ("N", "theta")


def data(size: int) -> Data:
    return Data(k=[16, 18, 22, 25, 27], n=5, lowest=27, highest=5600)


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        N = pm.DiscreteUniform("N", d.lowest, d.highest)
        theta = pm.Beta("theta", 2, 15)
        pm.Binomial("k", N, theta, observed=d.k)
    return model


def nutpie_model(d: Data) -> pm.Model:
    N = np.arange(d.lowest, d.highest + 1)
    log_choose = (gammaln(N + 1) - gammaln(N - d.k[:, None] + 1)).sum(axis=0)
    with pm.Model() as model:
        theta = pm.Beta("theta", 2, 15)
        hits, misses = d.k.sum(), d.n * N - d.k.sum()
        index = sum_out(log_choose + hits * pt.log(theta) + misses * pt.log1p(-theta))
        pm.Deterministic("N", d.lowest + index)
    return model


# A rounded uniform is far faster in JAGS than a categorical with 5,574 values.
BUGS = """
unrounded ~ dunif(lowest - 0.5, highest + 0.5)
N <- round(unrounded)
theta ~ dbeta(2, 15)
for (i in 1:n) { k[i] ~ dbin(theta, N) }
"""


def start(d: Data) -> Data:
    return Data(unrounded=300, theta=0.07)
