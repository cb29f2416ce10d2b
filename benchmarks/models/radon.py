"""County intercepts and a floor effect, on Minnesota radon. The larger size has ten copies."""

import numpy as np
import pymc as pm

from ..datasets import Data, copies, from_r

SIZES = (1, 10)
WATCHED = ("mu", "slope", "level", "sigma", "sigma_county")


def data(size: int) -> Data:
    t = copies(from_r("HLMdiag", "radon"), size, ["county"])
    counties = t["county"].nunique()
    return Data(y=t["log.radon"], x=t["basement"], county=t["county"], n=len(t), counties=counties)


def model(d: Data, centred: bool = True) -> pm.Model:
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10)
        slope = pm.Normal("slope", 0, 10)
        sigma = pm.HalfNormal("sigma", 1)
        sigma_county = pm.HalfNormal("sigma_county", 1)
        if centred:
            level = pm.Normal("level", mu, sigma_county, shape=d.counties)
        else:
            raw = pm.Normal("raw", shape=d.counties)
            level = pm.Deterministic("level", mu + sigma_county * raw)
        pm.Normal("y", level[d.county] + slope * d.x, sigma, observed=d.y)
    return model


def nutpie_model(d: Data) -> pm.Model:
    """Centred is faster with the low-rank metric, which wins only at the usual size."""
    return model(d, centred=d.counties < 100)


BUGS = """
mu ~ dnorm(0, 0.01)
slope ~ dnorm(0, 0.01)
sigma ~ dnorm(0, 1) T(0,)
sigma_county ~ dnorm(0, 1) T(0,)
for (j in 1:counties) {
  u[j] ~ dnorm(0, 1 / sigma_county^2)
  level[j] <- mu + u[j]
}
for (i in 1:n) { y[i] ~ dnorm(level[county[i] + 1] + slope * x[i], 1 / sigma^2) }
"""


def start(d: Data) -> Data:
    return Data(mu=0, slope=0, sigma=1, sigma_county=1, u=np.zeros(d.counties))
