"""Rules for variables that enter a density through linear predictors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from custom_steps.planning.costs import reads_per_sweep
from custom_steps.planning.draft import Draft, Stage, linked_groups
from custom_steps.planning.gradients import has_usable_gradient
from custom_steps.steps.collapsed import CollapsedGaussian
from custom_steps.steps.foreign import NUTS
from custom_steps.steps.gaussian import Gaussian, system_of
from custom_steps.steps.newton import Newton, NewtonField, surrogate_of
from custom_steps.steps.newton_sites import NewtonSites
from custom_steps.structure.derivatives import degree, partials
from custom_steps.structure.factors import Declined, Factor, involving, prior_of
from custom_steps.structure.gaussian import GaussianSystem, is_unbounded, require_quadratic
from custom_steps.structure.links import Link, links_of
from custom_steps.structure.sites import Site
from custom_steps.symbolic.expressions import Const, Variable

# Factorising may cost this many passes over the data before separate updates are better.
_FACTORISATION_PRICE = 6
_TRIVIAL_OPERATIONS = 3000
_MOST_OPERATIONS, _PASSES_OF_NUTS = 5e6, 60  # A dearer factorisation than both loses to NUTS.
_MOST_COEFFICIENTS = 60
_MOST_DENSE = 200
_MOST_SHARED = 5
_FEW = 10  # Up to this many elements are coefficients rather than an effect or a field.
_MOST_TRIALS_PER_ROW = 3  # A Polya-Gamma draw costs one for each trial.
_ROWS_FOR_NORMALITY = 30  # For each coefficient.
_TRIALS_PER_EFFECT = 8  # With so many, an effect is nearly normal without latent variables.
_MOST_INDICATOR_OPERATIONS = 3e8

type Requirement = Callable[[Sequence[Variable], Sequence[Factor]], object]


def _largest_sets(draft: Draft, require: Requirement) -> list[list[Variable]]:
    """Greedy groups of open variables that meet a requirement together. A product splits them."""
    structure = draft.structure

    def admit(members: list[Variable], variable: Variable) -> bool:
        try:
            require([*members, variable], structure.factors)
        except Declined:
            return False
        members.append(variable)
        return True

    sets: list[list[Variable]] = []
    for variable in draft.open:
        if is_unbounded(variable) and not structure.is_curved(variable.name):
            new: list[Variable] = []
            if not any(admit(members, variable) for members in sets) and admit(new, variable):
                sets.append(new)
    groups = []
    for k, members in enumerate(sets):
        # A later set also takes what it can of earlier ones, as a slope does its intercept.
        widened = list(members)
        for variable in (v for earlier in sets[:k] for v in earlier if v.size <= _MOST_SHARED):
            admit(widened, variable)
        linked = linked_groups(widened, structure.factors)
        groups += [group for group in linked if set(group) & set(members)]
    return groups


def _is_separable(draft: Draft, variable: Variable) -> bool:
    return draft.structure.site(variable).independent


def _is_worth_factorising(draft: Draft, group: list[Variable], system: GaussianSystem) -> bool:
    passes = sum(reads_per_sweep(variable, draft.structure.factors) for variable in group)
    return system.operations <= _TRIVIAL_OPERATIONS + _FACTORISATION_PRICE * passes


def _affordable_block(draft: Draft, group: list[Variable]) -> list[Variable]:
    """The group, less the large effects that would fill in its factor, as crossed ones do."""
    while len(group) > 1 or (group and not _is_separable(draft, group[0])):
        separable = [v for v in group if v.size > 1 and _is_separable(draft, v)]
        try:
            system, _ = system_of(draft.structure, group)
            if not separable or _is_worth_factorising(draft, group, system):
                return group
        except Declined as reason:
            if not separable:
                draft.reasons |= dict.fromkeys(group, str(reason))
                return []
        group = [variable for variable in group if variable not in separable]
    return []


def plan_gaussian_blocks(draft: Draft) -> None:
    for group in _largest_sets(draft, require_quadratic):
        if not (block := _affordable_block(draft, group)):
            continue
        if _is_dearer_than_nuts(draft, block):
            draft.add(Stage.LOCATIONS, NUTS, block, note="too dense to factorise in every sweep")
        elif others := _indicators(draft, block) or _field_scales(draft, block):
            names = ", ".join(variable.name for variable in others)
            conditional = f"{names} without the rest, then multivariate Normal"
            collapsed = partial(CollapsedGaussian, partners=len(block))
            draft.add(Stage.LOCATIONS, collapsed, [*others, *block], conditional)
        else:
            draft.add(Stage.LOCATIONS, Gaussian, block, "multivariate Normal")


def _is_dearer_than_nuts(draft: Draft, block: Sequence[Variable]) -> bool:
    structure = draft.structure
    system, _ = system_of(structure, block)
    passes = sum(reads_per_sweep(variable, structure.factors) for variable in block)
    is_dear = system.operations > max(_MOST_OPERATIONS, _PASSES_OF_NUTS * passes)
    is_real = not any(variable.discrete for variable in structure.variables.values())
    return is_dear and is_real and has_usable_gradient(structure, [v.name for v in block])


def _scaling(draft: Draft, block: Sequence[Variable]) -> list[Variable]:
    """The open variables that enter the block's precision."""
    squares = [f for f in draft.structure.blanket(*block) if degree(f.value, block) == 2]
    return [v for v in draft.open if v not in block and involving(squares, [v])]


def _indicators(draft: Draft, block: Sequence[Variable]) -> list[Variable]:
    """Binary variables that switch the block's elements on and off."""
    system, _ = system_of(draft.structure, block)
    most = min(system.size, _MOST_INDICATOR_OPERATIONS / (system.operations + system.assembly.nnz))
    return [v for v in _scaling(draft, block) if v.is_binary and v.size <= most]


def _field_scales(draft: Draft, block: Sequence[Variable]) -> list[Variable]:
    """The scalars that a smooth field, such as a random walk, would hold almost still."""

    def is_field(variable: Variable) -> bool:
        prior = prior_of(variable, draft.structure.factors)
        return variable.size > _FEW and not Site(variable, prior).independent

    scalars = [v for v in _scaling(draft, block) if v.size == 1 and not v.discrete]
    return scalars if any(map(is_field, block)) else []


def plan_linear_models(draft: Draft) -> None:
    """Logit, probit and log-linear models."""
    structure = draft.structure
    for group in _largest_sets(draft, links_of):
        links, _ = links_of(group, structure.factors)
        if not links:
            continue
        if _suits_augmentation(group, links) and _affordable_block(draft, group) == group:
            latents = "Polya-Gamma" if links[0].op == "softplus" else "latent normals"
            draft.add(Stage.LOCATIONS, Gaussian, group, f"multivariate Normal, given {latents}")
            continue
        linked = [v for v in group if links_of([v], structure.factors)[0]]
        fixed = [v for v in linked if not _is_effect(draft, v)]
        for effect in (v for v in linked if v not in fixed):
            draft.add(Stage.LOCATIONS, NewtonSites, [effect], note=_stopped_by(draft, [effect]))
        for members in linked_groups(fixed, structure.factors):
            size = sum(variable.size for variable in members)
            if size > 1 and _is_sparse(draft, members):
                draft.add(Stage.LOCATIONS, NewtonField, members, note=_stopped_by(draft, members))
            elif 1 < size <= _MOST_DENSE:
                draft.add(Stage.LOCATIONS, Newton, members, note=_stopped_by(draft, members))


def _is_sparse(draft: Draft, variables: Sequence[Variable]) -> bool:
    """Whether a block holds a field or an effect with a scale, and is cheap to factorise anew."""
    factors = draft.structure.factors
    priors = [factor for v in variables if v.size > _FEW for factor in prior_of(v, factors)]
    size = sum(variable.size for variable in variables)
    if size <= _MOST_DENSE and all(len(factor.value.variables) == 1 for factor in priors):
        return False
    try:
        system, _ = surrogate_of(draft.structure, variables)
    except Declined:
        return False
    return size <= _MOST_DENSE or _is_worth_factorising(draft, list(variables), system)


def _stopped_by(draft: Draft, variables: Sequence[Variable]) -> str:
    return f"not conjugate: {links_of(variables, draft.structure.factors)[0][0].factor}"


def _is_effect(draft: Draft, variable: Variable) -> bool:
    """Whether a variable is independent elements that are many, or whose scale is to be learnt."""
    factors = draft.structure.factors
    links, _ = links_of([variable], factors)
    centred = any(factor.value.variables != {variable} for factor in prior_of(variable, factors))
    scaled = any(p.slope.variables for link in links for p in partials(link.predictor, [variable]))
    return variable.size > (1 if centred or scaled else _FEW) and _is_separable(draft, variable)


def _suits_augmentation(group: Sequence[Variable], links: Sequence[Link]) -> bool:
    """Latent variables are robust but costly, so few coefficients with much data go to Newton."""
    if not all(link.can_augment for link in links):
        return False
    rows = sum(link.factor.rows.size for link in links)
    trials = sum(_typical(link) * link.factor.rows.size for link in links)
    size = sum(variable.size for variable in group)
    largest = max(variable.size for variable in group)
    has_effects = len(group) > 1 and largest > _FEW
    if largest > _FEW and trials >= _TRIALS_PER_EFFECT * largest:
        return False
    nearly_normal = size <= min(_MOST_COEFFICIENTS, trials / _ROWS_FOR_NORMALITY)
    return trials <= _MOST_TRIALS_PER_ROW * rows and (has_effects or not nearly_normal)


def _typical(link: Link) -> float:
    trials = link.trials
    return float(trials.values.mean()) if isinstance(trials, Const) else trials.bounds.high
