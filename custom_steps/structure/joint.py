"""The joint density of a model, with its present data, as variables and factors."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable

from custom_steps.graphs.atoms import is_discrete
from custom_steps.graphs.lowering import Lowering
from custom_steps.graphs.model_graphs import ModelGraphs
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels.packing import LARGEST, LARGEST_INTEGER
from custom_steps.structure import factors as fac
from custom_steps.structure.condensing import condensed
from custom_steps.structure.factors import Factor
from custom_steps.structure.sites import Site
from custom_steps.structure.states import State, candidate, confined
from custom_steps.structure.supports import narrowed, tightened, within_bounds
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic import rewriting
from custom_steps.symbolic.expressions import Array, Expr, Flat, Variable
from custom_steps.symbolic.rewriting import Substitution, at_state

# A part of a model that an audit can leave to PyMC: a kind, and a name.
type Part = tuple[str, str]
TERM, VALUE = "term", "value"


@dataclass(frozen=True)
class Chart:
    """A variable's unconstrained coordinates, as PyMC's points hold them."""

    coordinates: Variable
    forward: Tensor
    backward: Tensor


class Joint:
    """The variables are in PyMC's order, parents first.

    The `factors` and the `constant` add up to the log density.
    """

    def __init__(self, graphs: ModelGraphs, distrusted: frozenset[Part] = frozenset()) -> None:
        self.graphs, self.distrusted = graphs, distrusted
        self._straightened: Sequence[str] = ()
        self._charts: dict[str, Chart] = {}
        self._remembered: dict[Hashable, Any] = {}
        rng = np.random.default_rng(0)
        self._example = candidate(graphs, rng)
        self.variables = {name: self._unbounded(name) for name in graphs.rvs}
        for name, variable in self.variables.items():
            # Knowing a variable's support is what lets the algebra simplify its children.
            prior = self._term(self.lowering(), name)
            self.variables[name], _ = tightened(variable, prior)
        self._example = confined(self.variables, self._example, rng)
        lower, declared = self.lowering(), self.variables
        self.declared = declared  # With the bounds that their own priors give.
        factors = [factor for name in graphs.terms for factor in self._term(lower, name)]
        self.variables, factors = narrowed(declared, factors, keep_whole=graphs.lattices)
        # The variables that more than their own prior confines.
        self.narrowed = {name for name in declared if declared[name] != self.variables[name]}
        self.lower = self.lowering() if self.narrowed else lower
        factors = condensed(factors) + [
            factor
            for name in graphs.terms
            if (TERM, name) in distrusted
            for factor in self._whole_term(self.lower, name)
        ]
        self.factors = [f for f in factors if f.is_constraint or f.value.variables]
        self.constant = fac.Density.of([f for f in factors if not f.value.variables]).value

    def remember[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Work out once what depends only on this structure."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        return self._remembered[key]

    def lowering(self, others: dict[TensorVariable, Tensor] | None = None) -> Lowering:
        """Lowers natural graphs, which may also read some `others`."""
        inputs = {
            self.graphs.values[name]: Tensor.reading(variable, variable.shape)
            for name, variable in self.variables.items()
        }
        return Lowering(inputs | (others or {}), lambda: self._example)

    def named(self, name: str) -> Tensor:
        """The value of a free variable, of its transformed form or of a Deterministic."""

        def lowered() -> Tensor:
            graph = self.graphs.stored(name)
            is_ours = (VALUE, name) not in self.distrusted
            return self.lower.literally(graph) if is_ours else self.lower.whole(graph)

        return self.remember(("named", name), lowered)

    def log_jacobian(self) -> Expr:
        """What PyMC adds to the log density for its transforms."""
        terms = []
        for name in (name for name in self.variables if self.has_chart(name)):
            x, chart = self.variables[name], self.graphs.chart(name)
            if self.graphs.is_plain_simplex(name):  # PyMC's form would take three more passes.
                flat = Tensor.reading(x, x.shape).flat
                value = alg.add(alg.log(flat.value), np.log(x.shape[-1]) / x.shape[-1])
            else:
                forward = {chart.coordinates: self.chart(name).forward}
                flat = self.lowering(forward)(chart.log_jacobian).flat
                value = flat.value
            terms.append(rewriting.total("add", flat.axis, value))
        return alg.add(*terms)

    def blanket(self, *variables: Variable) -> list[Factor]:
        def by_variable() -> dict[Variable, list[int]]:
            places: dict[Variable, list[int]] = {}
            for k, factor in enumerate(self.factors):
                for x in factor.value.variables:
                    places.setdefault(x, []).append(k)
            return places

        places = self.remember("factors by variable", by_variable)
        return [self.factors[k] for k in sorted({k for x in variables for k in places.get(x, ())})]

    def site(self, variable: Variable) -> Site:
        return self.remember(("site", variable), lambda: Site(variable, self.blanket(variable)))

    def has_chart(self, name: str) -> bool:
        return self.graphs.transform(name) is not None and name not in self._straightened

    def is_curved(self, name: str) -> bool:
        return self.has_chart(name) and self.graphs.is_curved(name)

    def chart(self, name: str) -> Chart:
        def lowered() -> Chart:
            if self.graphs.transform(name) is None:
                variable = self.variables[name]
                plain = Variable(name, variable.shape)
                return Chart(plain, *(Tensor.reading(x, x.shape) for x in (variable, plain)))
            graphs = self.graphs.chart(name)
            forward = self.lower(graphs.forward)
            coordinates = Variable(name, forward.shape)
            return Chart(coordinates, forward, self._in_chart(name, coordinates)(graphs.backward))

        if name not in self._charts:
            self._charts[name] = lowered()
        return self._charts[name]

    def natural(self, point: Mapping[str, Array]) -> State:
        """The state that one of PyMC's points stands for."""
        state: State = {}
        for name in self.variables:
            value = np.array(point[self.graphs.point_name(name)], dtype=float)
            state[name] = self.decoded(name, value, state) if self.graphs.transform(name) else value
        return state

    def round_trip(self, name: str, state: State) -> Array:
        """A value after its transform and the inverse: unchanged, if it is one they allow."""
        return self.decoded(name, self.evaluate(self.chart(name).forward.flat, state), state)

    def evaluate(
        self, flat: Flat, state: State, others: Mapping[Variable, Array] | None = None
    ) -> Array:
        known = {self.variables[name]: value for name, value in state.items()} | dict(others or {})
        return rewriting.evaluate(at_state(known), flat.value, flat.axis).reshape(flat.shape)

    def decoded(self, name: str, coordinates: Array, state: State) -> Array:
        chart, variable = self.chart(name), self.variables[name]
        value = self.evaluate(chart.backward.flat, state, {chart.coordinates: coordinates})
        return np.clip(value.ravel(), variable.lower, variable.upper).reshape(variable.shape)

    def charted(self, names: Sequence[str], factors: list[Factor]) -> list[Factor]:
        """Some factors as a density of the named variables' unconstrained coordinates."""
        for name in reversed([name for name in self.variables if name in names]):
            variable, chart = self.variables[name], self.chart(name)
            substitute = Substitution(variables={variable: chart.backward.at})
            jacobian = self._in_chart(name, chart.coordinates)(self.graphs.chart(name).log_jacobian)
            factors = [replace(factor, value=substitute(factor.value)) for factor in factors]
            factors += within_bounds(variable, chart.backward.flat)
            factors += fac.split(name, jacobian.flat)
            if self.graphs.is_circular(name):  # One turn, so that each angle has one coordinate.
                factors += within_bounds(
                    variable, Tensor.reading(chart.coordinates, variable.shape).flat
                )
        return factors

    def _in_chart(self, name: str, coordinates: Variable) -> Lowering:
        reading = Tensor.reading(coordinates, coordinates.shape)
        return self.lowering({self.graphs.chart(name).coordinates: reading})

    def _unbounded(self, name: str) -> Variable:
        discrete = is_discrete(self.graphs.rvs[name])
        largest = LARGEST_INTEGER if discrete else LARGEST
        shape, simplex = self._example[name].shape, self.graphs.is_simplex(name)
        if name in self.graphs.lattices:  # A byte a site, so that a vector instruction takes many.
            return Variable(name, shape, 0, 1, discrete=True, dtype=np.uint8)
        ends, precise = (
            (-largest, largest),
            name not in {*self.graphs.atoms, *self.graphs.hidden_atoms},
        )
        return Variable(name, shape, *ends, discrete=discrete, simplex=simplex, precise=precise)

    def _term(self, lowering: Lowering, name: str) -> list[Factor]:
        limits = self.limits(lowering, name)
        if (TERM, name) in self.distrusted:  # It is added last, so that nothing simplifies it.
            return limits
        term = self.graphs.terms[name]
        for graph in (term, term.sum()):  # Only the sum has a fixed shape, if a slice moves.
            try:
                return limits + fac.split(name, lowering.strictly(graph).flat)
            except NotImplementedError:
                continue
            except IndexError as error:
                raise IndexError(f"in the density of {name}, {error}") from None
        return limits + self._whole_term(lowering, name)

    def _whole_term(self, lowering: Lowering, name: str) -> list[Factor]:
        return fac.split(name, lowering.whole(self.graphs.terms[name].sum(), shape=()).flat)

    def limits(self, lowering: Lowering, name: str) -> list[Factor]:
        """The constraints that a variable's transform imposes."""
        limits = self.graphs.limits.get(name, [])
        return [factor for limit in limits for factor in fac.require(name, lowering(limit).flat)]
