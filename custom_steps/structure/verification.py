"""Hold a term's factors, after every simplification, against PyMC's own log density."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from custom_steps.graphs.interpreter import Compiled, Program
from custom_steps.structure.factors import Density
from custom_steps.structure.starts import State, density_at, drawn_in

if TYPE_CHECKING:
    from custom_steps.structure.model import Structure


def agrees_with_pymc(structure: Structure, name: str, states: Sequence[State]) -> bool:
    """Whether the two differ by a constant over some possible states."""
    inputs, graph = list(structure.graphs.values.values()), structure.graphs.terms[name].sum()
    density = Density.of([factor for factor in structure.factors if factor.origin == name])

    def agrees(pymc: Callable[..., list[Any]], states: Sequence[State]) -> bool:
        ours = np.array([density_at(density, structure.variables, state) for state in states])
        theirs = np.array([pymc(*(np.asarray(s[x.name], x.dtype) for x in inputs))[0] for s in states])
        with np.errstate(invalid="ignore"):
            return bool(np.ptp(ours - theirs) <= 1e-4 + 1e-7 * np.ptp(ours) + 1e-10 * abs(ours).max())

    # Unless stabilised, and sometimes even then, PyMC's arithmetic overflows at a dispersed state.
    plain, stabilised = Program(inputs, [graph]), Compiled(inputs, [graph], in_python=True)
    return (
        agrees(plain, states)
        or agrees(stabilised, states)
        or agrees(plain, [drawn_in(structure, state, structure.variables) for state in states])
    )
