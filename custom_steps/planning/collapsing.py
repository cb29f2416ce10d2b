"""Costlier moves that join a plan on probation, for the variables that Gibbs updates can stall."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from custom_steps.planning.costs import reads_per_sweep, slow_function
from custom_steps.planning.draft import Draft, Stage
from custom_steps.steps.collapsed import (
    Collapsed,
    CollapsedGaussian,
    CollapsedLabels,
    Collapsing,
    integrated_out,
    summed_out,
)
from custom_steps.steps.conjugate import Conjugate
from custom_steps.steps.enumeration import Enumerate
from custom_steps.steps.gaussian import Gaussian, system_of
from custom_steps.steps.slice import BlockSlice, Slice
from custom_steps.structure.factors import Declined, involving
from custom_steps.symbolic.expressions import Variable

_MOST_PARAMETERS = 20


def plan_collapsed_moves(draft: Draft) -> None:
    for step in draft.steps:
        variables = step.variables(draft.structure)
        with contextlib.suppress(Declined):
            if type(step) is Gaussian:
                _scales_of_a_block(draft, variables)
            elif type(step) is Conjugate and variables[0].size > 1:
                _parameters_of_a_prior(draft, variables[0])
            elif type(step) is Enumerate and variables[0].size > 1:
                _parameters_of_a_mixture(draft, variables[0])


def _add(
    draft: Draft, kind: type[Collapsing], own: Sequence[Variable], partners: Sequence[Variable]
) -> None:
    small = 0 < sum(variable.size for variable in own) <= _MOST_PARAMETERS
    if small and not slow_function(draft.structure.factors, own):
        conditional = f"slice without {', '.join(partner.name for partner in partners)}"
        note = "runs only if tuning shows slow mixing"
        settings = {"partners": len(partners), "on_probation": True}
        draft.add(Stage.RIDGES, kind, [*own, *partners], conditional, note, **settings)


def _scales_of_a_block(draft: Draft, block: list[Variable]) -> None:
    if not system_of(draft.structure, block)[1]:
        rescaled = [step.names for step in draft.steps if step.kind == "Rescale"]
        names = {scale for effect, scale in rescaled if draft.structure.variables[effect] in block}
        curved = draft.structure.is_curved
        _add(
            draft,
            CollapsedGaussian,
            [v for v in draft.variables if v.name in names and not curved(v.name)],
            block,
        )


def _parameters_of_a_prior(draft: Draft, partner: Variable) -> None:
    prior = [factor for factor in draft.structure.factors if factor.origin == partner.name]
    sliced = {
        name for step in draft.steps if isinstance(step, Slice | BlockSlice) for name in step.names
    }
    own = [
        v
        for v in draft.variables
        if v.name in sliced and v.size == 1 and not v.discrete and involving(prior, [v])
    ]
    if own and not any(
        step.kind == "Rescale" and partner.name in step.names for step in draft.steps
    ):
        factors = integrated_out(draft.structure, partner)
        if sum(reads_per_sweep(variable, factors) for variable in own) <= 20 * partner.size * len(
            own
        ):
            _add(draft, Collapsed, own, [partner])


def _parameters_of_a_mixture(draft: Draft, labels: Variable) -> None:
    blanket = draft.structure.blanket(labels)
    own = [v for v in draft.variables if not v.discrete and involving(blanket, [v])]
    if own:
        summed_out(draft.structure, labels)
        _add(draft, CollapsedLabels, own, [labels])
