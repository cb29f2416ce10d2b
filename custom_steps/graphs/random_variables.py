"""Distributions that users write over a model's variables, as conditionals and proposals."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import rvs_in_graph
from pytensor.graph.basic import Apply
from pytensor.tensor import TensorVariable

from custom_steps.graphs import interpreter
from custom_steps.graphs.atoms import is_discrete
from custom_steps.graphs.model_graphs import ModelGraphs, unchecked
from custom_steps.symbolic.expressions import Array

_LIBRARIES = (
    "pytensor.tensor.random.basic",
    "pymc.distributions.continuous",
    "pymc.distributions.discrete",
)


class Distribution:
    """A `.dist` for the variable `name`, written in the natural values of the model's variables."""

    def __init__(self, graphs: ModelGraphs, name: str, dist: Any, state: dict[str, Array]) -> None:
        if not isinstance(dist, TensorVariable) or dist in graphs.model.basic_RVs:
            raise ValueError(
                f"the distribution for {name} must come from .dist(), as pm.Normal.dist(0, 1) does"
            )
        self._graphs, self.name = graphs, name
        (self.graph,) = graphs.natural([dist])
        if not rvs_in_graph(self.graph):
            raise ValueError(f"the distribution for {name} is not random: write it with .dist()")
        if is_discrete(self.graph) != is_discrete(graphs.rvs[name]):
            kind = "discrete" if is_discrete(graphs.rvs[name]) else "continuous"
            raise ValueError(f"{name} is {kind}, so its distribution must be {kind} too")
        self._fit_shape(state)
        self.value = self.graph.type(name=f"new {name}")

    def _fit_shape(self, state: dict[str, Array]) -> None:
        shape, given = state[self.name].shape, self.draw(state, np.random.default_rng(0)).shape
        if given == shape:
            return
        core = getattr(self.graph.owner.op, "ndim_supp", None)
        fits = len(given) <= len(shape) and all(
            g in (1, s) for g, s in zip(given[::-1], shape[::-1], strict=False)
        )
        if core is None or not fits or given[len(given) - core :] != shape[len(shape) - core :]:
            raise ValueError(
                f"{self.name} has shape {shape}, but its distribution has shape {given}"
            )
        self.graph = change_dist_size(self.graph, shape[: len(shape) - core])

    def draw(self, state: dict[str, Array], rng: np.random.Generator) -> Array:
        values = {x: np.asarray(state[name], x.dtype) for name, x in self._graphs.values.items()}
        try:
            return np.asarray(interpreter.evaluate([self.graph], values, rng)[0], dtype=float)
        except (ValueError, IndexError) as error:
            raise ValueError(f"the distribution for {self.name} gives no draw: {error}") from error

    def logp(self, *, checked: bool = True) -> TensorVariable:
        """The log density of `value`. Unless `checked`, it takes the parameters to be valid."""
        logp = pm.logp(self.graph, self.value, warn_rvs=False)
        if rvs_in_graph(logp):
            raise ValueError(
                f"the distribution for {self.name} has random parameters that are not variables "
                "of this model"
            )
        return logp if checked else unchecked(logp)


def family(node: Apply) -> str | None:
    """The name of a random variable's family, if PyTensor or PyMC defines it."""
    return node.op.name if type(node.op).__module__ in _LIBRARIES else None


def core_ndims(node: Apply) -> tuple[list[int], int]:
    """The dimensions of each parameter, and of the result, in one draw."""
    return list(node.op.ndims_params), node.op.ndim_supp
