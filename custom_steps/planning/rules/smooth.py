"""Rules for real variables that have no exact draw."""

from __future__ import annotations

from collections.abc import Iterator

from custom_steps import updates
from custom_steps.planning import constants
from custom_steps.planning.candidates import Candidate, Stage
from custom_steps.planning.constants import Mixing
from custom_steps.planning.survey import Group, Survey, reads
from custom_steps.steps.foreign import NUTS
from custom_steps.structure.factors import Declined
from custom_steps.structure.gaussian import is_unbounded
from custom_steps.structure.links import links_of
from custom_steps.symbolic.expressions import Variable, unique
from custom_steps.updates import Move
from custom_steps.updates.metrics import Metric


def single_variables(survey: Survey) -> Iterator[Candidate]:
    for x in survey.reals:
        note = survey.reason([x]) if x in survey.inexact else ""
        passes = Mixing.SLICED if survey.is_separable(x) else 2 * Mixing.ENTANGLED
        yield survey.offer(x, updates.Slice(), passes, note=note)
        if x in survey.inexact and _is_effect(survey, x):
            residuals, is_linear = survey.structure.site(x).residuals, _is_linear(survey, [x])
            is_informed = reads(x, residuals) >= constants.ROWS_PER_SITE * x.size
            if is_linear or (is_informed and not any(f.is_constraint for f in residuals)):
                stage = Stage.LOCATIONS if is_linear else Stage.PARAMETERS
                yield survey.offer(x, updates.Newton(), Mixing.SINGLE, stage, note=note)


def blocks(survey: Survey) -> Iterator[Candidate]:
    """Joint moves: of all that are linked, of those that are no effects, and of their two kinds."""
    fixed = [x for x in survey.inexact if not _is_effect(survey, x)]
    linear = [x for x in fixed if _is_linear(survey, [x])]
    sets = survey.inexact, fixed, linear, [x for x in fixed if x not in linear]
    for group in map(list, unique(tuple(group) for xs in sets for group in survey.linked(xs))):
        if sum(x.size for x in group) > 1:
            note = survey.reason(group)
            stage = Stage.LOCATIONS if set(group) & set(linear) else Stage.PARAMETERS
            for move, passes in joint_moves(survey, group):
                yield survey.offer(group, move, passes, stage, note=note)
            yield survey.offer(group, NUTS(), Mixing.JOINT, stage, note=note)
            if len(group) > 1:
                yield survey.offer(group, updates.Slice(), 4 * Mixing.ENTANGLED, note=note)


def joint_moves(
    survey: Survey, group: Group, *, is_collapsed: bool = False, is_alone: bool = True
) -> Iterator[tuple[Move, float]]:
    """The moves that could take some reals at once, each with the passes that it would need."""
    n, blanket = sum(x.size for x in group), survey.structure.blanket(*group)
    names = {x.name for x in group}
    rows = sum(f.rows.size for f in blanket if f.origin not in names and not f.is_constraint)
    # A hierarchy's curvature changes with its scales, so no fixed metric fits it well.
    is_linear = not is_collapsed and _is_linear(survey, group)
    is_hierarchy = not is_collapsed and any(
        (x.size > 1 and survey.has_parents(x)) or (_is_effect(survey, x) and not is_linear)
        for x in group
    )
    if n <= constants.MOST_PROPOSED:
        # Acceptance falls with each element, and where other variables move the density about.
        is_steady = not is_hierarchy and (is_collapsed or survey.conditional(*group).is_closed)
        passes = constants.PASSES_PER_PROPOSED ** (n - 5) * (1 if is_steady else Mixing.SINGLE)
        yield updates.Independence(), min(passes, 4 * n)
    crowding = constants.ROWS_FOR_NORMALITY * n / max(rows, 1)
    steps = min(1.5 + crowding if is_linear else 2.5 + 2 * crowding, constants.PATH_STEPS)
    has_funnel = is_collapsed or is_hierarchy or any(map(survey.has_parents, group))
    climbs = is_linear or (crowding <= 1 and not has_funnel)
    limit = {} if is_alone and not climbs else {"most_steps": constants.SHORT_PATH_LIMIT}
    metrics: dict[type[Metric], float] = {
        updates.Dense if n <= constants.MOST_DENSE else updates.Diagonal: steps
    }
    if is_hierarchy or is_collapsed:
        metrics = dict.fromkeys(metrics, constants.PATH_STEPS)
    if is_linear and (
        is_hierarchy if n <= constants.MOST_DENSE else any(map(survey.is_field, group))
    ):
        metrics[updates.Sparse] = steps / 2
    for metric, typical in metrics.items():
        move = updates.Hamiltonian(metric, typical, climbs=climbs, **limit)
        yield move, Mixing.JOINT


def _is_linear(survey: Survey, group: Group) -> bool:
    """Whether the variables enter through linear predictors, so that their density is concave."""
    try:
        links_of(group, survey.structure.factors)
    except Declined:
        return False
    return all(map(is_unbounded, group))


def _is_effect(survey: Survey, x: Variable) -> bool:
    """Whether a variable is independent elements that are many, or that share a prior to learn."""
    return x.size > (1 if survey.has_parents(x) else 3) and survey.is_separable(x)
