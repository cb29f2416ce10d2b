"""Five simulated normals that overlap. What is watched does not depend on their order."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data
from .stick_breaking import density

WATCHED = ("density",)


def data(size: int) -> Data:
    rng = np.random.default_rng(0)
    return Data(y=rng.normal(2.0 * rng.integers(-2, 3, 500), 1), n=500, grid=np.arange(-4.0, 5, 2))


def components(d: Data) -> tuple[pt.TensorVariable, ...]:
    parts = (
        pm.Dirichlet("w", np.full(5, 3.0)),
        pm.Normal("mu", 0, 4, shape=5),
        pm.Gamma("tau", 3, 3, shape=5),
    )
    pm.Deterministic("density", density(d.grid, *parts))
    return parts


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        w, mu, tau = components(d)
        z = pm.Categorical("z", w, shape=d.n)
        pm.Normal("y", mu[z], tau=tau[z], observed=d.y)
    return model


def nutpie_model(d: Data) -> pm.Model:
    with pm.Model() as model:
        pm.Potential("y", pt.log(density(d.y, *components(d))).sum())
    return model
