"""Check that a distribution is a variable's full conditional."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from custom_steps.audit.densities import OurDensity
from custom_steps.graphs.random_variables import Distribution
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels.packing import LARGEST
from custom_steps.structure.factors import Declined, Density
from custom_steps.structure.model import Structure
from custom_steps.structure.states import State, density_at
from custom_steps.symbolic.expressions import Array, Flat, Variable

_DRAWS = 4
_REACHES = (-12, -3, 3, 12)  # In units of the distance between draws.


def _log_density(
    structure: Structure, conditional: Distribution
) -> tuple[Flat, Callable[[State, Array], float]]:
    def lowered() -> tuple[Variable, Flat]:
        new = structure.variables[conditional.name].within(-LARGEST, LARGEST)
        lowering = structure.lowering({conditional.value: Tensor.reading(new, new.shape)})
        return new, lowering(conditional.logp().sum()).flat

    new, logp = structure.remember(conditional, lowered)
    return logp, lambda state, value: float(structure.evaluate(logp, state, {new: value}))


def audit_distribution(
    ours: OurDensity, conditional: Distribution, states: Sequence[State]
) -> None:
    """Check it at each visited state, between the value there and that in the next."""
    structure, name = ours.structure, conditional.name
    _, log_density = _log_density(structure, conditional)
    for state, other in zip(states, [*states[1:], states[0]], strict=True):
        _check_changes(structure, name, state, ours, log_density, state[name], [other[name]])


def check_conditional(structure: Structure, conditional: Distribution) -> None:
    name, variable = conditional.name, structure.variables[conditional.name]
    logp, log_density = _log_density(structure, conditional)
    if variable in logp.value.variables:
        raise Declined(
            f"the conditional for {name} depends on {name} itself. It would redraw elements that "
            "depend on each other as if they were independent: give their joint conditional, or "
            "use a step that updates them in turn"
        )
    rng = np.random.default_rng(0)
    density = partial(density_at, Density.of(structure.blanket(variable)), structure.variables)
    for state in structure.probes():
        draws = [_off_the_bounds(variable, conditional.draw(state, rng)) for _ in range(_DRAWS)]
        for draw in draws:
            if not np.isfinite(density(state | {name: draw})):
                problem = f"it draws {short(draw)}, which the model does not allow"
                raise _wrong(structure, variable, state, problem)
        others = [*draws[1:], *far_values(structure, variable, state, draws)]
        _check_changes(structure, name, state, density, log_density, draws[0], others)


def _check_changes(
    structure: Structure,
    name: str,
    state: State,
    density: Callable[[State], float],
    log_density: Callable[[State, Array], float],
    start: Array,
    others: Iterable[Array],
) -> None:
    """Raise unless the conditional changes as the model does, from `start` to each of `others`."""
    variable, conditional = structure.variables[name], partial(log_density, state)

    def model(value: Array) -> float:
        return density(state | {name: value})

    first = model(start), conditional(start)
    for value in others:
        if not np.isfinite(theirs := model(value)):
            continue
        if (ours := conditional(value)) == -np.inf:
            problem = f"its support is too narrow: the model allows {short(value)}, and it does not"
            raise _wrong(structure, variable, state, problem)
        expected, found = theirs - first[0], ours - first[1]
        rounding = 1e-11 * max(abs(theirs), abs(ours), *map(abs, first))
        if not abs(found - expected) <= 1e-6 * (1 + abs(expected)) + rounding:
            problem = (
                f"from {name} = {short(start)} to {short(value)}, its log density changes by "
                f"{found:.6g} but the model's by {expected:.6g}"
            )
            raise _wrong(structure, variable, state, problem)


def _wrong(structure: Structure, variable: Variable, state: State, problem: str) -> ValueError:
    neighbours = {v for factor in structure.blanket(variable) for v in factor.value.variables}
    names = [name for name, v in structure.variables.items() if v in neighbours - {variable}]
    given = ", ".join(f"{name} = {short(state[name])}" for name in names)
    return Declined(
        f"the conditional for {variable.name} is wrong{given and ' at ' + given}: {problem}"
    )


def _off_the_bounds(variable: Variable, draw: Array) -> Array:
    inside = np.clip(draw.ravel(), variable.lower, variable.upper).reshape(variable.shape)
    return np.where(
        np.isclose(draw, inside, rtol=1e-12, atol=1e-12) | np.isposinf(draw), inside, draw
    )


def far_values(
    structure: Structure, variable: Variable, state: State, draws: list[Array]
) -> Iterator[Array]:
    """Values that the conditional seldom gives, or never if its support is too narrow."""
    yield from (probe[variable.name] for probe in structure.probes())
    if structure.is_curved(variable.name) or variable.simplex:
        return
    lower, upper = (ends.reshape(variable.shape) for ends in (variable.lower, variable.upper))
    spread = np.maximum(np.ptp(draws, axis=0), variable.discrete)
    for step in [*(reach * spread for reach in _REACHES), *([-1, 1] if variable.discrete else [])]:
        edge = np.max(draws, axis=0) if np.all(step >= 0) else np.min(draws, axis=0)
        # A real value stops short of a bound, where densities lose their precision.
        margin = 0 if variable.discrete else 1e-3
        value = np.clip(
            edge + step, lower + margin * (edge - lower), upper - margin * (upper - edge)
        )
        yield value
        if (
            variable.size > 1
        ):  # Moving every element may break a constraint that moving one would not.
            yield np.where(
                np.arange(variable.size).reshape(variable.shape) == 0, value, state[variable.name]
            )


def short(value: Array) -> str:
    return np.array2string(np.asarray(value), precision=4, threshold=6, edgeitems=2).replace(
        "\n", ""
    )
