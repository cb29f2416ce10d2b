"""The party animal: Gibbs sampling in a Bayesian network.

A worker has a headache (H) and an angry boss (A). Was there a party (P), a lack of motivation (D),
or poor work (U)?
"""

import math

import pymc as pm
import pytensor.tensor as pt
from _party_networks import Network, binary, simulated

import custom_steps as cs

party = Network(
    parents={"P": [], "D": [], "H": ["P"], "U": ["P", "D"], "A": ["U"]},
    tables=binary(P=0.2, D=0.4, H=[0.2, 0.9], U=[[0.01, 0.9], [0.9, 0.999]], A=[0.5, 0.95]),
    evidence={"H": 1, "A": 1},
)


def model(data):
    with pm.Model() as model:
        for node, parents in data.parents.items():
            chances = pt.as_tensor(data.tables[node])[tuple(model[name] for name in parents)]
            pm.Categorical(node, chances, observed=data.evidence.get(node))
    return model


def gibbs(model, data):
    def factor(owner, node):  # the owner's table, at each of the node's values
        at = tuple(slice(None) if name == node else model[name] for name in data.family(owner))
        return pt.as_tensor(data.tables[owner])[at]

    def conditional(node):
        weights = math.prod(factor(owner, node) for owner in [node, *data.children(node)])
        return pm.Categorical.dist(weights / weights.sum())

    return [cs.Gibbs(model[node], conditional(node)) for node in data.unobserved]


def bit_flips(model):
    return [cs.SiteFlip(model.free_RVs, order="random")]


datasets = {"party": party, "simulated": simulated(nodes=9, values=3, observed=3)}
samplers = {"gibbs": gibbs, "bit_flips": bit_flips}
