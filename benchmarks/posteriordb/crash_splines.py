"""A helmet's acceleration, with a spline for its mean and one for its spread."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_posteriordb
from .crash_gp import observe

WATCHED = ("mean_intercept", "mean_sd", "mean_slope", "log_intercept", "log_sd", "log_slope")


def data(size: int) -> Data:
    return from_posteriordb("mcycle_splines")


def curve(name: str, line: np.ndarray, basis: np.ndarray) -> pt.TensorVariable:
    weights = pm.HalfStudentT(f"{name}_sd", 3, 36) * pm.Normal(
        f"{name}_weights", shape=basis.shape[1]
    )
    return line[:, 0] * pm.Flat(f"{name}_slope") + basis @ weights


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        observe(d, curve("mean", d.Xs, d.Zs_1_1), curve("log", d.Xs_sigma, d.Zs_sigma_1_1))
    return model
