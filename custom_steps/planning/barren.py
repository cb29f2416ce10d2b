"""Find the variables that no data inform, which can be drawn from their priors."""

from collections.abc import Collection

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.truncated import TruncatedRV
from pymc.exceptions import TruncationError

from custom_steps.graphs.dependence import is_op
from custom_steps.graphs.interpreter import Program, is_truncated_count, untruncated
from custom_steps.structure.model import Structure

_FAR_TAIL = 1e-3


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
    prior, values = graphs.prior(name), list(graphs.values.values())
    try:
        Program(values, [prior])(*graphs.arguments(structure.probes()[0]))
    except NotImplementedError, ValueError, AssertionError, TruncationError:
        return False
    if not is_op(prior, TruncatedRV) or is_truncated_count(prior.owner):
        return True
    # PyMC draws by rejection or inverts the CDF, and both fail in a far tail.
    base, (lower, upper) = untruncated(prior.owner), prior.owner.inputs[-2:]
    ends = (pt.full_like(base, end, dtype="float64") for end in (lower, upper))
    cdfs = Program(values, [pt.exp(pm.logcdf(base, end, warn_rvs=False)) for end in ends])
    below = (cdfs(*graphs.arguments(state)) for state in structure.probes())
    return not any(((1 - low < _FAR_TAIL) | (high < _FAR_TAIL)).any() for low, high in below)
