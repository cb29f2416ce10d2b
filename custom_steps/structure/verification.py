"""Hold a term's factors, after every simplification, against PyMC's own log density."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from custom_steps.graphs.interpreter import Compiled, Program
from custom_steps.structure.factors import Density
from custom_steps.structure.states import State, density_at, drawn_in

if TYPE_CHECKING:
    from custom_steps.structure.model import Structure


def agrees_with_pymc(structure: Structure, name: str, states: Sequence[State]) -> bool:
    """Whether the two differ by a constant over some possible states."""
    inputs, graph = list(structure.graphs.values.values()), structure.graphs.terms[name].sum()
    density = Density.of([factor for factor in structure.factors if factor.origin == name])

    def gaps(pymc: Callable[..., list[Any]], states: Sequence[State]) -> tuple[float, float]:
        """The spread of the differences, and how much of it rounding could explain."""
        ours = np.array([density_at(density, structure.variables, state) for state in states])
        arguments = [[np.asarray(state[x.name], x.dtype) for x in inputs] for state in states]
        theirs = np.array([pymc(*values)[0] for values in arguments], dtype=float)
        with np.errstate(invalid="ignore"):
            return np.ptp(ours - theirs), 1e-5 + 1e-6 * np.ptp(ours) + 1e-10 * abs(theirs).max()

    plain = Program(inputs, [graph])
    for pymc in (
        plain,
        Compiled(inputs, [graph], in_python=True),
    ):  # Only the second is stabilised.
        gap, rounding = gaps(pymc, states)
        if gap <= rounding < np.inf:
            return True
    if np.isfinite(gap):
        return False
    # PyMC's arithmetic can overflow at a dispersed state where ours does not.
    gap, rounding = gaps(
        plain, [drawn_in(structure, state, structure.variables) for state in states]
    )
    return bool(gap <= rounding < np.inf)
