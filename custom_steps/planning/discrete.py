"""Rules for discrete variables."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from custom_steps.planning.costs import reads_per_sweep
from custom_steps.planning.draft import Draft, Stage, linked_groups
from custom_steps.steps.collapsed import Collapsed, integrated_out
from custom_steps.steps.conjugate import conditional_of
from custom_steps.steps.enumeration import FEW_VALUES, Choices, Enumerate
from custom_steps.steps.flips import Lattice, SiteFlip, SwendsenWang
from custom_steps.steps.network import (
    Exchange,
    ForwardBackward,
    JointDiscrete,
    is_equation,
    network_of,
)
from custom_steps.steps.slice import Slice
from custom_steps.structure.factors import Declined, Factor, involving
from custom_steps.symbolic.expressions import Variable

# A joint draw may cost this many single-site sweeps, unless single-site moves could be trapped.
_JOINT_DRAW_PRICE = 10
_TRIVIAL_WORK = 20_000
# Weighing every value of an index beats slicing up to about this much work.
_LITTLE_WORK = 200_000
_WORK_PER_ELEMENT = 4800
_WEAK_COUPLING = 0.4


def is_enumerable(draft: Draft, variable: Variable) -> bool:
    """Whether to weigh every value. Only that is sure to cross gaps in a support, and modes."""
    count = Choices(variable).count
    if count <= FEW_VALUES:
        return True
    factors = draft.structure.blanket(variable)
    work = count * reads_per_sweep(variable, factors)
    affordable = work <= max(_LITTLE_WORK, _WORK_PER_ELEMENT * variable.size)
    return affordable and _is_label(variable, factors)


def _is_label(variable: Variable, factors: list[Factor]) -> bool:
    """Whether it indexes or is compared. A smooth function of a count is cheaper to slice."""
    nodes = [node for f in factors if not f.is_constraint for node in f.value.walk()]
    comparisons = [node for node in nodes if node.op in ("lt", "le", "eq", "ne")]
    selectors = [axis.selector for node in nodes for axis in node.axes if axis.selector]
    return any(variable in expr.variables for expr in (*comparisons, *selectors))


def plan_lattices(draft: Draft) -> None:
    for variable in [v for v in draft.open if v.name in draft.structure.graphs.lattices]:
        lattice = Lattice.of(draft.whole, variable)
        if lattice is not None and lattice.beta > _WEAK_COUPLING:
            draft.add(Stage.LABELS, SwendsenWang, [variable])
        draft.add(Stage.LABELS, SiteFlip, [variable])


def plan_wide_integers(draft: Draft) -> None:
    """Slice integers with many values, if possible with a conjugate partner integrated out."""
    for variable in [v for v in draft.open if v.discrete and not is_enumerable(draft, v)]:
        if (partner := next(_cheap_partners(draft, variable), None)) is not None:
            family = conditional_of(draft.structure, partner)
            conditional = f"slice without {partner.name}, then {family}"
            draft.add(Stage.PARAMETERS, Collapsed, [variable, partner], conditional)
        else:
            note = "too many values to enumerate"
            draft.add(Stage.PARAMETERS, Slice, [variable], "integer", note)


def plan_switches(draft: Draft) -> None:
    """Also draw a label without a conjugate partner that would adapt to it and hold it still.

    In y ~ Normal(z * u), u follows its prior while z is 0, and z = 1 is then all but impossible.
    """
    structure = draft.structure
    for step in [step for step in draft.steps if type(step) is Enumerate]:
        (label,) = step.variables(structure)
        if Choices(label).count <= FEW_VALUES:
            # A partner that many labels share cannot adapt to any one of them.
            partners = (x for x in _cheap_partners(draft, label) if x.size >= label.size)
            for partner in partners:
                draft.add(Stage.RIDGES, Collapsed, [label, partner], f"without {partner.name}")


def _cheap_partners(draft: Draft, variable: Variable) -> Iterator[Variable]:
    """The conjugate partners that cost little to integrate out of the variable's conditional."""
    before = reads_per_sweep(variable, draft.structure.factors)
    for partner in _partners(draft, variable):
        with contextlib.suppress(Declined):
            if reads_per_sweep(variable, integrated_out(draft.structure, partner)) <= 6 * before:
                yield partner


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
            family = "Bernoulli" if variable.is_binary else "Categorical"
            draft.add(Stage.LABELS, Enumerate, [variable], family, note)


def _plan_joint(draft: Draft, group: list[Variable]) -> None:
    structure = draft.structure
    network, factors = network_of(structure, group), structure.blanket(*group)
    single_site = sum(Choices(v).count * reads_per_sweep(v, factors) for v in group)
    is_chain = len(group) == 1 and group[0].name in structure.graphs.markov_chains
    can_trap = any(map(_has_zeros, factors)) and any(not t.value.finite for t in network.joint)
    entries = network.operations + network.size + network.counts.sum()
    if not (is_chain or can_trap) and entries > _TRIVIAL_WORK + _JOINT_DRAW_PRICE * single_site:
        raise Declined("a joint draw would cost more than it gains")
    draft.add(Stage.LABELS, ForwardBackward if is_chain else JointDiscrete, group)


def _has_zeros(factor: Factor) -> bool:
    """Leaving out plain inequalities, which single moves get past."""
    return factor.value.op not in ("lt", "le") if factor.is_constraint else not factor.value.finite


def plan_exchanges(draft: Draft) -> None:
    """Add moves for integers that an equation ties together, unless they are drawn jointly."""
    joint = {name for step in draft.steps if isinstance(step, JointDiscrete) for name in step.names}
    integers = [v for v in draft.variables if v.discrete and v.name not in joint]
    equations = [factor for factor in draft.structure.factors if is_equation(factor, integers)]
    for group in linked_groups([v for v in integers if involving(equations, [v])], equations):
        note = f"single moves would break {involving(equations, group)[0]}"
        draft.add(Stage.RIDGES, Exchange, group, note=note)
