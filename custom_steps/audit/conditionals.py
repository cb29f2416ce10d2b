"""Hold the conditionals that we derived against the density, at states that the chains visited."""

from collections.abc import Callable, Sequence

import numpy as np

from custom_steps.audit.arithmetic import TOLERANCE, Mismatch
from custom_steps.audit.densities import OurDensity, rounding_error
from custom_steps.structure.model import CONDITIONAL, Structure
from custom_steps.structure.sites import Site
from custom_steps.structure.states import State, substitution
from custom_steps.symbolic.expressions import Expr, Read, Variable
from custom_steps.symbolic.rewriting import at_state, evaluate

type LogDensity = Callable[[State], float]

_MOST_STATES = 3


def audit_conditional(
    ours: OurDensity,
    seen: Structure,
    variables: Sequence[Variable],
    given: Callable[[State], LogDensity],
    states: Sequence[State],
    one_element: bool = False,
) -> None:
    """Raise unless the conditional `given` a state changes as the density does.

    `seen` is the structure that the step works on, and the conditional takes its states.
    """
    origins = {factor.origin for factor in seen.blanket(*variables)}

    def model(state: State) -> float:
        return sum(value for name, value in ours.terms(state).items() if name in origins)

    def as_seen(state: State) -> State:
        whole = ours.structure
        charts = {n: whole.chart(n) for n, x in seen.variables.items() if x != whole.variables[n]}
        return state | {n: whole.evaluate(chart.forward.flat, state) for n, chart in charts.items()}

    for state, other in zip(states[1:_MOST_STATES], states, strict=False):
        changed = {x.name: other[x.name] for x in variables}
        if one_element:
            (x,) = variables
            if x != ours.structure.variables[x.name]:
                return  # A zero-sum variable's coordinates are no elements of a state.
            is_first = (other[x.name] != state[x.name]).ravel().argmax() == np.arange(x.size)
            changed = {x.name: np.where(is_first.reshape(x.shape), other[x.name], state[x.name])}
        before, after = model(state), model(state | changed)
        if np.isfinite(ours(state | changed)):
            conditional = given(as_seen(state))
            found = conditional(as_seen(state)), conditional(as_seen(state | changed))
            rounding = 1e-9 * max(map(abs, (before, after, *found)))
            excess = abs((after - before) - (found[1] - found[0])) - TOLERANCE - rounding
            if excess > 0 and excess > rounding_error(ours.structure, origins, state):
                names = [x.name for x in variables]
                problem = f"our conditional of {', '.join(names)} differs from the model's"
                raise Mismatch(problem, [(CONDITIONAL, name) for name in names])


def audit_elements(
    ours: OurDensity,
    seen: Structure,
    site: Site,
    log_kernel: Callable[[Expr], Expr],
    states: Sequence[State],
) -> None:
    """The same for a conditional of each element, given as a function of its value."""
    x = site.variable
    new = x.within(x.lower, x.upper)
    density = log_kernel(Read(new, site.element.index))

    def given(state: State) -> LogDensity:
        rest = substitution(seen.variables, state)(density)
        return lambda at: float(evaluate(at_state({new: at[x.name]}), rest, site.element).sum())

    audit_conditional(ours, seen, [x], given, states, one_element=not site.independent)
