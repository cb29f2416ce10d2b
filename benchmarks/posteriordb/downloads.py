"""A trend with changes of slope, plus seasons. These data have no multiplying season."""

import numpy as np
import pymc as pm

from ..datasets import Data, from_posteriordb

WATCHED = ("slope", "level", "changes", "seasons", "sigma")


def data(size: int) -> Data:
    return from_posteriordb("rstan_downloads")


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        trend = pm.Normal("level", 0, 5) + pm.Normal("slope", 0, 5) * d.t
        trend += np.maximum(d.t[:, None] - d.t_change, 0) @ pm.Laplace(
            "changes", 0, d.tau, shape=d.S
        )
        mean = trend + d.X @ (d.s_a * pm.Normal("seasons", 0, d.sigmas))
        pm.Normal("y", mean, pm.HalfNormal("sigma", 0.5), observed=d.y)
    return model
