"""Dispersed states of positive probability to start chains from."""

from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np

from custom_steps.kernels.packing import LARGEST, SMALLEST
from custom_steps.structure.factors import Density, Factor, prior_of
from custom_steps.structure.joint import Joint
from custom_steps.structure.repairs import (
    blame,
    central_state,
    drawn_in,
    in_order,
    meet_equations,
    push,
)
from custom_steps.structure.sites import Site
from custom_steps.structure.states import (
    State,
    anywhere,
    candidate,
    confined,
    density_at,
    inside,
    substitution,
)
from custom_steps.symbolic.expressions import Array, Flat, Variable
from custom_steps.symbolic.rewriting import evaluate

_MOST_REPAIRS = 400
_MOST_CLASSES = 20
_EXTREME = 1e100  # A log density beyond this is about to overflow.


def _broken_rows(joint: Joint, state: State) -> list[tuple[Factor, Array]]:
    at = substitution(joint.variables, state)

    def broken(factors: Iterable[Factor]) -> Iterator[tuple[Factor, Array]]:
        for factor in factors:
            try:
                values = evaluate(at, factor.value, factor.rows)
            except IndexError as error:
                raise IndexError(f"in the density of {_describe(joint, factor)}, {error}") from None
            if (rows := values == 0 if factor.is_constraint else ~(abs(values) < _EXTREME)).any():
                yield factor, rows

    constraints = list(broken(f for f in joint.factors if f.is_constraint))
    return constraints or list(broken(f for f in joint.factors if not f.is_constraint))


def _describe(joint: Joint, factor: Factor) -> str:
    reads = [name for name, v in joint.variables.items() if v in factor.value.variables]
    others = [name for name in reads if name != factor.origin]
    return f"{factor.origin} (given {', '.join(others)})" if others else factor.origin


def _impossible(joint: Joint, broken: list[tuple[Factor, Array]]) -> str:
    terms = dict.fromkeys(_describe(joint, factor) for factor, _ in broken)
    return f"the density of {'; '.join(terms)} is zero or NaN"


def _require_possible_data(broken: list[tuple[Factor, Array]]) -> None:
    for factor in (factor for factor, _ in broken if not factor.value.variables):
        raise ValueError(
            f"the density of {factor.origin} is zero or NaN wherever a chain starts: its data or "
            "its fixed parameters are outside the range that its distribution allows"
        )


def _require_inside(joint: Joint, state: State) -> None:
    for name, value in state.items():
        variable = joint.variables[name]
        if not (allowed := inside(variable, value)).all():
            raise ValueError(
                f"impossible start: {name} cannot be {value.ravel()[~allowed][0]:g}, given the "
                "model and its data"
            )


def require_possible(joint: Joint, state: State) -> None:
    _require_inside(joint, state)
    if broken := _broken_rows(joint, state):
        raise ValueError(f"impossible start: {_impossible(joint, broken)}; set initvals")


def find_start(
    joint: Joint,
    rng: np.random.Generator,
    given: State | None = None,
    strategies: Mapping[str, str] | None = None,
) -> State:
    """A state of positive probability in which the `given` variables have those values.

    Variables with `strategies` start where PyMC's words for them say, if that is possible.
    Elements that break a row are moved until none does (Moser and Tardos, 2010).
    """
    given, strategies = given or {}, strategies or {}
    _require_inside(joint, given)
    variables, graphs = joint.variables, joint.graphs
    state = confined(variables, candidate(graphs, rng, given, strategies=strategies), rng)
    for name in (name for name in variables if graphs.is_ordered(name) and name not in given):
        state[name] = in_order(joint, name, state, rng)
    jittered = [name for name in variables if name not in {*given, *strategies}]
    state |= {name: _within_its_prior(joint, name, state) for name in jittered}
    for name in jittered:
        state[name] = _moderated(joint, name, state, rng)
    for name in (name for name in graphs.lattices if name not in given):
        state[name] = anywhere(variables[name], rng).reshape(variables[name].shape)
    # Latent presence and survival are repaired at once by setting them to one.
    ends, shrinks = ["upper", "lower"], 3
    for attempt in range(_MOST_REPAIRS):
        if not (broken := _broken_rows(joint, state)):
            return _with_informed_labels(joint, state, jittered, rng)
        movable = [variable for name, variable in variables.items() if name not in given]
        if not (blamed := blame(broken, movable)):
            _require_possible_data(broken)
            raise ValueError(f"impossible start: {_impossible(joint, broken)}")
        if attempt % 2 == 0 and meet_equations(joint, state, broken, movable, rng):
            continue
        if ends:
            if not push(state, blamed, ends[0]):
                ends.pop(0)
            continue
        if shrinks and not any(variable.discrete for variable in blamed):
            # A jitter of one is too much for a coefficient whose predictor is large.
            state = drawn_in(joint, state, [variable.name for variable in blamed], given)
            shrinks -= 1
            continue
        if attempt % 8 and any(variable.discrete for variable in blamed):
            blamed = {variable: mask for variable, mask in blamed.items() if variable.discrete}
        fresh = confined(variables, candidate(graphs, rng, given), rng)
        for variable, mask in blamed.items():
            name = variable.name
            if graphs.is_curved(name) or (graphs.is_ordered(name) and attempt % 2):
                state[name] = in_order(joint, name, state | {name: fresh[name]}, rng)
                continue
            wide = anywhere(variable, rng, spread=10 ** rng.uniform(-1, 1 + attempt / 40))
            new = fresh[name].ravel() if rng.random() < 0.3 else wide
            chosen = mask & (rng.random(variable.size) < 0.5)
            state[name] = np.where(chosen, new, state[name].ravel()).reshape(variable.shape)
    raise ValueError(f"found no possible start: {_impossible(joint, broken)}; set initvals")


def _with_informed_labels(
    joint: Joint, state: State, names: Collection[str], rng: np.random.Generator
) -> State:
    """Draw labels given the other starts, so that they keep what the priors say of classes.

    They stay random if a class would be nearly empty, as when vague priors start far from the data.
    """
    for name, variable in joint.variables.items():
        count = variable.upper.max(initial=0) - variable.lower.min(initial=0) + 1
        is_labels = variable.discrete and count <= min(_MOST_CLASSES, variable.size / 4)
        if name not in names or not is_labels or (site := _site_apart(joint, variable)) is None:
            continue
        values = np.arange(variable.lower.min(), variable.upper.max() + 1)
        candidates = np.clip(values[:, None], variable.lower, variable.upper)
        density = Flat(site.element, site.density.expr, (variable.size,))
        try:
            weights = np.array([joint.evaluate(density, state | {name: x}) for x in candidates])
        except IndexError:
            continue
        noisy = np.nan_to_num(weights, nan=-np.inf) + rng.gumbel(size=weights.shape)
        labels = candidates[noisy.argmax(axis=0), np.arange(variable.size)]
        informed = state | {name: labels.reshape(variable.shape)}
        is_spread = (labels == values[:, None]).mean(axis=1).min() > 0.1 / values.size
        if is_spread and not _broken_rows(joint, informed):
            state = informed
    return state


def _site_apart(joint: Joint, variable: Variable) -> Site | None:
    """A conditional with independent elements: the full one, or that without a linking prior."""

    def derive() -> Site | None:
        if (site := joint.site(variable)).independent:
            return site
        children = [f for f in joint.blanket(variable) if f.origin != variable.name]
        return site if (site := Site(variable, children)).independent else None

    return joint.remember(("site apart", variable), derive)


def _within_its_prior(joint: Joint, name: str, state: State) -> Array:
    """A jittered value, drawn in until it is no further out than its prior would put it.

    Informative priors are often what tells classes apart, and a wider start could swap them.
    """
    variable, value = joint.variables[name], state[name]
    prior = prior_of(variable, joint.factors)
    if variable.discrete or name in joint.graphs.with_parts or joint.graphs.is_ordered(name):
        return value
    if any(f.is_constraint or f.value.variables != {variable} for f in prior):
        return value
    density, only = joint.remember(("prior", name), lambda: Density.of(prior)), {name: variable}
    centre = joint.remember("centre", lambda: central_state(joint))[name]
    least = density_at(density, only, {name: centre}) - variable.size
    for _ in range(0 if joint.graphs.is_curved(name) and not variable.simplex else 20):
        if density_at(density, only, {name: value}) >= least:
            break
        value = (value + centre) / 2
    return value


def _moderated(joint: Joint, name: str, state: State, rng: np.random.Generator) -> Array:
    """A positive value near one in place of an extreme one, if the model much prefers that.

    PyMC starts a LogNormal at its mean, which may be a million times its median. From there a
    first sweep can throw a hierarchy far into a funnel.
    """
    x, value, graphs = joint.variables[name], state[name], joint.graphs
    is_positive = (x.lower == SMALLEST).all() and (x.upper == LARGEST).all()
    if not is_positive or graphs.has_initval(name) or (abs(np.log(value)) < 3).all():
        return value
    options = value, np.exp(rng.uniform(-1, 1, x.shape))
    density = joint.remember(("blanket", name), lambda: Density.of(joint.blanket(x)))
    try:
        old, new = (density_at(density, joint.variables, state | {name: v}) for v in options)
    except IndexError:
        return value
    return options[1] if np.isfinite(new) and not old > new - 10 * x.size else value
