"""A model's graph, drawn by Graphviz or, without that program, listed.

``pm.model_to_graphviz`` finds its plates by drawing from the prior, which fails for flat priors and
lattices, and it reads some names as markup. So the graph is built here.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import graphviz
import networkx as nx
import pandas as pd
import pymc as pm
from pymc.printing import str_for_dist
from pytensor.graph.traversal import walk
from pytensor.tensor.shape import Shape
from pytensor.tensor.subtensor import AdvancedSubtensor

from .document import Svg

MOST_NODES = 150  # beyond this a drawing is slow to lay out and cannot be read
_TIMES = " \N{MULTIPLICATION SIGN} "

type Plate = tuple[str, ...]  # the axes of an array, from the outermost box inwards


def dependencies(model: pm.Model) -> nx.DiGraph:
    """Return the model's named variables, by name, with an edge from each parent to its child."""
    named = {variable: name for name, variable in model.named_vars.items()}
    network = nx.DiGraph()
    network.add_nodes_from(name for var, name in named.items() if var not in model.data_vars)
    for child, name in named.items():
        ancestors = _formula(child, named)
        network.add_edges_from((named[parent], name) for parent in ancestors if parent in named)
    return network


def _formula(child: Any, named: dict[Any, str]) -> Iterator[Any]:
    """Yield what a variable is computed from, as far back as the named variables."""

    def inputs(variable: Any) -> list[Any]:
        # Taking a variable's shape is not depending on its value.
        ends = variable in named or variable.owner is None or isinstance(variable.owner.op, Shape)
        return [] if ends else variable.owner.inputs

    return walk(child.owner.inputs if child.owner else [], inputs)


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
    members = defaultdict(list)
    for name, plate in _plates(model, network).items():
        members[plate].append(name)
    boxes = list(dict.fromkeys(plate[: n + 1] for plate in members for n in range(len(plate))))
    known, random = {*model.observed_RVs, *model.data_vars}, set(model.basic_RVs)

    def fill(group: graphviz.Digraph, plate: Plate) -> None:
        for name in members[plate]:
            shape = "ellipse" if model[name] in random else "box"
            style = "filled" if model[name] in known else None
            group.node(ids[name], _literal(_label(model, name)), shape=shape, style=style)
        for number, box in enumerate(boxes):
            if box[:-1] == plate:
                with group.subgraph(name=f"cluster{number}") as inner:
                    # Arrows run downwards, so a label is clear of them on the side without any.
                    is_source = all(network.in_degree[name] == 0 for name in members[box])
                    side = "t" if is_source and members[box] else "b"
                    look = {"labeljust": "r", "labelloc": side, "style": "rounded"}
                    inner.attr(label=_literal(box[-1]), **look)
                    fill(inner, box)

    font = {"fontname": "Helvetica,Arial,sans-serif", "fontsize": "11"}
    drawing = graphviz.Digraph(graph_attr=font, node_attr=font)
    fill(drawing, ())
    drawing.edges((ids[parent], ids[child]) for parent, child in network.edges)
    return drawing


def _label(model: pm.Model, name: str) -> str:
    if model[name] in model.basic_RVs:
        return str_for_dist(model[name], include_params=False)
    return f"{name} (potential)" if model[name] in model.potentials else name


def _plates(model: pm.Model, network: nx.DiGraph) -> dict[str, Plate]:
    """Place each variable, so that what a group has several of lies inside the group's box."""
    named = {variable: name for name, variable in model.named_vars.items()}
    axes = {name: _axes(model, name) for name in network}
    plates: dict[str, Plate] = {}
    for name, own in axes.items():
        # The rows of a long table belong to the groups that they look up, as in mu[group].
        groups = {
            axes[named[lookup.owner.inputs[0]]]
            for lookup in _formula(model[name], named)
            if lookup.owner and isinstance(lookup.owner.op, AdvancedSubtensor)
            if lookup.owner.inputs[0] in named and lookup.type.shape == model[name].type.shape
            if not any(index in named for index in lookup.owner.inputs[1:])
        } - {own}
        if len(own) == len(groups) == 1 and len(outer := groups.pop()) == 1:
            plates[name] = (*outer, f"{own[0]} in all")
        elif len(own) > 1 and own[:1] in map(axes.get, network.pred[name]):
            plates[name] = (own[0], _TIMES.join(own[1:]))
        else:
            plates[name] = (_TIMES.join(own),) if own else ()
    return plates


def _axes(model: pm.Model, name: str) -> tuple[str, ...]:
    """Describe an array's axes, by their dims or else by their lengths."""
    shape = model[name].type.shape
    dims = model.named_vars_to_dims.get(name) or [None] * len(shape)
    return tuple(
        f"{dim} ({len(labels)})" if (labels := model.coords.get(dim)) else str(dim or length or "n")
        for dim, length in zip(dims, shape, strict=False)
    )


def _literal(label: str) -> str:
    return graphviz.escape(label.replace("&", "&amp;"))
