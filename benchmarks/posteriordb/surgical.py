"""Deaths in twelve hospitals, with an effect for each."""

import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_posteriordb

WATCHED = ("mu", "variance", "effect")


def data(size: int) -> Data:
    return from_posteriordb("surgical_data")


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        sd = pt.sqrt(pm.InverseGamma("variance", 0.001, 0.001))
        effect = pm.Normal("effect", pm.Normal("mu", 0, 1000), sd, shape=d.N)
        pm.Binomial("y", d.n, logit_p=effect, observed=d.r)
    return model
