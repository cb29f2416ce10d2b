"""The Ising model on a square lattice.

The mean of mu_a is the expected share of ones; that of mu_b, of vertical neighbours that agree.
"""

import numpy as np
import pymc as pm
from _ising_exact import agreement

import custom_steps as cs
from custom_steps import views

exercise = "TMA4300 exercise 2: toy example, Ising model, microarray data"
critical_beta = np.log(1 + np.sqrt(2))


def model(beta=0.87, size=50):
    with pm.Model() as model:
        x = cs.Ising("x", beta, shape=(size, size))
        pm.Deterministic("mu_a", x.mean())
        pm.Deterministic("mu_b", pm.math.eq(x[1:], x[:-1]).mean())
    return model


def exact(beta, size):
    return {"mu_a": 0.5, "mu_b": agreement(beta, size)}


samplers = {
    "swendsen_wang": lambda model: [cs.SwendsenWang(model.x)],
    "site_flip": lambda model: [cs.SiteFlip(model.x)],
}
starts = {
    "zeros": lambda size: {"x": np.zeros((size, size), int)},
    "ones": lambda size: {"x": np.ones((size, size), int)},
    "random": lambda size, rng: {"x": rng.integers(2, size=(size, size))},
    "checkerboard": lambda size: {"x": np.indices((size, size)).sum(axis=0) % 2},
}
answers = ["mu_a", "mu_b"]
defaults = {"start": tuple(starts), "var_names": answers, "draws": 2500, "tune": 500}
comparison = {"size": 8, "draws": 1500, "tune": 200, "thin": 10}

betas, sizes = [0.5, 0.87, 1.0], [50, 100]
sweeps = {
    "flips": cs.sweep(sampler="site_flip", size=sizes, beta=betas, thin=2, tune=1000),
    "clusters": cs.sweep(sampler="swendsen_wang", size=sizes, beta=betas),
    "states": cs.sweep(sampler="site_flip", size=100, beta=betas, draws=1, var_names=("x",)),
}
intervals = ["mean", "mc_variance", "mc_lower", "mc_upper", "exact", "error", "rhat"]
show = {
    "pictures": views.lattice(
        "x", of="states", columns=4, caption="Single-site flips on 100 x 100. Ones are black."
    ),
    "flip_traces": views.traces("mu_a", of="flips", caption="The share of ones, by site flips."),
    "flip_table": views.mixing("mu_a", "mu_b", of="flips", caption="Single-site flips."),
    "cluster_table": views.mixing("mu_a", "mu_b", of="clusters", caption="Swendsen-Wang."),
    "shares": views.histograms("mu_a", of="clusters", caption="The share of ones: Swendsen-Wang."),
    "flip_intervals": views.estimates(
        of=lambda flips: flips.converged,
        columns=intervals,
        caption="Single-site flips, in the runs that converged.",
    ),
    "cluster_intervals": views.estimates(
        of="clusters", columns=intervals, caption="Swendsen-Wang."
    ),
}
