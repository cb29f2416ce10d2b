"""Costlier moves that join a plan on probation, for the variables that Gibbs updates can stall."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import partial

from custom_steps.planning.costs import reads_per_sweep, slow_function
from custom_steps.planning.draft import Draft, Stage
from custom_steps.steps.base import Step
from custom_steps.steps.collapsed import (
    Collapsed,
    CollapsedGaussian,
    Collapsing,
    integrated_out,
)
from custom_steps.steps.conjugate import Conjugate
from custom_steps.steps.enumeration import Enumerate
from custom_steps.steps.gaussian import Gaussian, system_of
from custom_steps.steps.interweaving import Rescale
from custom_steps.steps.network import JointDiscrete, network_of
from custom_steps.steps.slice import BlockSlice, Slice
from custom_steps.steps.summing import CollapsedLabels, CollapsedNetwork, summed_out
from custom_steps.steps.watching import ON_PROBATION
from custom_steps.structure.factors import Declined, involving, prior_of
from custom_steps.symbolic.expressions import Variable, unique

_MOST_PARAMETERS = 20
_MOST_ROWS_PER_ELEMENT = 20


def plan_collapsed_moves(draft: Draft) -> None:
    for step in draft.steps:
        variables = step.variables(draft.structure)
        with contextlib.suppress(Declined):
            if type(step) is Gaussian:
                _scales_of_a_block(draft, variables)
            elif type(step) is Conjugate and variables[0].size > 1:
                _parameters_of_a_prior(draft, variables[0])
            elif isinstance(step, JointDiscrete) and network_of(draft.structure, variables).size:
                _parameters_of_latents(draft, CollapsedNetwork, step, variables)
            elif type(step) in (Enumerate, Slice, Collapsed) and _is_many_integers(variables[0]):
                summed_out(draft.structure, variables[0])
                _parameters_of_latents(draft, CollapsedLabels, step, variables[:1])


def _is_many_integers(variable: Variable) -> bool:
    return variable.discrete and variable.size > 1


def _add(
    draft: Draft, kind: type[Collapsing], own: Sequence[Variable], partners: Sequence[Variable]
) -> bool:
    small = 0 < sum(variable.size for variable in own) <= _MOST_PARAMETERS
    if not small or slow_function(draft.structure.factors, own):
        return False
    conditional = f"without {', '.join(partner.name for partner in partners)}"
    step = partial(kind, partners=len(partners), on_probation=True)
    draft.add(Stage.RIDGES, step, [*own, *partners], conditional, ON_PROBATION)
    return True


def _rescaled(draft: Draft, effects: Sequence[Variable]) -> list[Variable]:
    """The scales that are interwoven with some effects."""
    pairs = [step.variables(draft.structure) for step in draft.steps if isinstance(step, Rescale)]
    return list(unique(scale for effect, scale in pairs if effect in effects))


def _scales_of_a_block(draft: Draft, block: list[Variable]) -> None:
    _, latents = system_of(draft.structure, block)
    if not latents:
        _add(draft, CollapsedGaussian, _rescaled(draft, block), block)


def _parameters_of_a_prior(draft: Draft, partner: Variable) -> None:
    structure = draft.structure
    slices = [step for step in draft.steps if isinstance(step, Slice | BlockSlice)]
    scalars = [v for step in slices for v in step.variables(structure) if v.size == 1]
    prior, rescaled = prior_of(partner, structure.factors), _rescaled(draft, [partner])
    if own := [v for v in scalars if involving(prior, [v]) and not (v.discrete or v in rescaled)]:
        factors = integrated_out(structure, partner)
        if max(reads_per_sweep(v, factors) for v in own) <= _MOST_ROWS_PER_ELEMENT * partner.size:
            _add(draft, Collapsed, own, [partner])


def _parameters_of_latents(
    draft: Draft, kind: type[Collapsing], usual: Step, latents: Sequence[Variable]
) -> None:
    blanket = draft.structure.blanket(*latents)
    own = [v for v in draft.variables if not v.discrete and involving(blanket, [v])]
    if _add(draft, kind, own, latents):
        usual.relieved_of = [latent.name for latent in latents]
