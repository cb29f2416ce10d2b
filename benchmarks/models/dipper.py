"""Capture-recapture with latent survival, on the dippers. The larger size has ten copies."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from ..datasets import BENCHMARK_DATA, Data, copies

SIZES = (1, 10)
WATCHED = ("phi", "p")


def data(size: int) -> Data:
    y = copies(pd.read_csv(BENCHMARK_DATA / "dipper.csv"), size).to_numpy()
    y = y[y[:, :-1].any(axis=1)]  # a bird first caught on the last occasion tells nothing
    return Data(y=y, first=y.argmax(axis=1), n=len(y), occasions=y.shape[1])


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        phi = pm.Beta("phi", 1, 1)
        p = pm.Beta("p", 1, 1)
        alive = np.ones(d.n)
        for t in range(1, d.occasions):
            marked = d.first < t
            alive = pm.Bernoulli(f"alive_{t}", pm.math.switch(marked, phi * alive, 1))
            pm.Bernoulli(f"seen_{t}", p * alive[marked], observed=d.y[marked, t])
    return model


def nutpie_model(d: Data) -> pm.Model:
    """Cormack, Jolly and Seber's likelihood: a bird is alive until last seen, then never seen."""
    remaining = d.y[:, ::-1].argmax(axis=1)
    survivals = (d.occasions - 1 - remaining - d.first).sum()
    recaptures = d.y.sum() - d.n
    with pm.Model() as model:
        phi = pm.Beta("phi", 1, 1)
        p = pm.Beta("p", 1, 1)
        total = survivals * pt.log(phi) + recaptures * pt.log(p)
        total += (survivals - recaptures) * pt.log1p(-p)
        never_seen = 1
        for birds in np.bincount(remaining)[1:]:
            never_seen = 1 - phi + phi * (1 - p) * never_seen
            total += birds * pt.log(never_seen)
        pm.Potential("y", total)
    return model


BUGS = """
phi ~ dbeta(1, 1)
p ~ dbeta(1, 1)
for (i in 1:n) {
  alive[i, first[i] + 1] <- 1
  for (t in (first[i] + 2):occasions) {
    alive[i, t] ~ dbern(phi * alive[i, t - 1])
    y[i, t] ~ dbern(p * alive[i, t])
  }
}
"""


def start(d: Data) -> Data:
    marked = np.arange(d.occasions) > d.first[:, None]
    return Data(phi=0.5, p=0.5, alive=np.where(marked, 1, np.nan))
