"""Empirical Bayes for exponential data.

The posterior mean of an exponential's mean needs only the marginal distribution of the data, which
past observations can estimate. All the data here are made up or simulated.
"""

import numpy as np
import pymc as pm

import custom_steps as cs

PRIORS = {"inverse_gamma": (pm.InverseGamma, 3, 4), "gamma": (pm.Gamma, 3, 2)}


def model(data, prior="inverse_gamma"):
    family, *parameters = PRIORS[prior]
    with pm.Model(coords={"unit": [f"x = {x:g}" for x in data]}) as model:
        theta = family("theta", *parameters, dims="unit")
        pm.Exponential("x", scale=theta, observed=data, dims="unit")
    return model


def multiplicative(model):
    return [cs.Multiplicative(model.theta)]


datasets = {"made_up": np.array([0.5, 2.0, 6.0])}
samplers = {"multiplicative": multiplicative}
