"""Five topics in a novel. What is watched does not depend on their order."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_posteriordb

WATCHED = ("fitted",)


def data(size: int) -> Data:
    return from_posteriordb("prideprejudice_chapter")


def shares(d: Data) -> tuple[pt.TensorVariable, pt.TensorVariable]:
    theta = pm.Dirichlet("theta", d.alpha, shape=(d.M, 5))
    phi = pm.Dirichlet("phi", d.beta, shape=(5, d.V))
    pm.Deterministic("fitted", theta[::15] @ phi[:, np.bincount(d.w - 1).argsort()[-3:]])
    return theta, phi


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        theta, phi = shares(d)
        z = pm.Categorical("z", theta[d.doc - 1])
        pm.Categorical("w", phi[z], observed=d.w - 1)
    return model


def nutpie_model(d: Data) -> pm.Model:
    with pm.Model() as model:
        theta, phi = shares(d)
        pm.Potential("w", pt.log((theta @ phi)[d.doc - 1, d.w - 1]).sum())
    return model
