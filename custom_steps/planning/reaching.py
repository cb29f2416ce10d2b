"""Rules that let a chain reach the whole support: point masses, far parts, gates and angles."""

from __future__ import annotations

from custom_steps.planning.barren import can_be_drawn
from custom_steps.planning.draft import Draft, Stage
from custom_steps.steps.enumeration import Choices
from custom_steps.steps.prior_proposals import PriorProposal
from custom_steps.steps.slice import Slice
from custom_steps.structure.factors import involving, prior_of
from custom_steps.symbolic.expressions import Variable

_MOST_VALUES = 24  # Of a switch or a label. A variable with more is a count.


def plan_atoms(draft: Draft) -> None:
    """Only a slice knows about point masses, so no other rule may see their variables."""
    for variable in [v for v in draft.open if v.name in draft.structure.graphs.atoms]:
        note = "it has point masses"
        draft.add(Stage.PARAMETERS, Slice, [variable], "with proposals from the prior", note)
        draft.variables.remove(variable)


def plan_angles(draft: Draft) -> None:
    """Only a slice passes from one end of an angle's range to the other."""
    sliced = {name for step in draft.steps if isinstance(step, Slice) for name in step.names}
    for x in draft.variables:
        if draft.structure.graphs.is_circular(x.name) and x.name not in sliced:
            draft.add(Stage.RIDGES, Slice, [x], "around the circle")


def plan_prior_proposals(draft: Draft) -> None:
    structure = draft.structure
    latent = [v for v in structure.variables.values() if any(v in block for block in draft.blocks)]
    for head in latent:
        name, gated = head.name, _gated_by(draft, head, latent)
        if name in structure.graphs.with_parts:
            is_needed = gated or name not in structure.graphs.atoms
            if is_needed and can_be_drawn(draft.whole, name):
                note = f"{name} is a mixture, whose parts may lie far apart"
                draft.add(Stage.RIDGES, PriorProposal, [head, *gated], note=note)
        elif (
            gated and head.discrete and head.dtype is float and Choices(head).count <= _MOST_VALUES
        ):
            note = f"{name} changes together with what it switches"
            draft.add(Stage.RIDGES, PriorProposal, [head, *gated], note=note)


def _gated_by(draft: Draft, head: Variable, latent: list[Variable]) -> list[Variable]:
    """The latent children that are updated apart from it, and those that they can rule out."""
    structure = draft.structure
    if not (head.discrete or head.name in structure.graphs.with_parts):
        return []
    together = {variable for block in draft.blocks if head in block for variable in block}
    gated: list[Variable] = []
    for child in latent[latent.index(head) + 1 :]:
        prior = prior_of(child, structure.factors)
        can_fail = [factor for factor in prior if factor.is_constraint or not factor.value.finite]
        is_gated = (involving(prior, [head]) and child not in together) or involving(
            can_fail, gated
        )
        is_plain = child.dtype is float and not structure.graphs.is_zero_sum(child.name)
        if is_gated and is_plain and can_be_drawn(draft.whole, child.name):
            gated.append(child)
    return gated
