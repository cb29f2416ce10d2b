"""A normal sample with unknown mean and precision."""

import numpy as np
import pymc as pm

import custom_steps as cs


def simulate(n=20, true_mu=1.5, true_phi=0.5):
    return true_mu + np.random.default_rng(4300).standard_normal(n) / np.sqrt(true_phi)


def read(file):
    return cs.read_table(file, {"x": "outcome"})["x"].to_numpy()


def model(data):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 1)
        phi = pm.Gamma("phi", 0.25, 0.25)
        pm.Normal("x", mu, tau=phi, observed=data)
        pm.Deterministic("sigma", phi**-0.5)
    return model


def gibbs(model, data):
    mu, phi, x, n = model.mu, model.phi, model.x, len(data)
    precision = 1 + n * phi
    return [
        cs.Gibbs(mu, pm.Normal.dist(phi * x.sum() / precision, tau=precision)),
        cs.Gibbs(phi, pm.Gamma.dist(0.25 + n / 2, 0.25 + ((x - mu) ** 2).sum() / 2)),
    ]


def single_site(model, var_mu=0.2, var_phi=0.2):
    return [cs.RandomWalk(model.mu, var_mu**0.5), cs.RandomWalk(model.phi, var_phi**0.5)]


def block(model, var_mu=0.2, var_phi=0.2):
    return [cs.RandomWalk([model.mu, model.phi], [var_mu**0.5, var_phi**0.5], blocked=True)]


def multiplicative(model, var_mu=0.2, a=2.0):
    return [cs.RandomWalk(model.mu, var_mu**0.5), cs.Multiplicative(model.phi, a)]


datasets = {"simulated": simulate}
samplers = {f.__name__: f for f in (gibbs, single_site, block, multiplicative)}
