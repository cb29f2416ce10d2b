"""Items with two parameters, and a regression for the pupils' abilities."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_posteriordb, standardised

WATCHED = ("slope", "difficulty", "coefficients")


def data(size: int) -> Data:
    return from_posteriordb("fims_Aus_Jpn_irt")


def summing_to_zero(name: str, size: int) -> pt.TensorVariable:
    free = pm.Normal(name, 0, 3, shape=size - 1)
    pm.Potential(f"last_{name}", pm.logp(pm.Normal.dist(0, 3), -free.sum()))
    return pt.concatenate([free, -free.sum(keepdims=True)])


def log_odds(d: Data) -> pt.TensorVariable:
    """posteriordb's test for a binary column never holds here, so all are scaled alike."""
    design = np.column_stack([d.W[:, 0], standardised(d.W[:, 1:]) / 2])
    coefficients = pm.StudentT("coefficients", 3, shape=d.K)
    ability = pm.Normal("ability", design @ coefficients, 1)
    slope = pm.LogNormal("slope", 1, 1, shape=d.I)
    return slope[d.ii - 1] * ability[d.jj - 1] - summing_to_zero("difficulty", d.I)[d.ii - 1]


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=log_odds(d), observed=d.y)
    return model
