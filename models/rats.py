"""Growing rats: lines and parabolas with random intercepts.

Thirty rats were weighed weekly for five weeks (Gelfand, Hills, Racine-Poon and Smith, 1990).
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from _rats_data import design, gelfand, read_weights, standardised

import custom_steps as cs

VARIANCE, SHAPE, RATE = 10_000, 0.001, 0.001


def model(data, curve="quadratic"):
    X, rat, weight = design(data, curve), data["rat"].cat, data["weight"]
    with pm.Model(coords={"rat": rat.categories, "power": range(X.shape[1])}) as model:
        b = pm.Normal("b", 0, VARIANCE**0.5, dims="power")
        tau, tau_u = pm.Gamma("tau", SHAPE, RATE), pm.Gamma("tau_u", SHAPE, RATE)
        u = pm.Normal("u", 0, tau=tau_u, dims="rat")
        mean = weight.mean() + weight.std() * (X @ b + u[rat.codes.to_numpy()])
        pm.Normal("weight", mean, weight.std() * tau**-0.5, observed=weight.to_numpy())
    return model


def gibbs(model, data, curve):
    b, u, tau, tau_u = model.b, model.u, model.tau, model.tau_u
    X, rat = design(data, curve), data["rat"].cat.codes.to_numpy()
    y, sizes = standardised(model.weight, data["weight"]), np.bincount(rat)
    Q = tau * (X.T @ X) + np.eye(X.shape[1]) / VARIANCE
    totals, precision = pt.zeros(len(sizes))[rat].inc(y - X @ b), tau_u + sizes * tau
    squares = ((y - X @ b - u[rat]) ** 2).sum()
    return [
        cs.Gibbs(b, pm.MvNormal.dist(pt.linalg.solve(Q, tau * (X.T @ (y - u[rat]))), tau=Q)),
        cs.Gibbs(u, pm.Normal.dist(tau * totals / precision, tau=precision)),
        cs.Gibbs(tau, pm.Gamma.dist(SHAPE + len(rat) / 2, RATE + squares / 2)),
        cs.Gibbs(tau_u, pm.Gamma.dist(SHAPE + len(sizes) / 2, RATE + (u**2).sum() / 2)),
    ]


read, datasets = read_weights, {"gelfand": gelfand}
samplers = {"gibbs": gibbs}
