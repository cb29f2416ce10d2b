"""A PyMC model's graphs, written in its variables' natural values."""

import hashlib
import math
import pickle
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms as tr
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.distribution import PartialObservedRV
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import local_remove_check_parameter, replace_rvs_by_values
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Variable, clone_get_equiv, equal_computations
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.raise_op import Assert, CheckAndRaise
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.random.basic import CategoricalRV, DirichletRV, MultinomialRV
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.rewriting.subtensor_lift import local_subtensor_make_vector
from pytensor.tensor.special import Softmax
from pytensor.tensor.subtensor import AdvancedSubtensor

from custom_steps.distributions import IsingRV, MarkovChainRV
from custom_steps.graphs import interpreter
from custom_steps.graphs.atoms import at_atom, has_parts, hides_atoms, is_discrete, with_true_atoms
from custom_steps.graphs.declarations import DeclaredRV, density_name, is_event, is_prediction
from custom_steps.graphs.dependence import is_op
from custom_steps.graphs.priors import draws_its_density, is_quick_to_draw
from custom_steps.graphs.refusals import require_fixed_density, require_true_densities
from custom_steps.graphs.tails import with_precise_tails
from custom_steps.graphs.transforms import implied_limits


@dataclass(frozen=True)
class Chart:
    """PyMC's unconstrained coordinates for a variable."""

    coordinates: TensorVariable
    forward: TensorVariable
    backward: TensorVariable
    log_jacobian: TensorVariable


class ModelGraphs:
    """The graphs do not hold the values of `pm.Data`, so they outlive `pm.set_data`."""

    def __init__(self, model: pm.Model) -> None:
        if not all(isinstance(rv, TensorVariable) for rv in model.basic_RVs):
            raise NotImplementedError("custom steps cannot read variables from pymc.dims")
        require_true_densities(model)
        self.model = model
        self.rvs: dict[str, TensorVariable] = {rv.name: rv for rv in model.free_RVs}
        self.values = {name: rv.type(name=name) for name, rv in self.rvs.items()}
        self._replacements = {
            **{rv: model.rvs_to_values[rv] for rv in model.observed_RVs},
            **{rv: self.values[name] for name, rv in self.rvs.items()},
        }
        self.lattices = [name for name, rv in self.rvs.items() if isinstance(rv.owner.op, IsingRV)]
        self.markov_chains = [
            name for name, rv in self.rvs.items() if isinstance(rv.owner.op, MarkovChainRV)
        ]
        self.flat = [name for name, rv in self.rvs.items() if is_op(rv, FlatRV | HalfFlatRV)]
        self.with_parts = [name for name, rv in self.rvs.items() if has_parts(rv)]
        # PyMC takes some truncated counts for reals, and gives them a transform.
        transformed = (rv for rv in model.free_RVs if model.rvs_to_transforms[rv])
        self.miscoded = [rv.name for rv in transformed if is_discrete(rv)]
        self._conditioned: dict[Apply, list[Any]] = {}
        self._charts: dict[str, Chart] = {}
        self._stored: dict[str, TensorVariable] = {}

    def natural(self, graphs: Sequence[Variable]) -> list[TensorVariable]:
        """Graphs of the model's random variables, as graphs of their values."""
        valued = replace_rvs_by_values(graphs, rvs_to_values=self._replacements)
        return [_without_dims(graph) for graph in valued]

    @cached_property
    def terms(self) -> dict[str, TensorVariable]:
        """The log density of each random variable and potential, by name."""
        values = {rv: value for rv, value in self._replacements.items() if not is_event(rv)}
        apart = {self._given_values(rv): value for rv, value in values.items()}
        logps = conditional_logp(apart, warn_rvs=False).values()
        pairs = zip(values, logps, strict=True)
        terms = {rv.name: _without_dims(_without_idle_check(rv, logp)) for rv, logp in pairs}
        terms |= {rv.name: unchecked(terms[rv.name]) for rv in values if is_prediction(rv)}
        for name, rows in self.missing_rows.items():
            # PyMC counts every row's density with those that were seen.
            seen = self.rvs[name].owner.outputs[0].name
            terms[name], terms[seen] = (terms[seen][np.flatnonzero(x)] for x in (rows, ~rows))
        for name in self.atoms:
            terms[name] = with_true_atoms(self.prior(name), self.values[name], terms[name])
        potentials = [x for x in self.model.potentials if not is_event(x)]
        names = (potential.name for potential in potentials)
        terms |= dict(zip(names, self.natural(potentials), strict=True))
        for name in (name for name, rv in self.rvs.items() if is_op(rv, DeclaredRV)):
            terms[name] = terms.pop(density_name(name))
        for name, term in terms.items():
            require_fixed_density(name, term)
        return {name: with_precise_tails(term) for name, term in terms.items()}

    @cached_property
    def missing_rows(self) -> dict[str, np.ndarray]:
        """For the missing values that make whole draws of a multivariate variable, which draws."""
        found = {}
        for name, rv in self.rvs.items():
            if is_op(rv, PartialObservedRV) and (core := rv.owner.op.ndim_supp):
                dist, mask = rv.owner.inputs
                (missing,) = interpreter.evaluate([mask], {})
                rows = missing.reshape(math.prod(missing.shape[:-core]), -1)
                if missing.ndim == dist.ndim and (rows == rows[:, :1]).all():
                    found[name] = rows[:, 0]
        return found

    @cached_property
    def atoms(self) -> dict[str, TensorVariable]:
        """For each real variable that has point masses, whether its elements are at one."""
        tests = {name: at_atom(self.rvs[name], self.values[name]) for name in self.with_parts}
        return {name: self.natural([x])[0] for name, x in tests.items() if x is not None}

    @cached_property
    def hidden_atoms(self) -> list[str]:
        return [name for name, rv in self.rvs.items() if hides_atoms(rv)]

    @cached_property
    def limits(self) -> dict[str, list[TensorVariable]]:
        """The conditions that each variable's transform imposes, whatever its density says."""
        return {
            name: self.natural(implied_limits(self.transform(name), rv) or [])
            for name, rv in self.rvs.items()
        }

    def stored(self, name: str) -> TensorVariable:
        """What a trace holds under a name."""
        if name not in self._stored:
            if name in self.model.named_vars:
                (self._stored[name],) = self.natural([self.model[name]])
            else:
                owner = next(other for other in self.rvs if self.point_name(other) == name)
                rv = self.rvs[owner]
                forward = self.model.rvs_to_transforms[rv].forward(rv, *rv.owner.inputs)
                (self._stored[name],) = self.natural([forward])
        return self._stored[name]

    def prior(self, name: str) -> TensorVariable:
        """The random variable itself, given its parents' values."""
        return self._given_values(self.rvs[name])

    def _given_values(self, rv: TensorVariable) -> TensorVariable:
        """Only as far back as its parents is read, or a long chain would take quadratic time."""
        if (node := rv.owner) not in self._conditioned:
            parents = {
                x: self._replacements[x]
                for x in ancestors(node.inputs, self._replacements)
                if x in self._replacements
            }
            copies = clone_get_equiv(list(parents), node.outputs, False, False, memo=parents)
            self._conditioned[node] = [copies[x] for x in node.outputs]
        return self._conditioned[node][rv.index]

    def is_generative(self, name: str) -> bool:
        """Whether the variable's density is that of the draws that its distribution gives."""
        rv = self.rvs[name]
        if is_op(rv, PartialObservedRV):
            # The missing elements must not depend on those that were seen.
            rv = rv.owner.inputs[0]
            if rv.owner.op.ndim_supp != 0 and name not in self.missing_rows:
                return False
        elif not self.has_default_transform(name):
            return False
        return draws_its_density(rv)

    def drawn_together(self, name: str, shape: tuple[int, ...]) -> int:
        """How many consecutive elements make one draw from the variable's prior."""
        if name in self.missing_rows:
            return math.prod(shape) // int(self.missing_rows[name].sum())
        core = self.rvs[name].owner.op.ndim_supp
        return math.prod(shape if core is None else shape[len(shape) - core :])

    def parameters(self, name: str) -> list[TensorVariable]:
        """The natural graphs of the parameters of a variable that PyTensor draws directly."""
        node = self.rvs[name].owner
        return self.natural(node.op.dist_params(node))

    def transform(self, name: str) -> tr.Transform | None:
        return None if name in self.miscoded else self.model.rvs_to_transforms[self.rvs[name]]

    def is_simplex(self, name: str) -> bool:
        return self.is_plain_simplex(name) or isinstance(self.rvs[name].owner.op, DirichletRV)

    def is_plain_simplex(self, name: str) -> bool:
        return isinstance(self.transform(name), tr.SimplexTransform)

    def has_initval(self, name: str) -> bool:
        return self.model.rvs_to_initial_values[self.rvs[name]] is not None

    def is_circular(self, name: str) -> bool:
        return isinstance(self.transform(name), tr.CircularTransform)

    def is_ordered(self, name: str) -> bool:
        parts = getattr(self.transform(name), "transform_list", [self.transform(name)])
        return any(isinstance(part, tr.Ordered) for part in parts)

    def is_zero_sum(self, name: str) -> bool:
        return isinstance(self.transform(name), tr.ZeroSumTransform)

    def is_curved(self, name: str) -> bool:
        """Whether only the chart describes the variable's values, as for a simplex."""
        return implied_limits(self.transform(name), self.rvs[name]) is None

    def has_default_transform(self, name: str) -> bool:
        rv = self.rvs[name]
        with warnings.catch_warnings(action="ignore"):
            given, default = self.transform(name), tr._default_transform(rv.owner.op, rv)
        if isinstance(given, tr.IntervalTransform) and isinstance(default, tr.IntervalTransform):
            ends = (transform.get_a_and_b(rv.owner.inputs)[:2] for transform in (given, default))
            return equal_computations(*([pt.as_tensor(end) for end in pair] for pair in ends))
        return type(given) is type(default) or name in self.miscoded

    def chart(self, name: str) -> Chart:
        if name not in self._charts:
            rv, transform = self.rvs[name], self.transform(name)
            assert transform is not None
            coordinates = self.model.rvs_to_values[rv].type(name=self.point_name(name))
            graphs = [
                transform.forward(rv, *rv.owner.inputs),
                transform.backward(coordinates, *rv.owner.inputs),
                transform.log_jac_det(coordinates, *rv.owner.inputs),
            ]
            self._charts[name] = Chart(coordinates, *self.natural(graphs))
        return self._charts[name]

    def point_name(self, name: str) -> str:
        """The variable's key in PyMC's points."""
        return self.model.rvs_to_values[self.rvs[name]].name

    def start_graphs(
        self, *, dispersed: bool, strategies: Mapping[str, str] | None = None
    ) -> list[TensorVariable]:
        """Each variable's start: PyMC's default, or a draw around it, or by one of its words."""
        model = self.model
        given = {rv: x for rv, x in model.rvs_to_initial_values.items() if x is not None}
        given |= {self.rvs[name]: word for name, word in (strategies or {}).items()}
        others = [rv for rv in model.free_RVs if dispersed and rv not in given]
        drawn = {rv: "prior" for rv in others if is_discrete(rv) and is_quick_to_draw(rv)}
        # Chains that start in different parts show whether they can pass between them.
        drawn |= {rv: "prior" for rv in others if rv.name in self.with_parts}
        with warnings.catch_warnings(action="ignore"):
            starts = make_initial_point_expression(
                free_rvs=model.free_RVs,
                rvs_to_transforms=model.rvs_to_transforms,
                initval_strategies=given | drawn,
                jitter_rvs={rv for rv in others if not (is_discrete(rv) or rv in drawn)},
                return_transformed=False,
            )
        if not any(is_op(x, Assert) for x in ancestors(starts)):
            return starts
        # A multivariate walk has a false assertion about its shape, in an entry that is not used.
        return rewrite_graph(starts, (), dfs_rewriter(local_subtensor_make_vector), clone=True)

    @cached_property
    def dispersed_starts(self) -> list[TensorVariable]:
        return self.start_graphs(dispersed=True)

    @cached_property
    def central_starts(self) -> list[TensorVariable]:
        return self.start_graphs(dispersed=False)

    @cached_property
    def term_parents(self) -> dict[str, list[str]]:
        return {name: self.parents(term) for name, term in self.terms.items()}

    def arguments(self, state: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """A state as inputs for the `values`."""
        return [np.asarray(state[name], x.dtype) for name, x in self.values.items()]

    def parents(self, graph: Variable) -> list[str]:
        """The free variables whose values a natural graph reads."""
        roots = set(graph_inputs([graph]))
        return [name for name, value in self.values.items() if value in roots]


def unchecked(logp: TensorVariable) -> TensorVariable:
    """A log density without the checks on its parameters."""
    return rewrite_graph(logp, (), dfs_rewriter(local_remove_check_parameter), clone=True)


def _without_idle_check(rv: TensorVariable, logp: TensorVariable) -> TensorVariable:
    """Checking that a softmax or a Dirichlet gives probabilities costs more than the density."""
    if not isinstance(op := rv.owner.op, CategoricalRV | MultinomialRV):
        return logp
    p, core = op.dist_params(rv.owner)[-1], logp.owner.inputs[0] if is_op(logp, Alloc) else logp
    if is_op(core, CheckAndRaise) and _is_on_a_simplex(p):
        return clone_replace([logp], {core: core.owner.inputs[0]})[0]
    return logp


def _is_on_a_simplex(p: TensorVariable) -> bool:
    if is_op(p, AdvancedSubtensor) and len(p.owner.op.idx_list) == 1:
        table, rows = p.owner.inputs[0], p.owner.inputs[-1]
        return table.ndim > 1 and rows.dtype != "bool" and is_op(table, DirichletRV)
    return is_op(p, Softmax) and p.owner.op.axis == (p.ndim - 1,)


def _without_dims(graph: Variable) -> TensorVariable:
    """A graph with the labelled operations of `pymc.dims` replaced by plain ones."""
    if all(type(x.type).__name__ != "XTensorType" for x in ancestors([graph])):
        return graph
    plain = graph if isinstance(graph, TensorVariable) else graph.values
    return rewrite_graph(plain, include=("lower_xtensor",), clone=True)


def model_variables(model: pm.Model) -> list[Variable]:
    return [*model.basic_RVs, *model.potentials, *model.deterministics]


class Definition:
    """Equal to another while a model keeps its variables, their settings and its `pm.Data`."""

    def __init__(self, model: pm.Model) -> None:
        variables = model_variables(model)
        settings = (*model.rvs_to_transforms.values(), *model.rvs_to_initial_values.values())
        self._parts = [*variables, *settings]
        data = [
            x.get_value(borrow=True)
            for x in ancestors([*variables, *model.rvs_to_values.values()])
            if isinstance(x, SharedVariable) and not isinstance(x.type, RandomType)
        ]
        self._digest = hashlib.sha1(pickle.dumps(data), usedforsecurity=False).digest()

    def has_graphs_of(self, other: Definition) -> bool:
        return list(map(id, self._parts)) == list(map(id, other._parts))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Definition)
            and self._digest == other._digest
            and self.has_graphs_of(other)
        )
