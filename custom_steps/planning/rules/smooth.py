"""Rules for real variables that have no exact draw."""

from collections.abc import Iterator
from dataclasses import replace

from custom_steps import updates
from custom_steps.planning import constants
from custom_steps.planning.candidates import Candidate, Stage
from custom_steps.planning.constants import Mixing
from custom_steps.planning.survey import Group, Survey, reads
from custom_steps.steps.foreign import NUTS
from custom_steps.structure.derivatives import degree
from custom_steps.structure.factors import Declined, prior_of
from custom_steps.structure.gaussian import is_unbounded
from custom_steps.structure.links import links_of
from custom_steps.symbolic.expressions import Variable, unique
from custom_steps.updates import Labels, Move, Target
from custom_steps.updates.exact.enumeration import FEW_VALUES, Choices
from custom_steps.updates.metrics import Metric


def single_variables(survey: Survey) -> Iterator[Candidate]:
    for x in survey.reals:
        note = survey.reason([x]) if x in survey.inexact else ""
        passes = Mixing.SLICED if survey.is_separable(x) else Mixing.LAST_RESORT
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
            waits = _waiting(survey, group)
            for move, passes in joint_moves(survey, group):
                yield survey.offer(group, move, waits * passes, stage, note=note)
            yield survey.offer(group, NUTS(), waits * Mixing.JOINT, stage, note=note)
            if len(group) > 1:
                yield survey.offer(group, updates.Slice(), Mixing.LAST_RESORT, note=note)


def _waiting(survey: Survey, group: Group) -> float:
    """The factor by which a joint move of some variables falls short of independent draws."""
    has_arrays = any(x.size > 1 for x in group)
    if has_arrays and not (_is_linear(survey, group) or _is_tangled(survey, group)):
        return Mixing.ENTANGLED  # It is blind to the linear terms that other moves can use.
    is_held = _shares_data(survey, group) or _has_a_funnel(survey, group)
    return Mixing.SINGLE if is_held else Mixing.JOINT


def whole_groups(survey: Survey) -> Iterator[Candidate]:
    """All linked reals at once, even those with exact draws, and without any labels among them."""
    arrays = [x for x in survey.variables if x.discrete and x.size > 1]
    for group in survey.linked([*survey.reals, *arrays]):
        reals, labels = ([x for x in group if x.discrete == kind] for kind in (False, True))
        inexact, target = [x for x in reals if x in survey.inexact], Target(reals)
        # In a centred hierarchy, exact draws reach the neck of a funnel where a path would not.
        if inexact in ([], group) or any(map(survey.has_parents, reals)):
            continue
        if labels and survey.is_separable(*labels) and Choices(*labels).count <= FEW_VALUES:
            target = target.without(labels, Labels)
        elif not labels and _is_tangled(survey, reals):
            yield survey.offer(target, updates.Slice(), Mixing.LAST_RESORT)
        else:
            continue
        for move, passes in joint_moves(survey, reals, is_collapsed=bool(labels)):
            # A mixture's parts can change places, which leaves independent proposals stuck.
            if isinstance(move, updates.Hamiltonian) or not _is_an_index(survey, labels):
                yield survey.offer(target, move, passes, note=survey.reason(reals))


def _is_an_index(survey: Survey, labels: Group) -> bool:
    nodes = (node for factor in survey.structure.blanket(*labels) for node in factor.value.walk())
    return any(axis.selector is not None for node in nodes for axis in node.axes)


def _is_tangled(survey: Survey, group: Group) -> bool:
    """Whether its arrays are more than the terms of a generalised linear model."""
    arrays = [x for x in group if x.size > 1 and (x in survey.inexact or is_unbounded(x))]
    if survey.is_slow([x for x in group if x.size == 1]):
        return True
    try:
        links_of(arrays, survey.structure.factors)
    except Declined:
        return True
    return False


def _has_a_funnel(survey: Survey, group: Group) -> bool:
    """Whether it holds both an array and a scale of that array's prior."""
    priors = (f for x in group if x.size > 1 for f in prior_of(x, survey.structure.blanket(x)))
    return any(
        len(f.value.variables.intersection(group)) > 1 and degree(f.value, group) > 2
        for f in priors
    )


def _shares_data(survey: Survey, group: Group) -> bool:
    """Whether other variables meet these in the density of some data, other than as a scale."""
    observed = (f for f in survey.structure.blanket(*group) if f.origin not in survey.graphs.rvs)
    others = {x for f in observed for x in f.value.variables}.difference(group)
    return any(x.size > 1 or x in survey.inexact for x in others if x in survey.variables)


def joint_moves(
    survey: Survey, group: Group, *, is_collapsed: bool = False, is_alone: bool = True
) -> Iterator[tuple[Move, float]]:
    """The moves that could take some reals at once, each with the passes that it would need."""
    n, is_linear = sum(x.size for x in group), not is_collapsed and _is_linear(survey, group)
    # A hierarchy's curvature changes with its scales, so no fixed metric fits it well.
    arrays = (x for x in group if x.size > 1 and not is_collapsed)
    is_hierarchy = any(
        survey.has_parents(x) or (_is_effect(survey, x) and not is_linear) for x in arrays
    )
    if n <= constants.MOST_PROPOSED:
        # Acceptance falls with each element, and where other variables move the density about.
        is_steady = not is_hierarchy and (is_collapsed or survey.conditional(*group).is_closed)
        passes = constants.PASSES_PER_PROPOSED ** (n - constants.EASILY_PROPOSED)
        yield (
            updates.Independence(),
            min(passes * (1 if is_steady else Mixing.SINGLE), Mixing.ENTANGLED),
        )
    crowding = constants.ROWS_FOR_NORMALITY * n / max(_rows_of_data(survey, group), 1)
    fewest, more = constants.CONCAVE_PATH if is_linear else constants.OTHER_PATH
    steps = min(fewest + more * crowding, constants.PATH_STEPS)
    is_rough = is_collapsed or is_hierarchy
    climbs = is_linear or not (is_rough or crowding > 1 or any(map(survey.has_parents, group)))
    rough_steps = constants.PATH_STEPS if is_linear else constants.ROUGH_PATH
    metric = fixed_metric(group) if climbs else updates.LowRank
    path = updates.Hamiltonian(metric, rough_steps if is_rough else steps, climbs=climbs)
    if climbs or not is_alone:
        path = replace(path, most_steps=constants.SHORT_PATH_LIMIT)
    yield path, Mixing.JOINT
    linked = [x for x in group if survey.has_parents(x) and not survey.is_separable(x)]
    is_sparse = any(map(survey.is_field, group)) or (linked and n <= constants.MOST_DENSE)
    if is_linear and is_sparse:  # This metric knows the priors, so only the data bend a path.
        yield replace(path, metric=updates.Sparse, typical_steps=steps / 2), Mixing.JOINT


def fixed_metric(group: Group) -> type[Metric]:
    return updates.Dense if sum(x.size for x in group) <= constants.MOST_DENSE else updates.LowRank


def _rows_of_data(survey: Survey, group: Group) -> int:
    names, blanket = {x.name for x in group}, survey.structure.blanket(*group)
    return sum(f.rows.size for f in blanket if f.origin not in names and not f.is_constraint)


def _is_linear(survey: Survey, group: Group) -> bool:
    """Whether the variables enter through linear predictors, so that their density is concave."""
    try:
        links_of(group, survey.structure.factors)
    except Declined:
        return False
    return all(map(is_unbounded, group))


def _is_effect(survey: Survey, x: Variable) -> bool:
    """Whether a variable is independent elements that are many, or that share a prior to learn."""
    return x.size >= (
        2 if survey.has_parents(x) else constants.FEWEST_EFFECTS
    ) and survey.is_separable(x)
