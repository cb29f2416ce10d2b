"""Two normals that overlap. What is watched does not depend on their order."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_posteriordb

WATCHED = ("density",)


def data(size: int) -> Data:
    return from_posteriordb("low_dim_gauss_mix_collapse")


def components() -> tuple[pt.TensorVariable, ...]:
    mu, sigma = pm.Normal("mu", 0, 2, shape=2), pm.HalfNormal("sigma", 2, shape=2)
    w = pm.Dirichlet("w", [5, 5])
    pm.Deterministic("density", density(np.arange(-2.0, 3), w, mu, sigma))
    return w, mu, sigma


def density(y: np.ndarray, *parts: pt.TensorVariable) -> pt.TensorVariable:
    w, mu, sigma = parts
    return sum(w[k] / sigma[k] * pt.exp(-0.5 * ((y - mu[k]) / sigma[k]) ** 2) for k in range(2))


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        w, mu, sigma = components()
        z = pm.Categorical("z", w, shape=d.N)
        pm.Normal("y", mu[z], sigma[z], observed=d.y)
    return model


def nutpie_model(d: Data) -> pm.Model:
    with pm.Model() as model:
        pm.Potential("y", pt.log(density(d.y, *components())).sum())
    return model
