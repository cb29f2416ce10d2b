"""Single flips and cluster moves from four starts, against the lattice's exact means."""

import numpy as np
from _ising_exact import agreement
from ising import starts

import custom_steps as cs
from custom_steps import views

exercise = "TMA4300 exercise 2: toy example, Ising model, microarray data"
critical_beta = np.log(1 + np.sqrt(2))


def exact(beta, size):
    return {"mu_a": 0.5, "mu_b": agreement(beta, size)}


answers = ["mu_a", "mu_b"]


defaults = {"start": tuple(starts), "var_names": answers, "draws": 2500, "tune": 500}


comparison = {"size": 8, "draws": 1500, "tune": 200, "thin": 10}

betas = [0.5, 0.87, 1.0]
flipping = {"sampler": "metropolis", "size": 50, "beta": betas}
grids = {
    "flips": cs.grid(**flipping, draws=10_000, tune=1000),
    "clusters": cs.grid(sampler="swendsen_wang", size=[50, 100], beta=betas),
    "states": cs.grid(**flipping, draws=1, tune=199, var_names=("x",)),
}
intervals = ["mean", "mc_variance", "mc_lower", "mc_upper", "exact", "error", "rhat"]
show = {
    "flip_starts": views.traces(
        "mu_b",
        of="flips",
        first=40,
        caption="Metropolis: the share of neighbours that agree, from each start (the dots).",
    ),
    "pictures": views.lattice(
        "x", of="states", columns=4, caption="Metropolis, early on. Ones are black."
    ),
    "flip_traces": views.traces("mu_a", of="flips", caption="Metropolis: the share of ones."),
    "flip_table": views.mixing("mu_a", "mu_b", of="flips", caption="Metropolis on 50 x 50."),
    "cluster_table": views.mixing("mu_a", "mu_b", of="clusters", caption="Swendsen-Wang."),
    "flip_shares": views.histograms(
        "mu_a", of=lambda flips: flips.where(beta=0.5), caption="Metropolis at beta = 0.5."
    ),
    "shares": views.histograms("mu_a", of="clusters", caption="Swendsen-Wang."),
    "flip_intervals": views.estimates(
        of=lambda flips: flips.converged,
        columns=intervals,
        caption="Metropolis on 50 x 50, where it converged.",
    ),
    "cluster_intervals": views.estimates(
        of="clusters", columns=intervals, caption="Swendsen-Wang."
    ),
}
