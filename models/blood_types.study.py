"""Direct Metropolis-Hastings and data augmentation, against the exact posterior."""

import numpy as np
from _blood_types_exact import dirichlet_mixture

import custom_steps as cs
from custom_steps import views

exercise = "Assignment 8: blood types, a party, empirical Bayes"


def exact(data, alpha):
    return dirichlet_mixture(data, alpha)


starts = {f"mostly {name}": {"p": 0.1 + 0.7 * np.eye(3)[i]} for i, name in enumerate("ABO")}
starts["even"] = {"p": np.full(3, 1 / 3)}
answers = ["p_A", "p_B", "p_O"]


defaults = {"draws": 5000, "tune": 500}


comparison = {"draws": 1500}

grids = {
    "tuning": cs.grid(sampler="direct", genotypes=False, tightness=[0.05, 1.0, 20.0]),
    "both": cs.grid(sampler="gibbs", genotypes=True, start=tuple(starts))
    + cs.grid(sampler="direct", genotypes=False, start=tuple(starts)),
}
show = {
    "tuning_table": views.mixing("p_A", of="tuning", caption="Direct Metropolis-Hastings."),
    "burn_in": views.traces("p_A", of="both", first=200, caption="Four starts, and 200 sweeps."),
    "marginals": views.histograms(of="both", columns=3, caption="Draws, and the exact posterior."),
    "both_table": views.estimates(
        of="both", columns=["mean", "sd", "mcse", "ess", "rhat", "error"]
    ),
}
