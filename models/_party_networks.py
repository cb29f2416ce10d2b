"""Small discrete Bayesian networks, and their exact answers by enumeration."""

import math
from dataclasses import dataclass

import numpy as np
import xarray as xr


@dataclass(frozen=True)
class Network:
    """Nodes, listed parents first, with their probability tables and the values seen.

    A node's table has an axis for each parent, and then its own.
    """

    parents: dict[str, list[str]]
    tables: dict[str, np.ndarray]
    evidence: dict[str, int]

    @property
    def unobserved(self):
        return [node for node in self.parents if node not in self.evidence]

    def family(self, node):
        return [*self.parents[node], node]

    def children(self, node):
        return [child for child, parents in self.parents.items() if node in parents]

    def product(self, nodes):
        """Multiply the tables of some nodes. All of them give the joint distribution."""
        return math.prod(xr.DataArray(self.tables[n], dims=self.family(n)) for n in nodes)


def simulated(nodes, values, observed, seed=0):
    """Give each node up to two earlier ones as parents and a random table; observe the last few."""
    rng = np.random.default_rng(seed)
    names = [f"x{i + 1}" for i in range(nodes)]
    parents = {n: rng.permutation(names[:i])[:2].tolist() for i, n in enumerate(names)}
    tables = {n: rng.dirichlet(np.ones(values), [values] * len(parents[n])) for n in names}
    return Network(parents, tables, {n: int(rng.integers(values)) for n in names[-observed:]})


def posterior_means(network):
    """Return the mean of each unobserved node, given the evidence."""
    weight = network.product(network.parents).isel(network.evidence)
    return {node: float(weight[node].weighted(weight).mean()) for node in network.unobserved}


def blanket_check(network):
    """Compare each node's conditional from its own and its children's tables with the true one."""
    joint = network.product(network.parents)
    for node in network.parents:
        local = network.product([node, *network.children(node)])
        gap = abs(local / local.sum(node) - joint / joint.sum(node)).max()
        blanket = ", ".join(name for name in local.dims if name != node)
        yield {"node": node, "Markov blanket": blanket, "largest difference": float(gap)}


def binary(**chances):
    """Return the tables of nodes that are 1 with these probabilities, and otherwise 0."""
    return {node: np.stack([1 - np.array(p), p], axis=-1) for node, p in chances.items()}
