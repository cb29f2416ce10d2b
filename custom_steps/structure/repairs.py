"""Ways to mend a start that breaks some rows of the density."""

from collections.abc import Iterable

import numpy as np

from custom_steps.structure.derivatives import design
from custom_steps.structure.factors import Factor
from custom_steps.structure.incidence import incidence
from custom_steps.structure.joint import Joint
from custom_steps.structure.states import State, candidate, confined, substitution
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, Array, Variable
from custom_steps.symbolic.rewriting import evaluate

_MOST_ROUNDS = 100


def blame(broken: list[tuple[Factor, Array]], variables: list[Variable]) -> dict[Variable, Array]:
    """For each variable, the elements that broken rows read."""
    blamed: dict[Variable, Array] = {}
    for variable in variables:
        for factor, rows in broken:
            if variable in factor.value.variables:
                pattern = incidence(factor.value, factor.rows, variable)
                read = np.ones(variable.size, dtype=bool) if pattern is None else rows @ pattern
                blamed[variable] = blamed.get(variable, False) | read
    return blamed


def push(state: State, blamed: dict[Variable, Array], end: str) -> bool:
    """Move blamed binary elements to one of their bounds. True if any moved."""
    moved = False
    for variable, mask in blamed.items():
        if variable.is_binary:
            new = np.where(mask, getattr(variable, end), state[variable.name].ravel())
            moved |= bool((new != state[variable.name].ravel()).any())
            state[variable.name] = new.reshape(variable.shape)
    return moved


def central_state(joint: Joint, given: State | None = None) -> State:
    """PyMC's default start, within the variables' bounds."""
    rng = np.random.default_rng(0)
    default = candidate(joint.graphs, rng, given, dispersed=False)
    return confined(joint.variables, default, rng)


def drawn_in(joint: Joint, state: State, names: Iterable[str], given: State | None = None) -> State:
    """The state with some real variables a thousand times nearer to PyMC's default start."""
    centre = central_state(joint, given)
    reals = [name for name in names if not joint.variables[name].discrete]
    return state | {name: centre[name] + 1e-3 * (state[name] - centre[name]) for name in reals}


def in_order(joint: Joint, name: str, state: State, rng: np.random.Generator) -> Array:
    """A value with its ties broken. PyMC's default for an ordered variable may be all ties."""
    coordinates = joint.evaluate(joint.chart(name).forward.flat, state)
    if np.isfinite(coordinates).all():
        return state[name]
    gaps = rng.uniform(-1, 1, coordinates.shape) - np.log(coordinates.shape[-1])
    return joint.decoded(name, np.where(np.isfinite(coordinates), coordinates, gaps), state)


def meet_equations(
    joint: Joint,
    state: State,
    broken: list[tuple[Factor, Array]],
    movable: list[Variable],
    rng: np.random.Generator,
) -> bool:
    """Share out what counts lack of their fixed totals. True if any of them moved."""
    for factor, rows in broken:
        if not (factor.is_constraint and factor.value.op == "eq"):
            continue
        excess = alg.subtract(*factor.value.args)
        counts = [x for x in movable if x.discrete and x in excess.variables]
        for x in (counts[i] for i in rng.permutation(len(counts))):
            slopes = design(excess, factor.rows, x)
            if slopes is None or slopes[1] != ONE:
                continue
            values, old = state[x.name].flatten(), state[x.name]
            gaps = evaluate(substitution(joint.variables, state), excess, factor.rows)
            for row in np.flatnonzero(rows):
                entries = slopes[0][[row]]
                _share_out(x, values, entries.indices, entries.data, -gaps[row], rng)
            state[x.name] = values.reshape(x.shape)
            if (state[x.name] != old).any():
                return True
    return False


def _share_out(
    x: Variable, values: Array, at: Array, slopes: Array, amount: float, rng: np.random.Generator
) -> None:
    """Change a weighted sum of some elements by up to `amount`, within their bounds."""
    at, slopes = at[slopes != 0], slopes[slopes != 0]
    for _ in range(_MOST_ROUNDS):
        signs = np.sign(amount * slopes)
        room = np.where(signs > 0, x.upper[at] - values[at], values[at] - x.lower[at])
        weights = np.minimum(room, abs(values[at]) + 1) * (abs(slopes) <= abs(amount))
        if not weights.any():
            return
        count = abs(amount) // abs(slopes[weights > 0]).max()
        change = signs * np.minimum(rng.multinomial(count, weights / weights.sum()), room)
        values[at] += change
        amount -= change @ slopes
