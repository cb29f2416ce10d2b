"""Rules that let a chain reach the whole support: point masses, far parts, gates and angles."""

from collections.abc import Iterator

from custom_steps import updates
from custom_steps.planning import constants
from custom_steps.planning.barren import can_be_drawn
from custom_steps.planning.candidates import Candidate, Stage
from custom_steps.planning.constants import Mixing
from custom_steps.planning.survey import Survey
from custom_steps.structure.factors import Factor, involving, prior_of
from custom_steps.symbolic.expressions import Variable
from custom_steps.updates.moves.prior_proposals import is_label

_JUMPS = {"lt", "le", "eq", "ne", "sign", "floor", "ceil", "trunc", "rint"}


def atoms(survey: Survey) -> Iterator[Candidate]:
    for name in survey.with_atoms:
        words = {"conditional": "with proposals from the prior", "note": "it has point masses"}
        yield survey.offer(name, updates.Slice(), Mixing.SLICED, Stage.PARAMETERS, **words)


def predictions(survey: Survey) -> Iterator[Candidate]:
    if survey.barren:
        note = "no observed descendant"
        yield survey.offer(
            list(survey.barren), updates.Forward(), stage=Stage.PREDICTIONS, note=note
        )


def angles(survey: Survey) -> Iterator[Candidate]:
    """Only a slice passes from one end of an angle's range to the other."""
    for x in survey.reals:
        if survey.graphs.is_circular(x.name) and (x.size > 1 or [x] not in survey.blocks):
            yield survey.supplement(x, updates.Slice(), conditional="around the circle")


def switched_blocks(survey: Survey) -> Iterator[Candidate]:
    """A discrete variable may change a block's spread abruptly. Slices follow that at once."""
    for block in survey.blocks:
        if set(block) <= set(survey.inexact) and 1 < sum(x.size for x in block) <= constants.FEW:
            blanket = survey.structure.blanket(*block)
            is_switched = any(x.discrete for f in blanket for x in f.value.variables)
            if is_switched and not (
                survey.is_separable(*block) and block[0].size >= constants.FEWEST_EFFECTS
            ):
                yield survey.supplement(block, updates.Slice(), constants.SLICED_SHARE)


def prior_proposals(survey: Survey) -> Iterator[Candidate]:
    graphs = survey.graphs
    updated = {x for block in survey.blocks for x in block if x.name not in survey.barren}
    latent = [x for x in survey.structure.variables.values() if x in updated and x.dtype is float]
    for head in latent:
        name, gated = head.name, _gated_by(survey, head, latent)
        is_mixture = name in graphs.with_parts and name not in graphs.atoms
        if (gated or is_mixture) and (is_label(graphs, head) or _has_draws(survey, head)):
            why = "switches the others" if gated else "is a mixture, whose parts may lie far apart"
            yield survey.supplement([head, *gated], updates.PriorProposal(), note=f"{name} {why}")
            # Data lower the acceptance of deeper draws, but without them these may hold it still.
            deeper = _with_descendants(survey, [head, *gated], latent) if gated else [head]
            if 0 < len(deeper) - 1 - len(gated) <= constants.LONGEST_PROPOSED_CHAIN:
                yield survey.supplement(deeper, updates.PriorProposal(), note=f"{name} {why}")


def _with_descendants(
    survey: Survey, own: list[Variable], latent: list[Variable]
) -> list[Variable]:
    members = own[:1]
    for x in latent[latent.index(own[0]) + 1 :]:
        descends = involving(prior_of(x, survey.structure.blanket(x)), members)
        members += [x] * (x in own or bool(descends and _has_draws(survey, x)))
    return members


def _has_draws(survey: Survey, x: Variable) -> bool:
    whole, name = survey.whole, x.name
    return whole.remember(
        ("has draws", name),
        lambda: not whole.graphs.is_zero_sum(name) and can_be_drawn(whole, name),
    )


def _gated_by(survey: Survey, head: Variable, latent: list[Variable]) -> list[Variable]:
    """The latent children that it switches and is updated apart from, and those they rule out."""
    structure = survey.structure
    jumps = is_label(structure.graphs, head) or head.name in structure.graphs.with_parts
    nodes = (node for factor in structure.blanket(head) for node in factor.value.walk())
    if not (jumps or any(node.op in _JUMPS for node in nodes)):
        return []
    # A joint draw of discrete values crosses every gap. A joint move of reals is still a small one.
    together = {x for block in survey.blocks if head in block and head.discrete for x in block}
    direct: list[Variable] = []
    gated: list[Variable] = []
    for child in latent[latent.index(head) + 1 :]:
        prior = prior_of(child, structure.blanket(child))
        can_fail = [factor for factor in prior if factor.is_constraint or not factor.value.finite]
        own = involving(prior, [head])
        is_switched = own and (jumps or any(_has_threshold(f, head, child) for f in own))
        is_direct = bool(is_switched) and child not in together
        if (is_direct or involving(can_fail, gated)) and _has_draws(survey, child):
            direct, gated = direct + [child] * is_direct, [*gated, child]
    return gated if len(gated) - len(direct) <= constants.LONGEST_PROPOSED_CHAIN else direct


def _has_threshold(factor: Factor, parent: Variable, child: Variable) -> bool:
    """Whether a child's density jumps as its parent moves, as in Poisson(30 * (x > 0))."""
    return any(
        node.op in _JUMPS
        and parent in node.variables
        and child not in node.variables
        # A real variable equals no given value, unless another jump makes it do so.
        and (parent.discrete or node.op not in ("eq", "ne"))
        for node in factor.value.walk()
    )
