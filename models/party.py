"""The party animal: Gibbs sampling in a Bayesian network.

A worker has a headache (H) and an angry boss (A). Was there a party (P), a lack of motivation (D),
or poor work (U)?
"""

import math

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from _party_networks import Network, blanket_check, posterior_means, simulated

import custom_steps as cs
from custom_steps import views

exercise = "Assignment 8: blood types, a party, empirical Bayes"


def binary(chance):
    return np.stack([1 - np.array(chance), chance], axis=-1)


# Each node's table has an axis for each parent, and then its own.
party = Network(
    parents={"P": [], "D": [], "H": ["P"], "U": ["P", "D"], "A": ["U"]},
    tables={
        "P": binary(0.2),
        "D": binary(0.4),
        "H": binary([0.2, 0.9]),
        "U": binary([[0.01, 0.9], [0.9, 0.999]]),
        "A": binary([0.5, 0.95]),
    },
    evidence={"H": 1, "A": 1},
)


def model(data):
    with pm.Model() as model:
        for node, parents in data.parents.items():
            chances = pt.as_tensor(data.tables[node])[tuple(model[name] for name in parents)]
            pm.Categorical(node, chances, observed=data.evidence.get(node))
    return model


def gibbs(model, data):
    """Draw each unobserved node in turn from the product of the tables that mention it."""

    def factor(owner, node):
        at = tuple(slice(None) if name == node else model[name] for name in data.family(owner))
        return pt.as_tensor(data.tables[owner])[at]

    def conditional(node):
        weights = math.prod(factor(owner, node) for owner in [node, *data.children(node)])
        return pm.Categorical.dist(weights / weights.sum())

    return [cs.Gibbs(model[node], conditional(node)) for node in data.unobserved]


def bit_flips(model):
    return [cs.SiteFlip(model.free_RVs, order="random")]


def exact(data):
    return posterior_means(data)


datasets = {"party": party, "simulated": simulated(nodes=9, values=3, observed=3)}
samplers = {"gibbs": gibbs, "bit_flips": bit_flips}
defaults = {"draws": 100_000, "tune": 100}
comparison = {"draws": 4000}

sweeps = {
    "both": cs.sweep(data="party", sampler=["bit_flips", "gibbs"]),
    "general": cs.sweep(data="simulated", sampler=["gibbs", "automatic"], draws=5000),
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
