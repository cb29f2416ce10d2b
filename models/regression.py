"""Simple linear regression, with the coefficients as one block."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from _regression_data import read_points, simulate

import custom_steps as cs

VARIANCE, A, B = 1e10, 0.01, 0.01


def design(data, centred):
    return np.vander(data["x"] - centred * data["x"].mean(), 2, increasing=True)


def model(data, centred=False):
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, VARIANCE**0.5, shape=2)
        sigma2 = pm.InverseGamma("sigma2", A, B)
        line = beta[0] + beta[1] * design(data, centred)[:, 1]
        pm.Normal("y", line, sigma2**0.5, observed=data["y"].to_numpy())
    return model


def draw_variance(model, X):
    squares = ((model.y - X @ model.beta) ** 2).sum()
    return cs.Gibbs(model.sigma2, pm.InverseGamma.dist(A + len(X) / 2, B + squares / 2))


def block(model, data, centred):
    X = design(data, centred)
    Q, h = X.T @ X / model.sigma2 + np.eye(2) / VARIANCE, X.T @ model.y / model.sigma2
    conditional = pm.MvNormal.dist(pt.linalg.solve(Q, h), tau=Q)
    return [cs.Gibbs(model.beta, conditional), draw_variance(model, X)]


def single_site(model, data, centred):
    each_in_turn = cs.Step(model.beta, cs.updates.Draw(cs.updates.Conjugate))
    return [each_in_turn, draw_variance(model, design(data, centred))]


read, datasets = read_points, {"simulated": simulate}
samplers = {"block": block, "single_site": single_site}
