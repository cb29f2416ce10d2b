"""A PyMC model's graphs, written in its variables' natural values."""

from __future__ import annotations

import hashlib
import pickle
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
from pymc.distributions import transforms as tr
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.simulator import SimulatorRV
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.random.basic import CategoricalRV, DirichletRV, MultinomialRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.special import Softmax

from custom_steps.distributions import IsingRV, MarkovChainRV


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
        self._charts: dict[str, Chart] = {}

    def natural(self, graphs: Sequence[Variable]) -> list[TensorVariable]:
        """Graphs of the model's random variables, as graphs of their values."""
        return list(replace_rvs_by_values(graphs, rvs_to_values=self._replacements))

    @cached_property
    def terms(self) -> dict[str, TensorVariable]:
        """The log density of each random variable and potential, by name."""
        logps = conditional_logp(self._replacements, warn_rvs=False).values()
        pairs = zip(self._replacements, logps, strict=True)
        terms = {rv.name: _without_idle_check(rv, logp) for rv, logp in pairs}
        potentials = self.model.potentials
        names = (potential.name for potential in potentials)
        return terms | dict(zip(names, self.natural(potentials), strict=True))

    @cached_property
    def limits(self) -> dict[str, list[TensorVariable]]:
        """The conditions that each variable's transform imposes, whatever its density says."""
        return {
            name: self.natural(_limits(self.transform(name), rv) or [])
            for name, rv in self.rvs.items()
        }

    def prior(self, name: str) -> TensorVariable:
        """The random variable itself, given its parents' values."""
        rv = self.rvs[name]
        parents = {other: value for other, value in self._replacements.items() if other is not rv}
        return replace_rvs_by_values([rv], rvs_to_values=parents)[0]

    def is_generative(self, name: str) -> bool:
        """Whether the variable's density is that of the draws that its distribution gives."""
        op = self.rvs[name].owner.op
        ours = type(op).__module__.startswith(("pymc.", "pytensor.", "custom_steps."))
        users = isinstance(op, CustomDistRV | CustomSymbolicDistRV | SimulatorRV)
        single = sum(not isinstance(x.type, RandomType) for x in self.rvs[name].owner.outputs) == 1
        return ours and single and not users and self.has_default_transform(name)

    def parameters(self, name: str) -> list[TensorVariable]:
        """The natural graphs of the parameters of a variable that PyTensor draws directly."""
        node = self.rvs[name].owner
        return self.natural(node.op.dist_params(node))

    def transform(self, name: str) -> tr.Transform | None:
        return self.model.rvs_to_transforms[self.rvs[name]]

    def is_simplex(self, name: str) -> bool:
        return self.is_plain_simplex(name) or isinstance(self.rvs[name].owner.op, DirichletRV)

    def is_plain_simplex(self, name: str) -> bool:
        return isinstance(self.transform(name), tr.SimplexTransform)

    def is_zero_sum(self, name: str) -> bool:
        return isinstance(self.transform(name), tr.ZeroSumTransform)

    def is_curved(self, name: str) -> bool:
        """Whether only the chart describes the variable's values, as for a simplex."""
        return _limits(self.transform(name), self.rvs[name]) is None

    def has_default_transform(self, name: str) -> bool:
        rv = self.rvs[name]
        return type(self.transform(name)) is type(tr._default_transform(rv.owner.op, rv))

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

    def start_graphs(self, *, dispersed: bool) -> list[TensorVariable]:
        """Each variable's start: PyMC's default, or a draw around it."""
        model = self.model
        given = {rv: x for rv, x in model.rvs_to_initial_values.items() if x is not None}
        others = [rv for rv in model.free_RVs if dispersed and rv not in given]
        drawn = {rv: "prior" for rv in others if is_discrete(rv) and _is_quick_to_draw(rv)}
        with warnings.catch_warnings(action="ignore"):
            return make_initial_point_expression(
                free_rvs=model.free_RVs,
                rvs_to_transforms=model.rvs_to_transforms,
                initval_strategies=given | drawn,
                jitter_rvs={rv for rv in others if not is_discrete(rv)},
                return_transformed=False,
            )

    @cached_property
    def dispersed_starts(self) -> list[TensorVariable]:
        return self.start_graphs(dispersed=True)

    @cached_property
    def central_starts(self) -> list[TensorVariable]:
        return self.start_graphs(dispersed=False)

    def parents(self, graph: Variable) -> list[str]:
        """The free variables whose values a natural graph reads."""
        roots = set(graph_inputs([graph]))
        return [name for name, value in self.values.items() if value in roots]


def _without_idle_check(rv: TensorVariable, logp: TensorVariable) -> TensorVariable:
    """A softmax gives probabilities, and checking that costs more than the density does."""
    if not isinstance(op := rv.owner.op, CategoricalRV | MultinomialRV):
        return logp
    p, core = op.dist_params(rv.owner)[-1], logp.owner.inputs[0] if _is(logp, Alloc) else logp
    if _is(core, CheckAndRaise) and _is(p, Softmax) and p.owner.op.axis == (p.ndim - 1,):
        return clone_replace([logp], {core: core.owner.inputs[0]})[0]
    return logp


def _is(graph: TensorVariable, op: type) -> bool:
    return graph.owner is not None and isinstance(graph.owner.op, op)


def is_discrete(rv: TensorVariable) -> bool:
    return np.dtype(rv.dtype).kind != "f"


def _is_quick_to_draw(rv: TensorVariable) -> bool:
    return isinstance(rv.owner.op, RandomVariable) and not isinstance(rv.owner.op, IsingRV)


def _limits(transform: tr.Transform | None, rv: TensorVariable) -> list[TensorVariable] | None:
    """The inequalities that a transform's range amounts to, or None if there are none such."""
    match transform:
        case None:
            return []
        case tr.LogTransform() | tr.LogExpM1():
            return [rv >= 0]
        case tr.LogOddsTransform():
            return [rv >= 0, rv <= 1]
        case tr.CircularTransform():
            return [rv >= -np.pi, rv <= np.pi]
        case tr.IntervalTransform():
            lower, upper, *_ = transform.get_a_and_b(rv.owner.inputs)
            return [rv >= lower, rv <= upper]
        case tr.Ordered():
            rising = rv if transform.ascending else rv[..., ::-1]
            return [rising[..., :-1] < rising[..., 1:], *([rv >= 0] if transform.positive else [])]
        case tr.ChainedTransform(transform_list=[first, tr.Ordered(positive=False) as last]):
            if isinstance(first, tr.LogTransform | tr.LogOddsTransform):
                return [*(_limits(first, rv) or []), *(_limits(last, rv) or [])]
    return None


def model_variables(model: pm.Model) -> list[Variable]:
    return [*model.basic_RVs, *model.potentials, *model.deterministics]


def data_digest(graphs: Iterable[Variable]) -> bytes:
    """A fingerprint of the data in some graphs that `pm.set_data` and its like can change."""
    values = [
        variable.get_value(borrow=True)
        for variable in ancestors(graphs)
        if isinstance(variable, SharedVariable) and not isinstance(variable.type, RandomType)
    ]
    return hashlib.sha1(pickle.dumps(values), usedforsecurity=False).digest()
