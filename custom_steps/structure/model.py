"""A model's structure, as steps and plans read it, and its cache on the model."""

import copy
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pymc as pm

from custom_steps.graphs.model_graphs import Definition, ModelGraphs
from custom_steps.structure import factors as fac
from custom_steps.structure.joint import Joint, Part
from custom_steps.structure.starts import find_start
from custom_steps.structure.states import State

# Beside terms and values, an audit can distrust what steps derive from the density.
CONDITIONAL = "conditional"
GRADIENT: Part = ("gradient", "")


class Structure(Joint):
    """A joint density with some possible states, which its reduced forms inherit."""

    altered: frozenset[str] = frozenset()  # The terms that are no longer PyMC's.

    def probes(self) -> list[State]:
        """A few possible states, always the same, at which to check steps."""
        rng = np.random.default_rng(0)
        return self.remember("probes", lambda: [find_start(self, rng) for _ in range(3)])

    def without(self, names: Collection[str]) -> Structure:
        """The structure with the densities of some variables left out."""

        def pruned() -> Structure:
            other = copy.copy(self)
            gone = {self.variables[name] for name in names}
            origins = {factor.origin for factor in fac.involving(self.factors, gone)}
            if informed := origins.difference(names) | self.narrowed.intersection(names):
                raise fac.Declined(
                    f"{min(informed)} informs a variable that was taken to have no data. If it has "
                    "changed since the plan, make a new one"
                )
            other.factors = [f for f in self.factors if f.value.variables.isdisjoint(gone)]
            other.factors = [f for f in other.factors if f.is_constraint or f.origin not in names]
            other._remembered = {key: x for key, x in self._remembered.items() if key == "probes"}
            return other

        return self.remember(("without", *names), pruned) if names else self

    def with_terms(self, altered: Collection[str], factors: list[fac.Factor]) -> Structure:
        """Another density of the same variables, which differs in the `altered` terms."""
        other = copy.copy(self)
        other.altered = frozenset(altered)
        other.factors = [factor for factor in factors if factor.value.variables]
        other.narrowed = self.narrowed | self.variables.keys() & altered  # So none is barren.
        other._remembered = {"probes": self.probes()}
        return other

    def in_coordinates(self, names: Sequence[str]) -> Structure:
        """The structure with some zero-sum variables replaced by their free coordinates."""

        def straightened() -> Structure:
            other, own = copy.copy(self), {self.variables[name] for name in names}
            # The coordinates cannot break the check that the sum is zero.
            checks = [f for f in self.factors if f.is_constraint and f.value.variables <= own]
            kept = [f for f in self.factors if not (f in checks and f.origin in names)]
            charts = {name: self.chart(name) for name in names}
            other.factors = self.charted(names, kept)
            other.variables = self.variables | {n: c.coordinates for n, c in charts.items()}
            probes = [
                state | {n: self.evaluate(c.forward.flat, state) for n, c in charts.items()}
                for state in self.probes()
            ]
            other._straightened, other._remembered = names, {"probes": probes}
            return other

        return self.remember(("in coordinates", *names), straightened) if names else self


class _Memo:
    """Kept on the model, so that it lives as long as the model. Only `distrusted` is pickled."""

    distrusted: frozenset[Part] = frozenset()
    definition: Definition | None = None
    graphs: ModelGraphs
    structure: Structure

    def __reduce__(self) -> tuple[Any, ...]:
        return _Memo, (), {"distrusted": self.distrusted}


def distrust(model: pm.Model, parts: Collection[Part]) -> bool:
    """Leave some parts of a model to PyMC from now on. False if they have been already."""
    memo = vars(model).setdefault("_custom_steps", _Memo())
    if memo.distrusted.issuperset(parts):
        return False
    memo.distrusted, memo.definition = memo.distrusted.union(parts), None
    return True


def structure_of(model: pm.Model) -> Structure:
    """The model's structure, worked out again only if the model or its data have changed."""
    memo = vars(model).setdefault("_custom_steps", _Memo())
    if (definition := Definition(model)) != memo.definition:
        if not (memo.definition and definition.has_graphs_of(memo.definition)):
            memo.graphs = ModelGraphs(model)
        memo.structure, memo.definition = Structure(memo.graphs, memo.distrusted), definition
    return memo.structure
