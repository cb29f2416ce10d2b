"""Jellyfish neurons: a binomial of unknown size.

Counts of fish-selective neurons are known, but neither the number tried, N, nor the hit rate theta.
"""

import numpy as np
import pymc as pm

import custom_steps as cs

MOST = 5600


def read(file):
    k = cs.read_table(file, {"k": "count outcome"})["k"].to_numpy()
    if np.nanmax(k) >= MOST:
        raise cs.DataError(f"{file}, column k: counts must be below the limit on N, {MOST}")
    return k


def model(data):
    with pm.Model() as model:
        theta = pm.Beta("theta", 2, 15)
        size = pm.DiscreteUniform("N", int(np.nanmax(data)), MOST)
        pm.Binomial("k", size, theta, observed=data)
    return model


def draw_theta(model, data):
    hits = model.k.sum()
    return cs.Gibbs(model.theta, pm.Beta.dist(2 + hits, 15 + len(data) * model.N - hits))


def logit_walk(model, data, scale=None):
    return [draw_theta(model, data), cs.LogitWalk(model.N, scale=scale)]


datasets = {"first": np.array([16, 18, 22, 25, 27]), "second": np.array([1, 42, 20, 18, 41])}
samplers = {"logit_walk": logit_walk}
