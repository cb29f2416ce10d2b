"""Tell a discrete element that is stuck from one that is simply certain, by its conditional."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from custom_steps.audit.densities import OurDensity
from custom_steps.compiler.routines import STATUS, Routine
from custom_steps.structure.incidence import incidence, reads_per_row
from custom_steps.structure.model import Structure
from custom_steps.structure.states import State
from custom_steps.symbolic.expressions import Array, Variable

_MOVES_EXPECTED = 20  # A right step would have made so many.
_SWEEPS_TO_ADAPT, _SWEEPS_TO_RETURN = 10, 300


def stuck_elements(
    ours: OurDensity, x: Variable, still: Array, states: Sequence[State], draws: int
) -> list[int]:
    """Those of the `still` elements that should have moved in so many draws, or that cannot."""
    stuck = []
    for i in still:
        chances = np.array([_chance_of_moving(ours, x, i, state) for state in states])
        is_locked = np.isnan(chances).all() and _is_tied_to_others(ours.structure, x, i)
        if is_locked or np.nan_to_num(chances).mean() * draws > _MOVES_EXPECTED:
            stuck.append(int(i))
    return stuck


def _neighbours(ours: OurDensity, x: Variable, i: int, state: State) -> list[tuple[float, State]]:
    """The possible states with another value of one element, with their relative log densities."""
    now, here, found = state[x.name].flat[i], ours(state), []
    reach = 8 if x.upper[i] - x.lower[i] <= 8 else 1
    for value in np.arange(max(x.lower[i], now - reach), min(x.upper[i], now + reach) + 1):
        moved = state | {x.name: state[x.name].copy()}
        moved[x.name].flat[i] = value
        if value != now and np.isfinite(gap := ours(moved) - here):
            found.append((gap, moved))
    return found


def _chance_of_moving(ours: OurDensity, x: Variable, i: int, state: State) -> float:
    """NaN if no other value nearby is possible."""
    gaps = [gap for gap, _ in _neighbours(ours, x, i, state)]
    return special.expit(special.logsumexp(gaps)) if gaps else np.nan


def stays_away(
    ours: OurDensity,
    x: Variable,
    i: int,
    state: State,
    others: Sequence[Routine],
    own: Sequence[Routine],
) -> bool:
    """Whether an element that is moved by force stays there, once the `others` have adapted to it.

    Its conditional is then just as certain of another value, and so tells us nothing.
    """
    if not (neighbours := _neighbours(ours, x, i, state)):
        return False
    ours.load(max(neighbours, key=lambda pair: pair[0])[1])
    memory = ours.memory
    adapting, moving = ([memory.link(routine) for routine in group] for group in (others, own))
    for sweep in range(_SWEEPS_TO_ADAPT + _SWEEPS_TO_RETURN):
        for step in adapting if sweep < _SWEEPS_TO_ADAPT else (*moving, *adapting):
            step(True)
        if memory[STATUS][0] or memory[x][i] == state[x.name].flat[i]:
            memory[STATUS][0] = 0  # A fault means that the other value is absurd.
            return False
    return True


def _is_tied_to_others(structure: Structure, x: Variable, i: int) -> bool:
    """Whether it shares a hard constraint with other elements, and might move if they did."""
    for factor in structure.blanket(x):
        if factor.is_constraint or not factor.value.finite:
            pattern = incidence(factor.value, factor.rows, x)
            rows = slice(None) if pattern is None else pattern[:, [i]].nonzero()[0]
            if (reads_per_row(factor, factor.value.variables)[rows] > 1).any():
                return True
    return False
