"""Find the variables that no data inform, which can be drawn from their priors."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from pymc.distributions.truncated import TruncatedRV
from pymc.exceptions import TruncationError

from custom_steps.graphs import interpreter
from custom_steps.graphs.dependence import is_op
from custom_steps.structure.model import Structure


def barren_variables(structure: Structure, names: Collection[str]) -> dict[str, set[str]]:
    """Those of the named variables whose descendants are all barren, each with its ancestors."""
    graphs = structure.graphs
    barren: list[str] = []
    for name in reversed(structure.variables):
        is_free = name in names and name not in structure.narrowed
        if is_free and _is_leaf(structure, name, barren) and can_be_drawn(structure, name):
            barren.insert(0, name)
    ancestors: dict[str, set[str]] = {}
    for name in barren:
        parents = graphs.parents(graphs.prior(name))
        ancestors[name] = set(parents).union(*(ancestors.get(parent, ()) for parent in parents))
    return ancestors


def _is_leaf(structure: Structure, name: str, barren: Collection[str]) -> bool:
    """Whether the variable enters only its own density and those of barren variables."""
    return all(
        factor.origin == name
        or (
            factor.origin in barren
            # A check on a child's parameters confines the parent, so it must stay.
            and (
                not factor.is_constraint
                or structure.variables[factor.origin] in factor.value.variables
            )
        )
        for factor in structure.blanket(structure.variables[name])
    )


def can_be_drawn(structure: Structure, name: str) -> bool:
    if not (graphs := structure.graphs).is_generative(name):
        return False
    state = structure.probes()[0]
    values = {x: np.asarray(state[other], x.dtype) for other, x in graphs.values.items()}
    try:
        (draw,) = interpreter.evaluate([graphs.prior(name)], values)
    except (NotImplementedError, ValueError, AssertionError, TruncationError):
        return False
    # PyMC inverts a truncated distribution's CDF, which may round to one in a far tail.
    return not is_op(graphs.rvs[name], TruncatedRV) or bool(np.isfinite(draw).all())
