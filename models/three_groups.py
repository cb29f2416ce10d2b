"""Three groups whose precisions share a prior."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

import custom_steps as cs


def simulate(sd):
    noise = np.random.default_rng(101).standard_normal((3, 3))
    y = ([1, -1, 0.5] + sd * stats.zscore(noise, ddof=1)).T.ravel()
    return pd.DataFrame({"group": pd.Categorical(np.repeat(["1", "2", "3"], 3)), "y": y.round(2)})


def read(file):
    return cs.read_table(file, {"group": "label", "y": "outcome"})


def model(data):
    group = data["group"].cat.codes.to_numpy()
    with pm.Model(coords={"group": data["group"].cat.categories}) as model:
        mu = pm.Normal("mu", 0, 1, dims="group")
        beta = pm.Gamma("beta", 2, 2)
        tau = pm.Gamma("tau", 2, beta, dims="group")
        pm.Normal("y", mu[group], tau=tau[group], observed=data["y"].to_numpy())
    return model


def gibbs(model, data):
    mu, tau, beta, y = model.mu, model.tau, model.beta, model.y
    group = data["group"].cat.codes.to_numpy()
    n = np.bincount(group)
    totals, squares = (pt.zeros(len(n))[group].inc(terms) for terms in (y, (y - mu[group]) ** 2))
    return [
        cs.Gibbs(mu, pm.Normal.dist(tau * totals / (1 + n * tau), tau=1 + n * tau)),
        cs.Gibbs(tau, pm.Gamma.dist(2 + n / 2, beta + squares / 2)),
        cs.Gibbs(beta, pm.Gamma.dist(2 + 2 * len(n), 2 + tau.sum())),
    ]


def joint(model, rate=2):
    mu, tau, beta = model.mu, model.tau, model.beta
    afresh = [pm.Exponential.dist(rate, shape=size) for size in (len(model.coords["group"]), ())]
    return [cs.MetropolisHastings([mu, tau, beta], [pm.Normal.dist(mu, 0.1**0.5), *afresh])]


datasets = {"simulated, sd 1.5": lambda: simulate(1.5), "simulated, sd 0.3": lambda: simulate(0.3)}
samplers = {"gibbs": gibbs, "joint": joint}
