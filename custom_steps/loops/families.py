"""Find the variables that one line of a loop declared."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pymc as pm
from pymc.distributions import transforms as tr
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from custom_steps.graphs.model_graphs import ModelGraphs, model_variables
from custom_steps.symbolic.expressions import Array

FEWEST_MEMBERS = 5
# Up to so many like names may be the parameters of one formula, each with a role of its own.
MOST_PARAMETERS = 10


@dataclass(frozen=True, eq=False)
class Family:
    """Like variables, Potentials or Deterministics, in the model's order."""

    members: tuple[TensorVariable, ...]

    @property
    def name(self) -> str:
        return f"{self.members[0].name}..{self.members[-1].name}"


def like_names(model: pm.Model) -> list[list[TensorVariable]]:
    """Names differ in their digits, as y1 and y2, or in their ending, as y_north and y_south."""
    groups = defaultdict(list)
    for x in model_variables(model):
        stem, numbers = re.subn(r"\d+", "0", x.name)
        groups[stem if numbers else re.sub(r"[_\[][^_\[]*$", "_", stem)].append(x)
    return [group for group in groups.values() if len(group) >= FEWEST_MEMBERS]


def dependence(model: pm.Model) -> nx.DiGraph:
    """An edge from each free variable to the densities that read it."""
    graph, known, free = nx.DiGraph(), set(model.basic_RVs), set(model.free_RVs)
    graph.add_nodes_from([*model.basic_RVs, *model.potentials])
    for x in list(graph):
        roots = x.owner.inputs if x in known else [x]
        graph.add_edges_from((y, x) for y in ancestors(roots, known) if y in free and y is not x)
    return graph


def families_in(
    graphs: ModelGraphs, graph: nx.DiGraph, example: Mapping[str, Array]
) -> list[Family]:
    model = graphs.model
    observed, potentials = set(model.observed_RVs), set(model.potentials)
    informed = {x for layer in nx.bfs_layers(graph.reverse(), observed | potentials) for x in layer}

    def kind(x: TensorVariable) -> Hashable:
        dims = tuple(model.named_vars_to_dims.get(x.name, ()))
        if x in potentials:
            return "potential"
        if x not in graph:
            return "deterministic", x.ndim, np.dtype(x.dtype).kind, dims
        if not isinstance(x.owner.op, RandomVariable):
            return x
        if x in observed:
            return "observed", x.owner.op
        if x.name in graphs.lattices or not graphs.has_default_transform(x.name):
            return x
        return x.owner.op, example[x.name].shape, dims, x in informed

    groups = defaultdict(list)
    for number, group in enumerate(like_names(model)):
        for x in group:
            groups[number, kind(x)].append(x)
    found = [Family(tuple(xs)) for xs in groups.values() if len(xs) >= FEWEST_MEMBERS]
    found = [family for family in found if family.name not in model.named_vars]
    members = {x for family in found for x in family.members}

    def is_repeated(family: Family) -> bool:
        if family.members[0].name not in graphs.rvs or len(family.members) > MOST_PARAMETERS:
            return True
        links = (members.intersection(nx.all_neighbors(graph, x)) for x in family.members)
        return len(set(map(frozenset, links))) > 1

    cyclic = in_cycles(condensed(graph, found))

    def can_be_declared(x: TensorVariable) -> bool:
        """Its transform must not read its parents. Without data, it is best drawn forwards."""
        return x in informed and graphs.transform(x.name) in (None, tr.log, tr.logodds)

    return [
        f for f in found if is_repeated(f) and (f not in cyclic or can_be_declared(f.members[0]))
    ]


def condensed(graph: nx.DiGraph, families: Collection[Family]) -> nx.DiGraph:
    """The dependence, with each family as one node."""
    return nx.relabel_nodes(graph, {x: f for f in families for x in f.members})


def in_cycles(graph: nx.DiGraph) -> set[Family]:
    """The families that read themselves, at once or through others."""
    circles = (group for group in nx.strongly_connected_components(graph) if len(group) > 1)
    nodes = set(nx.nodes_with_selfloops(graph)).union(*circles)
    return {node for node in nodes if isinstance(node, Family)}
