"""Bit flips and Gibbs steps, on the party network and on a random one, against enumeration."""

import pandas as pd
from _party_networks import blanket_check, posterior_means

import custom_steps as cs
from custom_steps import views

exercise = "Assignment 8: blood types, a party, empirical Bayes"


def exact(data):
    return posterior_means(data)


defaults = {"draws": 100_000, "tune": 100}


comparison = {"draws": 4000}

grids = {
    "both": cs.grid(data="party", sampler=["bit_flips", "gibbs"]),
    "general": cs.grid(data="simulated", sampler=["gibbs", "automatic"], draws=5000),
}
means = ["mean", "mcse", "ess", "rhat", "exact", "error"]
show = {
    "blankets": views.table(
        lambda data: pd.DataFrame(blanket_check(data)),
        caption="The formula against the whole joint table, at every state of the network.",
    ),
    "general_graph": views.graph(
        lambda general: general[0].model, caption="A simulated network. The evidence is grey."
    ),
    "general_table": views.estimates(of="general", columns=means),
    "running": views.running_mean("P", of="both", caption="The share of draws with P = 1."),
    "both_table": views.estimates(of="both", columns=means),
}
