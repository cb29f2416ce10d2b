"""Microarray data, one gene at a time.

Does a gene's expression differ between two groups of patients? The bundled data sets are stand-ins
for the course's, taken from the leukaemia study of Golub et al. (1999).
"""

import _microarray as microarray
import pymc as pm

import custom_steps as cs


def model(data, gene=1):
    x, y = data.gene(gene)
    with pm.Model() as model:
        nu = pm.Normal("nu", 0, 10)
        delta = pm.Normal("delta", 0, 10)
        tau = pm.Gamma("tau", 0.01, 0.01)
        pm.Normal("x", nu + delta, tau=tau, observed=x.to_numpy())
        pm.Normal("y", nu - delta, tau=tau, observed=y.to_numpy())
    return model


def gibbs(model, data):
    nu, delta, tau, x, y = model.nu, model.delta, model.tau, model.x, model.y
    S = data.x.shape[1] + data.y.shape[1]
    precision = 0.01 + S * tau
    T_nu = (x - delta).sum() + (y + delta).sum()
    T_delta = (x - nu).sum() - (y - nu).sum()
    Q = ((x - nu - delta) ** 2).sum() + ((y - nu + delta) ** 2).sum()
    return [
        cs.Gibbs(nu, pm.Normal.dist(tau * T_nu / precision, tau=precision)),
        cs.Gibbs(delta, pm.Normal.dist(tau * T_delta / precision, tau=precision)),
        cs.Gibbs(tau, pm.Gamma.dist(0.01 + S / 2, 0.01 + Q / 2)),
    ]


read, datasets = microarray.read, microarray.datasets
samplers = {"gibbs": gibbs}
