"""A linear regression with little noise."""

import pymc as pm

from ..datasets import Data, from_posteriordb

WATCHED = ("beta", "sigma")


def data(size: int) -> Data:
    return from_posteriordb("sblri")


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        mean = d.X @ pm.Normal("beta", 0, 10, shape=d.D)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 10), observed=d.y)
    return model
