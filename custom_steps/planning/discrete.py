"""Rules for discrete variables."""

from __future__ import annotations

import contextlib

import numpy as np

from custom_steps.planning.costs import reads_per_sweep
from custom_steps.planning.draft import Draft, Stage, linked_groups
from custom_steps.steps.collapsed import Collapsed, integrated_out
from custom_steps.steps.conjugate import checked_conditional
from custom_steps.steps.enumeration import Choices, Enumerate
from custom_steps.steps.flips import Lattice, SiteFlip, SwendsenWang
from custom_steps.steps.network import Exchange, ForwardBackward, JointDiscrete, network_of
from custom_steps.steps.slice import Slice
from custom_steps.structure.factors import Declined, Factor, involving
from custom_steps.structure.incidence import incidence
from custom_steps.symbolic.expressions import Variable

# A joint draw may cost this many single-site sweeps, unless single-site moves could be trapped.
_JOINT_DRAW_PRICE = 10
_TRIVIAL_WORK = 20_000
# Weighing every value beats slicing up to about this many values, or this much work.
_FEW_VALUES = 24
_LITTLE_WORK = 200_000
_WEAK_COUPLING = 0.4


def is_enumerable(draft: Draft, variable: Variable) -> bool:
    """Whether to weigh every value. Only that is sure to cross gaps in a support, and modes."""
    count = Choices(variable).count
    if count <= _FEW_VALUES:
        return True
    factors = draft.structure.blanket(variable)
    # A density that is a smooth function of a count has one mode, where slicing is much cheaper.
    is_label = any(
        variable in axis.selector.variables if axis.selector else False
        for factor in factors
        for node in factor.value.walk()
        for axis in node.axes
    ) or any(
        node.op in ("lt", "le", "eq", "ne") and variable in node.variables
        for f in factors
        if not f.is_constraint
        for node in f.value.walk()
    )
    work = count * reads_per_sweep(variable, factors)
    return is_label and work <= max(_LITTLE_WORK, 200 * variable.size * _FEW_VALUES)


def plan_lattices(draft: Draft) -> None:
    for variable in [v for v in draft.open if v.name in draft.structure.graphs.lattices]:
        lattice = Lattice.of(draft.whole, variable)
        if lattice is not None and lattice.beta > _WEAK_COUPLING:
            draft.add(Stage.LABELS, SwendsenWang, [variable])
        draft.add(Stage.LABELS, SiteFlip, [variable])


def plan_wide_integers(draft: Draft) -> None:
    """Slice integers with many values, if possible with a conjugate partner integrated out."""
    for variable in [v for v in draft.open if v.discrete and not is_enumerable(draft, v)]:
        for partner in _partners(draft, variable):
            with contextlib.suppress(Declined):
                factors = integrated_out(draft.structure, partner)
                before = reads_per_sweep(variable, draft.structure.factors)
                if reads_per_sweep(variable, factors) <= 4 * before:
                    family = checked_conditional(draft.structure, partner)
                    conditional = f"slice without {partner.name}, then {family}"
                    draft.add(Stage.PARAMETERS, Collapsed, [variable, partner], conditional)
                    break
        else:
            draft.add(
                Stage.PARAMETERS, Slice, [variable], "integer", "too many values to enumerate"
            )


def _partners(draft: Draft, variable: Variable) -> list[Variable]:
    """The real variables that share a child with this one."""
    shared = [f for f in draft.structure.blanket(variable) if f.origin != variable.name]
    return [v for v in draft.variables if not v.discrete and involving(shared, [v])]


def plan_finite(draft: Draft) -> None:
    structure = draft.structure
    for group in linked_groups([v for v in draft.open if v.discrete], structure.factors):
        note = ""
        if len(group) > 1 or not structure.site(group[0]).independent:
            try:
                _plan_joint(draft, group)
                continue
            except Declined as reason:
                note = str(reason)
        for variable in group:
            draft.add(
                Stage.LABELS, Enumerate, [variable], "Bernoulli" if variable.is_binary else "", note
            )


def _plan_joint(draft: Draft, group: list[Variable]) -> None:
    structure = draft.structure
    network, factors = network_of(structure, group), structure.blanket(*group)
    single_site = sum(Choices(v).count * reads_per_sweep(v, factors) for v in group)
    is_chain = len(group) == 1 and group[0].name in structure.graphs.markov_chains
    # Single moves get past an inequality, but perhaps not past other zeros.
    zeros = [
        f
        for f in factors
        if (f.value.op not in ("lt", "le") if f.is_constraint else not f.value.finite)
    ]
    can_trap = bool(zeros) and any(not table.value.finite for table in network.joint)
    entries = network.operations + sum(table.rows.size * table.size for table in network.joint)
    if not (is_chain or can_trap) and entries > _TRIVIAL_WORK + _JOINT_DRAW_PRICE * single_site:
        raise Declined("a joint draw would cost more than it gains")
    draft.add(Stage.LABELS, ForwardBackward if is_chain else JointDiscrete, group)


def plan_exchanges(draft: Draft) -> None:
    """Add moves for integers that an equation ties together, unless they are drawn jointly."""
    integers = [variable for variable in draft.variables if variable.discrete]
    equations = [
        f for f in draft.structure.factors if f.is_constraint and _is_equation(f, integers)
    ]
    for group in linked_groups([v for v in integers if involving(equations, [v])], equations):
        if not any(
            isinstance(step, JointDiscrete) and group[0].name in step.names for step in draft.steps
        ):
            draft.add(
                Stage.RIDGES,
                Exchange,
                group,
                note=f"single moves would break {involving(equations, group)[0]}",
            )


def _is_equation(factor: Factor, integers: list[Variable]) -> bool:
    if not any(node.op == "eq" for node in factor.value.walk()):
        return False
    patterns = [incidence(factor.value, factor.rows, variable) for variable in integers]
    return (
        any(p is None for p in patterns)
        or np.max(sum(np.diff(p.indptr) for p in patterns if p is not None)) > 1
    )
