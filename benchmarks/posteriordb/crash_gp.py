"""A helmet's acceleration, with a basis expansion of a GP for its mean and spread."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_posteriordb

WATCHED = ("mean_intercept", "mean_sd", "mean_length", "log_intercept", "log_sd", "log_length")


def data(size: int) -> Data:
    return from_posteriordb("mcycle_gp")


def curve(name: str, basis: np.ndarray, frequencies: np.ndarray) -> pt.TensorVariable:
    sd = pm.HalfStudentT(f"{name}_sd", 3, 36)
    length = pm.InverseGamma(f"{name}_length", 1.124909, 0.0177)
    scales = (
        sd * pt.sqrt(np.sqrt(2 * np.pi) * length) * pt.exp(-((length * frequencies[:, 0]) ** 2) / 4)
    )
    return basis @ (scales * pm.Normal(f"{name}_weights", shape=len(frequencies)))


def observe(d: Data, mean: pt.TensorVariable, log_sd: pt.TensorVariable) -> None:
    mean += pm.StudentT("mean_intercept", 3, mu=-13, sigma=36)
    pm.Normal("y", mean, pt.exp(pm.StudentT("log_intercept", 3, sigma=10) + log_sd), observed=d.Y)


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        observe(
            d, curve("mean", d.Xgp_1, d.slambda_1), curve("log", d.Xgp_sigma_1, d.slambda_sigma_1)
        )
    return model
