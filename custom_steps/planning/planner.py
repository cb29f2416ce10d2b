"""Choose steps from a model's structure. Each rule takes the open variables that it suits."""

from __future__ import annotations

import importlib.util
from collections.abc import Collection, Sequence
from functools import partial

from custom_steps.graphs.wishart import wishart_conditional
from custom_steps.kernels.packing import LARGEST
from custom_steps.planning import discrete, linear, reaching, smooth
from custom_steps.planning.barren import barren_variables
from custom_steps.planning.collapsing import plan_collapsed_moves
from custom_steps.planning.costs import slow_function
from custom_steps.planning.draft import Draft, Stage
from custom_steps.planning.gradients import has_usable_gradient
from custom_steps.steps.base import Step
from custom_steps.steps.conjugate import Conjugate, Forward, conditional_of
from custom_steps.steps.foreign import NUTS
from custom_steps.steps.gibbs import Gibbs
from custom_steps.steps.interweaving import Rescale, Shift
from custom_steps.structure.factors import Declined
from custom_steps.structure.model import Structure
from custom_steps.structure.symmetries import Move, rescaling, shifting
from custom_steps.symbolic.expressions import Variable


def choose_steps(structure: Structure, covered: Collection[str]) -> list[Step]:
    """Steps for the variables that are not `covered` already. They move no others."""
    names = [name for name, v in structure.variables.items() if name not in covered and v.size]
    barren = barren_variables(structure, names)
    draft = Draft(structure, names, barren)
    for rule in (
        reaching.plan_atoms,
        discrete.plan_lattices,
        discrete.plan_wide_integers,
        linear.plan_linear_models,
        linear.plan_gaussian_blocks,
        _plan_conjugate,
        discrete.plan_finite,
        discrete.plan_exchanges,
        smooth.plan_the_rest,
        _plan_ridges,
        plan_collapsed_moves,
        smooth.plan_joint_moves,
        discrete.plan_switches,
        reaching.plan_angles,
        reaching.plan_prior_proposals,
    ):
        rule(draft)
    if barren:
        draft.add(Stage.PREDICTIONS, Forward, [structure.variables[name] for name in barren])
    nuts = next((step for step in draft.steps if isinstance(step, NUTS)), None)
    if nuts is None or covered or structure.graphs.with_parts or structure.graphs.hidden_atoms:
        return draft.steps
    if any(v.discrete for v in structure.variables.values()):
        return draft.steps
    # Gibbs updates around a large NUTS block would only slow its mixing.
    whole = NUTS(list(structure.graphs.rvs.values()), structure.graphs.model)
    sampler = "nutpie" if importlib.util.find_spec("nutpie") else "PyMC"
    whole.is_automatic = True
    whole.conditional, whole.note = f"the whole model, by {sampler}", nuts.note
    return [whole] if has_usable_gradient(structure, whole.names) else draft.steps


def _plan_conjugate(draft: Draft) -> None:
    structure = draft.structure
    for variable in [v for v in draft.open if not v.discrete]:
        try:
            if (dist := wishart_conditional(structure.graphs, variable.name)) is not None:
                _plan_wishart(draft, variable, partial(Gibbs, dist=dist))
                continue
            conditional = conditional_of(structure, variable)
        except Declined as reason:
            draft.reasons.setdefault(variable, str(reason))
            continue
        stage = Stage.LOCATIONS if conditional.family == "Normal" else Stage.PARAMETERS
        draft.add(stage, Conjugate, [variable], str(conditional))


def _plan_wishart(draft: Draft, variable: Variable, gibbs: partial[Gibbs]) -> None:
    try:
        draft.add(Stage.PARAMETERS, gibbs, [variable], "Wishart")
    except ValueError as error:
        raise Declined(f"not conjugate: {error}") from error


def _plan_ridges(draft: Draft) -> None:
    """Interweave, for each effect that is updated apart from its scale or from its coefficients."""
    structure = draft.structure
    movable = [v for v in draft.variables if not v.discrete and not structure.is_curved(v.name)]
    for effect in (v for v in movable if v.size > 1 and (v.upper >= LARGEST).all()):
        apart = _updated_apart(draft, effect, movable)
        moves: dict[type[Step], Move | None] = {
            Shift: shifting(effect, apart, structure.factors),
            Rescale: rescaling(effect, structure.factors, apart),
        }
        for kind, move in moves.items():
            if move is not None and not slow_function(structure.factors, list(move.moved)):
                draft.add(Stage.RIDGES, kind, list(move.moved))


def _updated_apart(draft: Draft, effect: Variable, variables: Sequence[Variable]) -> list[Variable]:
    together = {variable for block in draft.blocks if effect in block for variable in block}
    return [variable for variable in variables if variable not in together]
