"""A model's graph, drawn by Graphviz or, without that program, listed.

``pm.model_to_graphviz`` finds its plates by drawing from the prior, which fails for flat priors and
lattices, and it reads some names as markup. So the graph is built here.
"""

from collections import defaultdict
from typing import Any

import graphviz
import networkx as nx
import pandas as pd
import pymc as pm
from pymc.printing import str_for_dist
from pytensor.graph.traversal import walk
from pytensor.tensor.shape import Shape

from .document import Svg

MOST_NODES = 150  # beyond this a drawing is slow to lay out and cannot be read


def dependencies(model: pm.Model) -> nx.DiGraph:
    """Return the model's named variables, by name, with an edge from each parent to its child."""
    named = {variable: name for name, variable in model.named_vars.items()}

    def inputs(variable: Any) -> list[Any]:
        # Taking a variable's shape is not depending on its value.
        ends = variable in named or variable.owner is None or isinstance(variable.owner.op, Shape)
        return [] if ends else variable.owner.inputs

    network = nx.DiGraph()
    network.add_nodes_from(name for var, name in named.items() if var not in model.data_vars)
    for child, name in named.items():
        ancestors = walk(child.owner.inputs if child.owner else [], inputs)
        network.add_edges_from((named[parent], name) for parent in ancestors if parent in named)
    return network


def model_graph(model: pm.Model) -> Svg | pd.DataFrame:
    """Draw the model with plates, or tabulate each variable's parents where that is impossible."""
    network = dependencies(model)
    if len(network) <= MOST_NODES:
        try:
            return Svg(_drawing(model, network).pipe(format="svg", quiet=True))
        except graphviz.ExecutableNotFound, graphviz.CalledProcessError:
            pass
    names = list(network)
    rows = [(_label(model, name), sorted(network.pred[name])) for name in names[:MOST_NODES]]
    if len(names) > MOST_NODES:
        rows.append((f"and {len(names) - MOST_NODES} more", []))
    return pd.DataFrame(rows, columns=["variable", "depends on"])


def _drawing(model: pm.Model, network: nx.DiGraph) -> graphviz.Digraph:
    # Numbered nodes and escaped labels keep a user's names from being read as DOT.
    ids = {name: f"n{number}" for number, name in enumerate(network)}
    plates = defaultdict(list)
    for name in network:
        plates[_plate(model, name)].append(name)
    font = {"fontname": "Helvetica,Arial,sans-serif", "fontsize": "11"}
    drawing = graphviz.Digraph(graph_attr=font, node_attr=font)
    known, random = {*model.observed_RVs, *model.data_vars}, set(model.basic_RVs)
    for number, (plate, names) in enumerate(plates.items()):
        with drawing.subgraph(name=f"cluster{number}" if plate else None) as group:
            group.attr(label=_literal(plate), labeljust="r", labelloc="b", style="rounded")
            for name in names:
                shape = "ellipse" if model[name] in random else "box"
                style = "filled" if model[name] in known else None
                group.node(ids[name], _literal(_label(model, name)), shape=shape, style=style)
    drawing.edges((ids[parent], ids[child]) for parent, child in network.edges)
    return drawing


def _label(model: pm.Model, name: str) -> str:
    if model[name] in model.basic_RVs:
        return str_for_dist(model[name], include_params=False)
    return f"{name} (potential)" if model[name] in model.potentials else name


def _plate(model: pm.Model, name: str) -> str:
    """Describe an array's axes, by their dims or else by their lengths."""
    shape = model[name].type.shape
    dims = model.named_vars_to_dims.get(name) or [None] * len(shape)
    axes = [
        f"{dim} ({len(labels)})" if (labels := model.coords.get(dim)) else dim or length or "n"
        for dim, length in zip(dims, shape, strict=False)
    ]
    return " \N{MULTIPLICATION SIGN} ".join(map(str, axes))


def _literal(label: str) -> str:
    return graphviz.escape(label.replace("&", "&amp;"))
