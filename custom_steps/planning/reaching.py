"""Rules that let a chain reach the whole support: point masses, far parts, gates and angles."""

from __future__ import annotations

from custom_steps.planning.barren import can_be_drawn
from custom_steps.planning.draft import Draft, Stage
from custom_steps.steps.prior_proposals import PriorProposal, is_label
from custom_steps.steps.slice import Slice
from custom_steps.structure.factors import Factor, involving, prior_of
from custom_steps.symbolic.expressions import Variable

_JUMPS = {"lt", "le", "eq", "ne", "sign", "floor", "ceil", "trunc", "rint"}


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
    graphs = draft.structure.graphs
    updated = {variable for block in draft.blocks for variable in block}
    latent = [x for x in draft.structure.variables.values() if x in updated and x.dtype is float]
    for head in latent:
        name, gated = head.name, _gated_by(draft, head, latent)
        is_mixture = name in graphs.with_parts and name not in graphs.atoms
        if (gated or is_mixture) and (is_label(graphs, head) or _has_draws(draft, head)):
            why = "switches the others" if gated else "is a mixture, whose parts may lie far apart"
            draft.add(Stage.RIDGES, PriorProposal, [head, *gated], note=f"{name} {why}")
            # Data lower the acceptance of deeper draws, but without them these may hold it still.
            if (deeper := _with_descendants(draft, [head, *gated], latent)[1:]) != gated and gated:
                draft.add(Stage.RIDGES, PriorProposal, [head, *deeper], note=f"{name} {why}")


def _with_descendants(draft: Draft, own: list[Variable], latent: list[Variable]) -> list[Variable]:
    members = own[:1]
    for x in latent[latent.index(own[0]) + 1 :]:
        descends = involving(prior_of(x, draft.structure.factors), members)
        members += [x] * (x in own or bool(descends and _has_draws(draft, x)))
    return members


def _has_draws(draft: Draft, x: Variable) -> bool:
    return not draft.structure.graphs.is_zero_sum(x.name) and can_be_drawn(draft.whole, x.name)


def _gated_by(draft: Draft, head: Variable, latent: list[Variable]) -> list[Variable]:
    """The latent children that it switches and is updated apart from, and those they rule out."""
    structure = draft.structure
    jumps = is_label(structure.graphs, head) or head.name in structure.graphs.with_parts
    # A joint draw of discrete values crosses every gap. A joint move of reals is still a small one.
    together = {x for block in draft.blocks if head in block and head.discrete for x in block}
    gated: list[Variable] = []
    for child in latent[latent.index(head) + 1 :]:
        prior = prior_of(child, structure.factors)
        can_fail = [factor for factor in prior if factor.is_constraint or not factor.value.finite]
        own = involving(prior, [head])
        is_switched = own and (jumps or any(_has_threshold(f, head, child) for f in own))
        if (is_switched and child not in together) or involving(can_fail, gated):
            gated += [child] * _has_draws(draft, child)
    return gated


def _has_threshold(factor: Factor, parent: Variable, child: Variable) -> bool:
    """Whether a child's density jumps as its parent moves, as in Poisson(30 * (x > 0))."""
    return any(
        node.op in _JUMPS and parent in node.variables and child not in node.variables
        for node in factor.value.walk()
    )
