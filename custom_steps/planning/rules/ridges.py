"""Supplements for variables that would crawl along a ridge if they were only updated in turn."""

from collections.abc import Iterator
from functools import partial

from custom_steps import updates
from custom_steps.kernels.packing import LARGEST
from custom_steps.planning import constants
from custom_steps.planning.candidates import Candidate
from custom_steps.planning.constants import Mixing
from custom_steps.planning.rules.smooth import joint_moves
from custom_steps.planning.survey import Group, Survey
from custom_steps.structure.factors import involving, prior_of
from custom_steps.structure.gaussian import is_quadratic, is_unbounded
from custom_steps.structure.symmetries import Symmetry, rescaling, shifting
from custom_steps.symbolic.expressions import Variable, unique
from custom_steps.updates import Conjugate, Draw, Gaussian, Labels, Network, Target
from custom_steps.updates.target import SymmetryOf


def interweaving(survey: Survey) -> Iterator[Candidate]:
    """For each effect that is updated apart from its scale, or from coefficients that it mimics."""
    for effect in survey.reals:
        for kind in (shifting, rescaling):
            if (found := _symmetry(survey, effect, kind)) is not None:
                target = Target(list(found.moved)).along(kind)
                # Where the data pin a centred effect down, the main steps alone do better.
                is_doubtful = found.centred or survey.moves_together(*found.moved)
                offer = partial(survey.supplement, target, on_trial=is_doubtful)
                yield offer(Draw(Gaussian), passes=Mixing.JOINT)
                yield offer(updates.Slice(), passes=Mixing.SLICED)


def _symmetry(survey: Survey, effect: Variable, kind: SymmetryOf) -> Symmetry | None:
    movable = [x for x in survey.reals if not (x.simplex or survey.structure.is_curved(x.name))]
    if effect not in movable or effect.size == 1 or (effect.upper < LARGEST).any():
        return None
    # A joint move follows a straight ridge, but not a funnel, unless it goes without the effect.
    is_funnel = kind is rescaling and effect in survey.inexact
    others = (x for x in movable if x != effect)
    apart = [x for x in others if is_funnel or not survey.moves_together(effect, x)]
    found = survey.structure.remember(
        (kind, effect, *apart), lambda: kind(effect, apart, survey.structure.factors)
    )
    return None if found is None or survey.is_slow(list(found.moved)) else found


def wider_moves(survey: Survey) -> Iterator[Candidate]:
    """Trials of parameters without their partners, or else of all linked reals at once."""
    targets = [target for block in survey.blocks for target in _collapsed(survey, block)]
    helped = {name for target in targets for name in target.moved}
    groups = [group for group in survey.linked(survey.reals) if _may_crawl(survey, group, helped)]
    groups += [g for g in _coefficients(survey, helped) if g not in groups]
    for target in (*targets, *map(Target, groups)):
        own = [survey.structure.variables[name] for name in target.variables]
        if own and not survey.is_slow(own):
            moves = joint_moves(survey, own, is_collapsed=bool(target.partners), is_alone=False)
            for move, passes in moves:
                trial = survey.supplement(target, move, 0.0, on_trial=True, passes=passes)
                if any(x.size > constants.FEW and x.name not in target.moved for x in survey.reals):
                    trial.reschedule(best_time=constants.SLOWEST_OF_MANY)
                yield trial


def _coefficients(survey: Survey, helped: set[str]) -> list[Group]:
    """Linked coefficients that are updated apart, such as a Weibull regression's and its shape."""
    few = [x for x in survey.inexact if x.size <= constants.FEW and not survey.has_parents(x)]
    groups = survey.linked([x for x in few if x.name not in helped])
    return [g for g in groups if any(x.size > 1 for x in g) and not survey.moves_together(*g)]


def _collapsed(survey: Survey, block: Group) -> Iterator[Target]:
    """The parameters of a block that a main step draws, with that block integrated out."""
    structure, integers = survey.structure, [x for x in block if x.discrete]
    if (
        integers == block
        and sum(x.size for x in integers) > 1
        and integers[0].name not in survey.graphs.lattices
    ):
        own = [x for x in survey.reals if involving(structure.blanket(*integers), [x])]
        is_alone = survey.is_separable(*integers)
        yield Target(own).without(integers, Labels if is_alone else Network)
    elif set(block) <= set(survey.reals).difference(survey.inexact):
        found = (_symmetry(survey, x, rescaling) for x in block)
        scales = unique(list(symmetry.moved)[1] for symmetry in found if symmetry)
        if not (survey.is_separable(*block) or block[0].simplex):
            if scales and _is_cheap(survey, block):
                yield Target(scales).without(block, Gaussian)
            return
        (x,), scalars = block, (v for v in survey.inexact if v.size == 1 and v not in scales)
        own = [v for v in scalars if involving(prior_of(x, structure.factors), [v])]
        if own and x.size > 1:
            yield Target(own).without(x, Gaussian if is_unbounded(x) else Conjugate)


def _is_cheap(survey: Survey, block: Group) -> bool:
    """Whether a factorisation costs less than a path along the gradient would."""
    found = survey.exact(Gaussian, *block)
    path = constants.PATH_STEPS * survey.conditional(*block).operations
    return found is not None and found.system.operations <= path


def _may_crawl(survey: Survey, group: Group, helped: set[str]) -> bool:
    """Whether a joint move could help, where exact draws and the other supplements may not."""
    blanket, unbounded = survey.structure.blanket(*group), list(filter(is_unbounded, group))
    blocks = [block for block in survey.gaussian_groups if block[0] in group]
    is_remedied = is_quadratic(unbounded, blanket) or any(x.name in helped for x in group)
    is_remedied &= all(x.name in helped for x in survey.inexact if x in group)
    is_remedied &= all(
        _is_cheap(survey, block) for block in blocks if survey.moves_together(*block)
    )
    # Slow mixing beside discrete variables is more likely their doing, and no fixed metric follows
    # a field as its scale changes. Short multivariate rows are no such field.
    is_open = any(not factor.value.variables <= set(group) for factor in blanket)
    fields = (x for x in group if survey.is_field(x))
    rows = (survey.graphs.drawn_together(x.name, x.shape) for x in fields)
    is_hopeless = is_open or any(not 1 < length <= constants.FEW for length in rows)
    return not (is_remedied or is_hopeless or survey.moves_together(*group))
