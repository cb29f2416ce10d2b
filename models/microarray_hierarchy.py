"""Microarray data, all genes together.

The exercise's priors give no posterior, so proper ones are the default. The bundled data sets are
stand-ins for the course's, taken from the leukaemia study of Golub et al. (1999).
"""

import _microarray as microarray
import pymc as pm
from _microarray_priors import PRIORS, hyperpriors

import custom_steps as cs


def model(data, prior="weak", genes="all"):
    x, y = data.first(genes)
    coords = {"gene": x.index, "i": range(x.shape[1]), "j": range(y.shape[1])}
    with pm.Model(coords=coords) as model:
        mu, m = pm.Flat("mu"), pm.Flat("m")
        rho, r, alpha, beta = hyperpriors(prior)
        nu = pm.Normal("nu", mu, tau=rho, dims="gene")
        delta = pm.Normal("delta", m, tau=r, dims="gene")
        tau = pm.Gamma("tau", alpha**2 / beta, alpha / beta, dims="gene")
        pm.Normal("x", (nu + delta)[:, None], tau=tau[:, None], observed=x, dims=("gene", "i"))
        pm.Normal("y", (nu - delta)[:, None], tau=tau[:, None], observed=y, dims=("gene", "j"))
    return model


def gibbs(model, data, prior):
    nu, delta, tau, x, y = model.nu, model.delta, model.tau, model.x, model.y
    mu, rho, m, r, alpha, beta = model.mu, model.rho, model.m, model.r, model.alpha, model.beta
    G, S1, S2 = (len(model.coords[dim]) for dim in ("gene", "i", "j"))
    S, (a, b) = S1 + S2, PRIORS[prior][:2]
    T_nu = x.sum(1) + y.sum(1) - (S1 - S2) * delta
    T_delta = x.sum(1) - y.sum(1) - (S1 - S2) * nu
    Q = ((x - (nu + delta)[:, None]) ** 2).sum(1) + ((y - (nu - delta)[:, None]) ** 2).sum(1)
    return [
        cs.Gibbs(nu, pm.Normal.dist((rho * mu + tau * T_nu) / (rho + S * tau), tau=rho + S * tau)),
        cs.Gibbs(delta, pm.Normal.dist((r * m + tau * T_delta) / (r + S * tau), tau=r + S * tau)),
        cs.Gibbs(tau, pm.Gamma.dist(alpha**2 / beta + S / 2, alpha / beta + Q / 2)),
        cs.Gibbs(mu, pm.Normal.dist(nu.mean(), tau=G * rho)),
        cs.Gibbs(rho, pm.Gamma.dist(a + G / 2, b + ((nu - mu) ** 2).sum() / 2)),
        cs.Gibbs(m, pm.Normal.dist(delta.mean(), tau=G * r)),
        cs.Gibbs(r, pm.Gamma.dist(a + G / 2, b + ((delta - m) ** 2).sum() / 2)),
        cs.Multiplicative(alpha),
        cs.Multiplicative(beta),
    ]


read, datasets = microarray.read, microarray.datasets
samplers = {"gibbs": gibbs}
