"""A generalised rating scale model."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_posteriordb
from .irt_regression import log_odds, summing_to_zero

WATCHED = ("slope", "difficulty", "steps", "coefficients")


def data(size: int) -> Data:
    return from_posteriordb("science_irt")


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        rises = log_odds(d)[:, None] - summing_to_zero("steps", int(d.y.max()))
        logits = pt.concatenate([np.zeros((d.N, 1)), rises.cumsum(axis=1)], axis=1)
        pm.Categorical("y", logit_p=logits, observed=d.y)
    return model
