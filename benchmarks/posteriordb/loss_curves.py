"""Insurance claims that grow along a Weibull curve."""

import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_posteriordb

WATCHED = ("omega", "theta", "ratio", "mean", "sd", "noise")


def data(size: int) -> Data:
    return from_posteriordb("loss_curves")


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        omega, theta, sd = (pm.LogNormal(name, 0, 0.5) for name in ("omega", "theta", "sd"))
        ratio = pm.LogNormal("ratio", pm.Normal("mean", 0, 0.5), sd, shape=d.n_cohort)
        grown, premium = 1 - pt.exp(-((d.t_value / theta) ** omega)), d.premium[d.cohort_id - 1]
        expected = ratio[d.cohort_id - 1] * premium * grown[d.t_idx - 1]
        pm.Normal("y", expected, pm.LogNormal("noise", 0, 0.7) * premium, observed=d.loss)
    return model
