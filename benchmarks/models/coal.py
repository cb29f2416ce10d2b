"""A change point in yearly coal-mine disasters. The larger size repeats each year ten times."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_r

SIZES = (1, 10)
WATCHED = ("early", "late")


def data(size: int) -> Data:
    years = from_r("boot", "coal")["date"].astype(int)
    y = np.repeat(np.bincount(years - years.min()), size)
    return Data(y=y, n=len(y))


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        change = pm.DiscreteUniform("change", 1, d.n)
        early = pm.Gamma("early", 1, 1)
        late = pm.Gamma("late", 1, 1)
        pm.Poisson("y", pm.math.switch(np.arange(d.n) < change, early, late), observed=d.y)
    return model


def nutpie_model(d: Data) -> pm.Model:
    years, count = np.arange(1, d.n + 1), d.y.cumsum()
    with pm.Model() as model:
        early = pm.Gamma("early", 1, 1)
        late = pm.Gamma("late", 1, 1)
        before = count * pt.log(early) - years * early
        after = (count[-1] - count) * pt.log(late) - (d.n - years) * late
        pm.Potential("y", pt.logsumexp(before + after))
    return model


BUGS = """
unrounded ~ dunif(0.5, n + 0.5)
change <- round(unrounded)
for (k in 1:2) { rate[k] ~ dgamma(1, 1) }
early <- rate[1]
late <- rate[2]
for (i in 1:n) {
  period[i] <- 1 + step(i - change - 0.5)
  y[i] ~ dpois(rate[period[i]])
}
"""


def start(d: Data) -> Data:
    return Data(unrounded=d.n / 2, rate=[1, 1])
