"""The field's zeros as seen in draws, and d-separation in three small networks."""

from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from gaussian_field import NODES, PRECISION

import custom_steps as cs
from custom_steps import views

exercise = "MSA101/MVE187 exam, October 2018"
PAIRS = {f"partial_{i + 1}{j + 1}": (i, j) for i, j in combinations(range(len(NODES)), 2)}
SHAPES = {
    "chain": {"X": [], "Z1": ["X"], "Y": ["Z1"], "Z2": ["Z1"]},
    "fork": {"Z1": [], "X": ["Z1"], "Y": ["Z1"], "Z2": ["Z1"]},
    "collider": {"X": [], "Y": [], "Z1": ["X", "Y"], "Z2": ["Z1"]},
}


def others(i, j):
    return [name for k, name in enumerate(NODES) if k not in (i, j)]


def partial_correlation(draws, first, second, given):
    """Correlate what is left of two variables after regressing each on those given."""
    design = np.column_stack([np.ones(draws[first].size), *(np.ravel(draws[n]) for n in given)])

    def residual(values):
        fit = design @ np.linalg.lstsq(design, np.ravel(values))[0]
        return values - fit.reshape(values.shape)

    return cs.correlation(residual(draws[first]), residual(draws[second]))


def derived(posterior):
    return {
        name: partial_correlation(posterior, NODES[i], NODES[j], others(i, j))
        for name, (i, j) in PAIRS.items()
    }


def exact():
    partial = -PRECISION / np.sqrt(np.outer(*[PRECISION.diagonal()] * 2)) + 0.0
    return dict.fromkeys(NODES, 0.0) | {name: partial[pair] for name, pair in PAIRS.items()}


def markov_network():
    graph = nx.empty_graph(NODES)
    graph.add_edges_from((NODES[i], NODES[j]) for i, j in PAIRS.values() if PRECISION[i, j])
    return graph


def matrices(main):
    covariance = main.posterior[NODES].to_dataframe().cov()
    found = {"P": PRECISION, "precision of the draws": np.linalg.inv(covariance)}
    found["covariance of the draws"] = covariance
    return {title: pd.DataFrame(matrix, NODES, NODES) for title, matrix in found.items()}


def edges(main):
    for name, (i, j) in PAIRS.items():
        yield {
            "pair": f"{NODES[i]}, {NODES[j]}",
            "entry of P": PRECISION[i, j],
            "separated by the rest": cs.d_separated(main.model, NODES[i], NODES[j], others(i, j)),
            "partial correlation": main[name].mean,
            **{column: getattr(main[name], column) for column in ("mcse", "exact", "error")},
        }


def network(*shapes):
    """Networks in which each node is the sum of its parents and standard normal noise."""
    with pm.Model() as whole:
        for shape in shapes:
            with pm.Model(shape) as part:
                for node, parents in SHAPES[shape].items():
                    pm.Normal(node, sum(part[name] for name in parents))
    return whole


def queries(rng):
    whole = network(*SHAPES)
    draws = pm.draw(whole.free_RVs, 10_000, random_seed=rng)
    prior = {
        node.name: xr.DataArray([values], dims=("chain", "draw"))
        for node, values in zip(whole.free_RVs, draws, strict=True)
    }
    for shape in SHAPES:
        for given in ([], ["Z1"], ["Z1", "Z2"], ["Z2"]):
            x, y, *known = (f"{shape}::{node}" for node in ("X", "Y", *given))
            yield {
                "network": shape,
                "given": ", ".join(given) or "nothing",
                "X and Y d-separated": cs.d_separated(whole, x, y, known),
                "partial correlation": float(partial_correlation(prior, x, y, known).mean()),
            }


answers = [*NODES, *PAIRS]


defaults = {"draws": 50_000}


comparison = {"draws": 1000, "tune": 500}

show = {
    "ring": views.graph(markov_network, caption="The Markov network."),
    "matrix_chart": views.heatmap(
        matrices, caption="The draws recover P, up to Monte Carlo error."
    ),
    "edge_table": views.table(edges, caption="Each pair, given the other two variables."),
    "shape_graph": views.graph(lambda: network(*SHAPES), caption="A chain, a fork, a collider."),
    "query_table": views.table(queries, caption="With correlations in 10,000 simulated draws."),
}
