"""The Ising model on a square lattice.

`mu_a` is the share of ones, and `mu_b` the share of vertical neighbours that agree. The exercise's
sampler, `metropolis`, fails to converge on a large lattice at beta = 0.87 and 1. So the default is
`swendsen_wang`.
"""

import numpy as np
import pymc as pm

import custom_steps as cs


def model(beta=0.87, size=50):
    with pm.Model() as model:
        x = cs.Ising("x", beta, shape=(size, size))
        pm.Deterministic("mu_a", x.mean())
        pm.Deterministic("mu_b", pm.math.eq(x[1:], x[:-1]).mean())
    return model


def metropolis(model):
    return [cs.SiteFlip(model.x, order="random")]


def swendsen_wang(model):
    return [cs.SwendsenWang(model.x)]


samplers = {"swendsen_wang": swendsen_wang, "metropolis": metropolis}
starts = {
    "zeros": lambda size: {"x": np.zeros((size, size), int)},
    "ones": lambda size: {"x": np.ones((size, size), int)},
    "random": lambda size, rng: {"x": rng.integers(2, size=(size, size))},
    "checkerboard": lambda size: {"x": np.indices((size, size)).sum(axis=0) % 2},
}
