"""Rules for the real variables that have no conjugate or linear structure."""

from __future__ import annotations

from collections.abc import Sequence

from custom_steps.compiler.code import Code
from custom_steps.planning.costs import reads_per_sweep, slow_function
from custom_steps.planning.draft import Draft, Stage, linked_groups
from custom_steps.planning.gradients import has_usable_gradient
from custom_steps.steps.base import Step
from custom_steps.steps.collapsed import Collapsing
from custom_steps.steps.conjugate import Conjugate
from custom_steps.steps.foreign import NUTS
from custom_steps.steps.gaussian import Gaussian
from custom_steps.steps.gradients import require_gradient
from custom_steps.steps.interweaving import Rescale, Shift
from custom_steps.steps.newton import Newton, NewtonField
from custom_steps.steps.newton_sites import NewtonSites, expansion
from custom_steps.steps.slice import BlockSlice, Slice
from custom_steps.steps.targets import free_coordinates
from custom_steps.steps.together import MOST_WITHOUT_GRADIENT, Together
from custom_steps.structure.factors import Declined, Factor, involving, prior_of
from custom_steps.structure.gaussian import is_quadratic, is_unbounded
from custom_steps.structure.model import Structure
from custom_steps.structure.sites import Site
from custom_steps.symbolic.expressions import Variable

_MOST_SLICED_TOGETHER = 16  # Beyond this many linked elements, gradients are worth their cost.
_FEWEST_COEFFICIENTS, _MOST_COEFFICIENTS = 5, 150
_ROWS_PER_COEFFICIENT = 15  # With so many, a regression's posterior is nearly normal.
_ROWS_PER_SITE = 5
_MOST_TOGETHER = 500


def plan_the_rest(draft: Draft) -> None:
    structure = draft.structure
    for variable in list(draft.open):
        many = variable.size > 3 and not structure.is_curved(variable.name)
        if many and structure.site(variable).independent:
            kind = NewtonSites if _has_informed_sites(structure, variable) else Slice
            draft.add(Stage.PARAMETERS, kind, [variable], note=draft.reason([variable]))
    for group in linked_groups(draft.open, structure.factors):
        size, note = sum(variable.size for variable in group), draft.reason(group)
        slow = slow_function(structure.factors, group)
        smooth = slow or size > _MOST_SLICED_TOGETHER
        if not slow and (coefficients := _coefficients_beside(draft, group)):
            draft.withdraw(coefficients)
            block = [*coefficients.variables(structure), *group]
            draft.add(Stage.LOCATIONS, Newton, block, note=coefficients.note)
        elif not slow and size >= _FEWEST_COEFFICIENTS and _is_regression(structure, group):
            draft.add(Stage.PARAMETERS, Newton, group, note=note)
        elif smooth and has_usable_gradient(structure, [v.name for v in group]):
            draft.add(Stage.PARAMETERS, NUTS, group, note=slow or note)
        elif size == 1 or size > 4 * _MOST_SLICED_TOGETHER:
            draft.add(Stage.PARAMETERS, Slice, group, note=note)
        else:
            draft.add(Stage.PARAMETERS, BlockSlice, group, note=note)


def plan_joint_moves(draft: Draft) -> None:
    """Put a joint move on probation, for linked real variables that are updated in turn."""
    structure = draft.structure
    reals = [v for v in draft.variables if not v.discrete]
    for group in linked_groups(reals, structure.factors):
        size = sum(variable.size for variable in group)
        if size > _MOST_TOGETHER or not _may_crawl(draft, group):
            continue
        small = size <= MOST_WITHOUT_GRADIENT
        if _has_coordinates(structure, group) and (small or _has_gradient(structure, group)):
            draft.add(Stage.RIDGES, Together, group)


def _may_crawl(draft: Draft, group: Sequence[Variable]) -> bool:
    """Whether a joint move could help, where no other remedy is planned."""
    blanket, names = draft.structure.blanket(*group), {variable.name for variable in group}
    steps = [step for step in draft.steps if names.intersection(step.names)]
    is_linear_model = is_quadratic(list(filter(is_unbounded, group)), blanket) and all(
        isinstance(step, Conjugate | Gaussian | Rescale | Shift) for step in steps
    )
    return not (
        is_linear_model
        or any(names <= set(step.names) and not isinstance(step, Rescale | Shift) for step in steps)
        # A funnel is more than one metric can follow.
        or any(isinstance(step, Collapsing | NewtonField | NUTS) for step in steps)
        # Slow mixing beside discrete variables is more likely their doing.
        or any(not factor.value.variables <= set(group) for factor in blanket)
        or slow_function(blanket, group)
    )


def _unconstrained(
    structure: Structure, variables: Sequence[Variable]
) -> tuple[list[Variable], list[Factor]]:
    with free_coordinates(Code(), structure, variables, structure.factors, unbounded=True) as free:
        return free


def _has_coordinates(structure: Structure, variables: Sequence[Variable]) -> bool:
    """Whether every value of PyMC's coordinates is within the variables' bounds, or nearly so."""
    return all(is_unbounded(v) or structure.has_chart(v.name) for v in variables)


def _has_gradient(structure: Structure, variables: Sequence[Variable]) -> bool:
    try:
        require_gradient(*_unconstrained(structure, variables))
    except Declined:
        return False
    return True


def _has_informed_sites(structure: Structure, variable: Variable) -> bool:
    """Whether each element has enough smooth terms to be nearly normal."""
    residuals = structure.site(variable).residuals
    informed = reads_per_sweep(variable, residuals) >= _ROWS_PER_SITE * variable.size
    if variable.simplex or not (informed and _has_coordinates(structure, [variable])):
        return False
    (free,), factors = _unconstrained(structure, [variable])
    try:
        expansion(site := Site(free, factors), site.density.value)
    except Declined:
        return False
    return not any(factor.is_constraint for factor in residuals)


def _coefficients_beside(draft: Draft, group: Sequence[Variable]) -> Step | None:
    """A block that a dispersion or a shape can join, so that they share each pass over the data."""
    structure = draft.structure
    for step in (step for step in draft.steps if type(step) is Newton):
        own = step.variables(structure)
        if involving(structure.blanket(*group), own) and _is_regression(structure, [*own, *group]):
            return step
    return None


def _is_regression(structure: Structure, group: Sequence[Variable]) -> bool:
    """Whether a group has much data, no hierarchy, and no waves to give it several modes."""
    size, blanket = sum(variable.size for variable in group), structure.blanket(*group)
    priors = [factor for variable in group for factor in prior_of(variable, blanket)]
    rows = sum(f.rows.size for f in blanket if f not in priors and not f.is_constraint)
    ops = {node.op for factor in blanket for node in factor.value.walk()}
    return (
        size <= min(_MOST_COEFFICIENTS, rows / _ROWS_PER_COEFFICIENT)
        and all(len(factor.value.variables & set(group)) == 1 for factor in priors)
        and ops.isdisjoint({"sin", "cos", "tanh"})
        and _has_coordinates(structure, group)
        and _has_gradient(structure, group)
    )
