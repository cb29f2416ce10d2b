"""A model with the same density as a user's, in which each family is one array."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from custom_steps.graphs import interpreter
from custom_steps.graphs.declarations import declared, state_density
from custom_steps.graphs.model_graphs import Definition, ModelGraphs
from custom_steps.loops import families as fam
from custom_steps.loops.example import Example, Graphs, Unlike
from custom_steps.loops.families import Family
from custom_steps.loops.stacking import Stacker
from custom_steps.loops.traces import member_dimension
from custom_steps.structure.states import candidate
from custom_steps.symbolic.expressions import Array

_ROLLED, _SOURCE = "_custom_steps_rolled", "_custom_steps_source"


@dataclass(frozen=True)
class Rolled:
    """`members` gives the names that each array stands for, and `keys` the same in points."""

    source: pm.Model | None
    model: pm.Model
    members: dict[str, list[str]] = field(default_factory=dict)
    keys: dict[str, list[str]] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"source": None}  # A long chain of variables is too deep to pickle.

    def names(self, names: Iterable[str]) -> list[str]:
        """The rolled model's names for some of the source's."""
        arrays = {x: name for name, members in self.members.items() for x in members}
        return list(dict.fromkeys(arrays.get(name, name) for name in names))

    def source_names(self, names: Iterable[str]) -> list[str]:
        return [x for name in names for x in self.members.get(name, [name])]

    def point(self, point: Mapping[str, Array]) -> dict[str, Array]:
        keys = (value.name for value in self.model.value_vars)
        return {
            key: np.stack([point[x] for x in self.keys[key]]) if key in self.keys else point[key]
            for key in keys
        }

    def source_point(self, point: Mapping[str, Array]) -> dict[str, Array]:
        parts = {x: point[key][k, ...] for key, xs in self.keys.items() for k, x in enumerate(xs)}
        return parts | {key: value for key, value in point.items() if key not in self.keys}


def rolled(model: pm.Model) -> Rolled | None:
    """The model with its loops rolled, if it has any. It is kept until the model changes."""
    if source_of(model) or not fam.like_names(model):
        return None
    definition, (known, result) = Definition(model), vars(model).get(_ROLLED, (None, None))
    if definition != known:
        vars(model)[_ROLLED] = definition, (result := _roll(model))
    return result


def source_of(model: pm.Model) -> Rolled | None:
    """How a model was made, if that was by rolling."""
    return vars(model).get(_SOURCE)


def up_to_date(model: pm.Model) -> pm.Model:
    """A rolled model holds its data as constants, so `pm.set_data` calls for a new one."""
    if not (made := source_of(model)) or made.source is None:
        return model
    if not (now := rolled(made.source)) or now.members != made.members:
        raise ValueError("the model's loops have changed since the plan was made: make a new one")
    return now.model


def _roll(model: pm.Model) -> Rolled | None:
    try:
        graphs = ModelGraphs(model)
    except NotImplementedError:
        return None
    rng, graph = np.random.default_rng(0), fam.dependence(model)
    central = candidate(graphs, rng, dispersed=False)
    values, families = _example(model, central, rng), fam.families_in(graphs, graph, central)
    while any(family.members[0] in graph for family in families):
        roller = _Roller(model, values, central)
        if (unfit := roller.roll(fam.condensed(graph, families), families)) is None:
            vars(roller.rolled.model)[_SOURCE] = roller.rolled
            return roller.rolled
        families.remove(unfit)
    return None


def _example(model: pm.Model, central: Mapping[str, Array], rng: np.random.Generator) -> Example:
    """Its elements differ, so that a graph which reads the wrong one has another value."""
    data = interpreter.evaluate([model.rvs_to_values[rv] for rv in model.observed_RVs], {})
    observed = dict(zip(model.observed_RVs, data, strict=True))
    free = {rv: central[rv.name].astype(rv.dtype) for rv in model.free_RVs}
    reals = {rv: x for rv, x in free.items() if x.dtype.kind == "f"}
    counts = [rv for rv in free if rv not in reals]
    with suppress(ValueError, NotImplementedError):  # A prior may have no draws.
        free.update(zip(counts, interpreter.evaluate(counts, reals | observed, rng), strict=True))
    for rv, x in reals.items():
        free[rv] = np.where(x, x, 0.5) * rng.uniform(0.9, 1, x.shape)
    return Example(free, observed)


class _Roller:
    def __init__(self, source: pm.Model, example: Example, central: Mapping[str, Array]) -> None:
        self._source, self._example, self._central = source, example, central
        self._model, self._stacker = pm.Model(model=None), Stacker(example)
        self._observed, self._state = set(source.observed_RVs), dict[Variable, Array]()
        self._model._coords, self._model._dim_lengths = (
            source.coords.copy(),
            source.dim_lengths.copy(),
        )
        self.rolled = Rolled(source, self._model)
        for rv in source.observed_RVs:
            self._stacker.replace(rv, source.rvs_to_values[rv])

    def roll(self, graph: nx.DiGraph, families: Sequence[Family]) -> Family | None:
        """Build the model, or else give the family that stands in the way."""
        for family in (family for family in families if family in graph):
            # With a term for each element, an array would cost more than its elements did.
            if sum(not isinstance(x, Family) for x in graph[family]) > fam.MOST_PARAMETERS:
                return family
        cyclic, members = fam.in_cycles(graph), {x for f in families for x in f.members}
        stored = [f for f in families if f not in graph]
        stored += [x for x in self._source.deterministics if x not in members]
        later = [family for family in families if family in cyclic]
        work = [(self._declare if x in cyclic else self._add, x) for x in _in_order(graph, cyclic)]
        work += [(self._state_density, x) for x in later] + [(self._add, x) for x in stored]
        for perform, unit in work:
            try:
                perform(unit)
            except Unlike, RecursionError:
                return unit
        return None

    def _add(self, unit: Family | TensorVariable) -> None:
        if not isinstance(unit, Family):
            self._copy(unit)
        elif (first := unit.members[0]) in self._observed:
            self._observe(unit)
        elif first.name in self._central:
            starts = (self._source.rvs_to_initial_values[x] for x in unit.members)
            start = self._start(unit) if any(x is not None for x in starts) else None
            self._register(unit, self._dist(unit.members), start)
        elif first in self._source.potentials:
            shapes = list(map(self._example.shape, unit.members))
            pm.Potential(unit.name, self._flattened(unit.members, shapes), model=self._model)
        else:
            self._checked(self._stacker.stacked(unit.members), self._values(unit.members))
            array = self._stacker.batched(unit.members)
            pm.Deterministic(unit.name, array, self._model, self._dims(unit))

    def _copy(self, x: TensorVariable) -> None:
        source, model = self._source, self._model
        dims = source.named_vars_to_dims.get(x.name)
        if x not in source.rvs_to_values:
            kind = pm.Potential if x in source.potentials else pm.Deterministic
            kind(x.name, self._stacker.copy(x).copy(), model, dims)
            return
        inputs = list(map(self._stacker.copy, x.owner.inputs))
        rv = x.owner.clone_with_new_inputs(inputs, strict=False).outputs[x.index]
        rv.name = x.name
        transform, value = source.rvs_to_transforms[x], source.rvs_to_values[x]
        model.create_value_var(rv, transform=transform, default_transform=None, value_var=value)
        model.add_named_variable(rv, dims)
        (model.observed_RVs if x in self._observed else model.free_RVs).append(rv)
        if x not in self._observed:
            start = source.rvs_to_initial_values[x]
            model.set_initval(rv, self._central[x.name] if isinstance(start, Variable) else start)
            self._stacker.replace(x, rv)
            self._state[rv] = self._example[x]

    def _declare(self, family: Family) -> None:
        self._register(family, declared(self._start(family), family.members[0].dtype), None)

    def _state_density(self, family: Family) -> None:
        state_density(self._model, self._model[family.name], self._dist(family.members))

    def _register(self, family: Family, rv: TensorVariable, start: Array | None) -> None:
        source, model, members = self._source, self._model, family.members
        transform, dims = source.rvs_to_transforms[members[0]], self._dims(family)
        rv = model.register_rv(
            rv, family.name, dims=dims, default_transform=transform, initval=start
        )
        self.rolled.keys[model.rvs_to_values[rv].name] = [
            source.rvs_to_values[x].name for x in members
        ]
        self._stacker.roll(members, rv)
        self._state[rv] = self._values(members)

    def _observe(self, family: Family) -> None:
        members, node = family.members, family.members[0].owner
        shapes = list(map(self._example.shape, members))
        if len(set(shapes)) == 1:
            rv, data = self._dist(members), self._values(members)
        elif any(node.op.ndims_params) or node.op.ndim_supp:
            raise Unlike
        else:
            data = np.concatenate([np.ravel(self._example[x]) for x in members])
            parameters = [self._flattened(column, shapes) for column in _parameters(members)]
            rv = node.op.make_node(node.inputs[0], data.shape, *parameters).default_output()
        self._model.register_rv(rv, family.name, observed=data)

    def _dist(self, members: Graphs) -> TensorVariable:
        node, shape = members[0].owner, self._example.shape(members[0])
        batch, parameters = shape[: len(shape) - node.op.ndim_supp], []
        for column, core in zip(_parameters(members), node.op.ndims_params, strict=True):
            x = self._checked(self._stacker.stacked(column), self._values(column))
            lacking = range(1, 1 + len(batch) + core - column[0].ndim)
            parameters.append(pt.expand_dims(x, tuple(lacking)) if x.ndim > column[0].ndim else x)
        return node.op.make_node(
            node.inputs[0], (len(members), *batch), *parameters
        ).default_output()

    def _flattened(self, graphs: Graphs, shapes: Sequence[tuple[int, ...]]) -> TensorVariable:
        parts = map(np.broadcast_to, (self._example[x] for x in graphs), shapes, strict=True)
        expected = np.concatenate([part.ravel() for part in parts])
        return self._checked(self._stacker.flattened(graphs, shapes), expected)

    def _checked(self, graph: TensorVariable, expected: Array) -> TensorVariable:
        """Audits see only the rolled model, so this is where it is held against the source."""
        (found,) = interpreter.evaluate([graph], self._state)
        if not np.allclose(found, expected, rtol=1e-9, atol=0, equal_nan=True):
            raise Unlike
        return graph

    def _values(self, graphs: Graphs) -> Array:
        return np.stack([self._example[x] for x in graphs])

    def _start(self, family: Family) -> Array:
        return np.stack([self._central[x.name] for x in family.members])

    def _dims(self, family: Family) -> tuple[str, ...]:
        first, names = family.members[0], [x.name for x in family.members]
        self.rolled.members[family.name] = names
        self._model.add_coord(leading := member_dimension(family.name), names)
        dims = list(self._source.named_vars_to_dims.get(first.name, [None] * first.ndim))
        for i in (i for i, dim in enumerate(dims) if dim is None):
            dims[i] = f"{family.name}_dim_{i}"
            self._model.add_coord(dims[i], range(self._example.shape(first)[i]))
        return leading, *dims


def _parameters(members: Graphs) -> list[Graphs]:
    return list(zip(*(x.owner.op.dist_params(x.owner) for x in members), strict=True))


def _in_order(graph: nx.DiGraph, cyclic: set[Family]) -> list[Any]:
    """Parents first, and else as in the model. In a cycle, the families come first."""
    place = {node: k for k, node in enumerate(graph)}
    groups = nx.condensation(graph)
    nodes = nx.get_node_attributes(groups, "members")
    order = nx.lexicographical_topological_sort(groups, lambda g: min(place[x] for x in nodes[g]))
    return [x for g in order for x in sorted(nodes[g], key=lambda x: (x not in cyclic, place[x]))]
