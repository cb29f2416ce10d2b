"""States: a value for every free variable, by name, outside compiled code."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from custom_steps.graphs import interpreter
from custom_steps.graphs.model_graphs import ModelGraphs
from custom_steps.structure.factors import Density
from custom_steps.symbolic.expressions import Array, Variable
from custom_steps.symbolic.rewriting import Substitution, at_state, evaluate

type State = dict[str, Array]

_FAR = 1e12  # A bound beyond this says nothing about where to start.


def candidate(
    graphs: ModelGraphs,
    rng: np.random.Generator,
    given: State | None = None,
    *,
    dispersed: bool = True,
    strategies: Mapping[str, str] | None = None,
) -> State:
    """Real values jittered around PyMC's defaults, and integers drawn from their priors."""

    def computed(starts: list[Any]) -> State:
        by_name = dict(zip(graphs.rvs, starts, strict=True))
        fixed = {by_name[name]: x.astype(by_name[name].dtype) for name, x in (given or {}).items()}
        with np.errstate(all="ignore"):
            values = interpreter.evaluate(starts, fixed, rng)
        return {name: np.array(x, dtype=float) for name, x in zip(by_name, values, strict=True)}

    if strategies:
        return computed(graphs.start_graphs(dispersed=dispersed, strategies=strategies))
    try:
        return computed(graphs.dispersed_starts if dispersed else graphs.central_starts)
    except ValueError, NotImplementedError:  # A prior has no draws, or none for its parameters.
        return computed(graphs.central_starts)


def confined(variables: Mapping[str, Variable], state: State, rng: np.random.Generator) -> State:
    """The state with elements outside their bounds moved inside."""
    moved = {}
    for name, variable in variables.items():
        flat = np.where(inside(variable, state[name]), state[name].ravel(), anywhere(variable, rng))
        moved[name] = flat.reshape(variable.shape)
    return moved


def inside(variable: Variable, value: Array) -> Array:
    flat = value.ravel()
    whole = flat == np.floor(flat) if variable.discrete else True
    return (variable.lower <= flat) & (flat <= variable.upper) & whole


def anywhere(variable: Variable, rng: np.random.Generator, spread: float = 1.0) -> Array:
    lower, upper = variable.lower, variable.upper + variable.discrete
    offset = spread * rng.standard_normal(variable.size)
    values = np.select(
        [(lower > -_FAR) & (upper < _FAR), lower > -_FAR, upper < _FAR],
        [
            lower + (upper - lower) * rng.random(variable.size),
            lower + abs(offset),
            upper - abs(offset),
        ],
        offset,
    )
    return np.clip(np.floor(values) if variable.discrete else values, lower, variable.upper)


def substitution(variables: Mapping[str, Variable], state: State) -> Substitution:
    return at_state({variable: state[name] for name, variable in variables.items()})


def density_at(density: Density, variables: Mapping[str, Variable], state: State) -> float:
    at = substitution(variables, state)
    in_bounds = all(inside(v, state[name]).all() for name, v in variables.items())
    possible = in_bounds and evaluate(at, density.allowed)
    return float(evaluate(at, density.value)) if possible else -np.inf
