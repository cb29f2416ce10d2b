"""The constants that sampling can ignore and a marginal likelihood cannot."""

from collections.abc import Collection, Sequence

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from custom_steps.audit.densities import OurDensity, opinions
from custom_steps.distributions import IsingRV
from custom_steps.graphs.declarations import density_name, is_event
from custom_steps.graphs.dependence import is_op
from custom_steps.graphs.priors import is_improper, is_normalised, whole_distribution
from custom_steps.structure.model import Structure
from custom_steps.structure.states import State
from custom_steps.tempering.path import Path


def require_known_constants(model: pm.Model, vouched: Collection[str]) -> None:
    """Raise unless each term is a distribution's whole density, or the user says that it is."""
    stated = {density_name(rv.name) for rv in model.free_RVs}
    terms = {x.name: x for x in (*model.basic_RVs, *model.potentials) if x.name not in stated}
    for name in (name for name in vouched if name not in terms):
        raise ValueError(f"normalised names {name}, which is none of {list(terms)}")
    for name, term in terms.items():
        dist = whole_distribution(term)
        if is_improper(dist):
            raise ValueError(
                f"{name} has an improper distribution, so the model has no marginal likelihood"
            )
        if is_op(dist, IsingRV):
            raise ValueError(f"{name} is an Ising lattice, whose density has an unknown constant")
        if not (name in vouched or is_event(term) or is_normalised(dist)):
            kind = "a Potential" if term in model.potentials else "a custom density"
            raise ValueError(
                f"{name} is {kind}, whose constant is unknown, and the evidence depends on it. If "
                "it is the whole log probability of some data or of its variable, with every "
                f"constant, say so with normalised=[{name!r}]"
            )


def require_known_reference(structure: Structure) -> None:
    """Raise unless the reference has the prior's integral, times those of its stand-ins.

    A transform can cut a prior short, as an order does. That constant cancels, so long as the
    reference keeps the prior and all that it depends on.
    """
    graphs, path = structure.graphs, Path.of(structure)
    replaced = {graphs.rvs[name] for name in path.stand_ins}
    unknown = {factor.origin for factor in path.limits}
    unknown |= structure.narrowed - path.stand_ins.keys() - path.absent
    unknown |= set(filter(structure.is_curved, path.stand_ins))
    for name, rv in graphs.rvs.items():
        is_cut = graphs.transform(name) and not graphs.has_default_transform(name)
        if name in unknown or (is_cut and not replaced.isdisjoint(ancestors([rv]))):
            raise ValueError(
                f"the prior of {name} has an unknown constant: a transform or a point mass shapes "
                "it, and it or a parent is also custom, or confined by the data"
            )


def log_constant(ours: OurDensity, states: Sequence[State]) -> float:
    """What turns the ratio of a ladder's ends into the evidence.

    That is the stand-ins' integral, and whatever PyMC's terms have that our factors have dropped.
    """
    structure, path = ours.structure, Path.of(ours.structure)
    total = sum(stand_in.log_integral() for stand_in in path.stand_ins.values())
    values = [ours.terms(state) for state in states]
    for name in sorted(path.raised):
        for pymc in opinions(structure, structure.graphs.terms[name]):
            gaps = [pymc(x).sum() - terms[name] for x, terms in zip(states, values, strict=True)]
            if np.isfinite(gaps).all():
                break
        else:
            raise ValueError(f"PyMC's density of {name} is not finite at draws of the posterior")
        total += float(np.median(gaps))
    return total
