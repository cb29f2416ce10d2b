"""Simulated counts on a 12 x 12 map, with a spatial effect and an independent one."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data

WATCHED = ("intercept", "slope", "sigma", "rho")


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    row, column = np.divmod(np.arange(144), 12)
    neighbours = abs(row[:, None] - row) + abs(column[:, None] - column) == 1
    x, effect = rng.normal(size=144), 0.4 * np.sin(row / 3) * np.cos(column / 3)
    y = rng.poisson(20 * np.exp(0.2 * x + effect + 0.15 * rng.normal(size=144)))
    variances = np.linalg.pinv(np.diag(neighbours.sum(axis=1)) - neighbours).diagonal()
    return Data(W=neighbours.astype(int), x=x, y=y, scale=np.exp(np.log(variances).mean()))


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        rho, spatial = pm.Beta("rho", 1, 1), pm.ICAR("spatial", d.W)
        mixed = pt.sqrt(rho / d.scale) * spatial + pt.sqrt(1 - rho) * pm.Normal(
            "own", shape=len(d.y)
        )
        eta = pm.Normal("intercept") + pm.Normal("slope") * d.x + pm.HalfNormal("sigma") * mixed
        pm.Poisson("y", 20 * pt.exp(eta), observed=d.y)
    return model
