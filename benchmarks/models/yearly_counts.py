"""A simulated population of survivors and recruits, with variables for each year."""

import numpy as np
import pymc as pm

from ..datasets import Data

WATCHED = ("phi", "recruitment")
nutpie_model = None  # The counts are too many to sum.


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    sizes = [40]
    for _ in range(15):
        sizes.append(rng.binomial(sizes[-1], 0.6) + rng.poisson(0.42 * sizes[-1]))
    return Data(y=rng.poisson(sizes[1:]), years=15)


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        phi, recruitment, size = pm.Beta("phi", 12, 8), pm.Gamma("recruitment", 2, 4), 40
        for t in range(d.years):
            size = pm.Binomial(f"survivors_{t}", size, phi) + pm.Poisson(
                f"recruits_{t}", recruitment * size
            )
            pm.Poisson(f"y_{t}", size, observed=d.y[t])
    return model


BUGS = """
phi ~ dbeta(12, 8)
recruitment ~ dgamma(2, 4)
size[1] <- 40
for (t in 1:years) {
  survivors[t] ~ dbin(phi, size[t])
  recruits[t] ~ dpois(recruitment * size[t])
  size[t + 1] <- survivors[t] + recruits[t]
  y[t] ~ dpois(size[t + 1])
}
"""


def start(d: Data) -> Data:
    return Data(survivors=np.full(d.years, 24), recruits=np.full(d.years, 16))
