"""Rules for discrete variables."""

from collections.abc import Iterator
from contextlib import suppress

from custom_steps import updates
from custom_steps.planning import constants
from custom_steps.planning.candidates import Candidate, Stage
from custom_steps.planning.constants import Mixing
from custom_steps.planning.survey import Group, Survey, reads
from custom_steps.structure.factors import Declined, Factor, involving
from custom_steps.symbolic.expressions import Variable
from custom_steps.updates import Conjugate, Draw, Labels, Network, Target
from custom_steps.updates.exact.enumeration import FEW_VALUES, Choices
from custom_steps.updates.moves.exchange import is_equation
from custom_steps.updates.moves.lattice import Lattice


def single_variables(survey: Survey) -> Iterator[Candidate]:
    for x in (x for x in survey.variables if x.discrete):
        if x.name in survey.graphs.lattices:
            yield survey.offer(x, updates.SiteFlip(), stage=Stage.LABELS)
        elif _is_enumerable(survey, x):
            group = next(group for group in _finite_groups(survey) if x in group)
            is_alone = survey.is_separable(*group)
            note = "" if is_alone or survey.exact(Network, *group) else survey.reason(group)
            words = {"conditional": "Bernoulli" if x.is_binary else "Categorical", "note": note}
            passes = Mixing.SINGLE if is_alone else Mixing.ENTANGLED
            yield survey.offer(x, Draw(Labels), passes, Stage.LABELS, **words)
        else:
            note = "too many values to enumerate"
            yield survey.offer(x, updates.Slice(), Mixing.SLICED, note=note)
            for partner in _cheap_partners(survey, x):
                target = Target(x).without(partner, Conjugate)
                yield survey.offer(target, updates.Slice(), Mixing.UNTRAPPED, note=note)


def networks(survey: Survey) -> Iterator[Candidate]:
    for group in _finite_groups(survey):
        if not survey.is_separable(*group) and (found := survey.exact(Network, *group)):
            is_chain = len(group) == 1 and group[0].name in survey.graphs.markov_chains
            has_zeros = any(map(_has_zeros, survey.structure.blanket(*group)))
            can_trap = has_zeros and any(not table.value.finite for table in found.graph.joint)
            passes = Mixing.UNTRAPPED if is_chain or can_trap else Mixing.JOINT
            move = Draw(Network, "ForwardBackward" if is_chain else "")
            yield survey.offer(group, move, passes, Stage.LABELS, conditional="joint")


def clusters(survey: Survey) -> Iterator[Candidate]:
    for x in survey.variables:
        if (lattice := Lattice.of(survey.structure, x)) and lattice.beta > constants.WEAK_COUPLING:
            yield survey.supplement(x, updates.SwendsenWang())


def exchanges(survey: Survey) -> Iterator[Candidate]:
    """For integers that an equation ties together, unless they are drawn jointly."""
    groups = (group for group in _finite_groups(survey) if survey.moves_together(*group))
    linked = (group for group in groups if not survey.is_separable(*group))
    joint = {x for group in linked if survey.exact(Network, *group) for x in group}
    integers = [x for x in survey.variables if x.discrete and x not in joint]
    equations = [factor for factor in survey.structure.factors if is_equation(factor, integers)]
    for group in survey.linked([x for x in integers if involving(equations, [x])], equations):
        own = involving(equations, group)
        # A limit on a count, such as sum(z == 1) > 0, seldom leaves single moves no room.
        share = constants.RELIEVED_SHARE if all(f.value.op in ("lt", "le") for f in own) else 1.0
        note = f"single moves would break {own[0]}"
        yield survey.supplement(group, updates.Exchange(), share, note=note)


def switches(survey: Survey) -> Iterator[Candidate]:
    """Also draw a label without a conjugate partner that would adapt to it and hold it still.

    In y ~ Normal(z * u), u follows its prior while z is 0, and z = 1 is then all but impossible.
    """
    for (x,) in (group for group in survey.blocks if len(group) == 1):
        is_chain = x.name in (*survey.graphs.lattices, *survey.graphs.markov_chains)
        if x.discrete and not is_chain and Choices(x).count <= FEW_VALUES:
            # A partner that many labels share cannot adapt to any one of them.
            for partner in _cheap_partners(survey, x, least_size=x.size):
                yield survey.supplement(Target(x).without(partner, Conjugate), Draw(Labels))


def _finite_groups(survey: Survey) -> list[Group]:
    def find() -> list[Group]:
        own = [x for x in survey.variables if x.discrete and x.name not in survey.graphs.lattices]
        return survey.linked([x for x in own if _is_enumerable(survey, x)])

    return survey.structure.remember(("finite groups", *survey.variables), find)


def _is_enumerable(survey: Survey, x: Variable) -> bool:
    """Whether to weigh every value. Only that is sure to cross gaps in a support, and modes."""
    if (count := Choices(x).count) <= FEW_VALUES:
        return True
    factors = survey.structure.blanket(x)
    most = max(constants.ENUMERATED_ROWS, constants.ENUMERATED_ROWS_PER_ELEMENT * x.size)
    # It must index or be compared. A smooth function of a count is cheaper to slice.
    nodes = [node for f in factors if not f.is_constraint for node in f.value.walk()]
    tests = [node for node in nodes if node.op in ("lt", "le", "eq", "ne")]
    tests += [axis.selector for node in nodes for axis in node.axes if axis.selector]
    return count * reads(x, factors) <= most and any(x in test.variables for test in tests)


def _cheap_partners(survey: Survey, x: Variable, least_size: int = 1) -> Iterator[Variable]:
    """The conjugate variables that share a child with it, and cost little to integrate out."""
    blanket = survey.structure.blanket(x)
    shared = [factor for factor in blanket if factor.origin != x.name]
    for partner in (v for v in survey.reals if v.size >= least_size and involving(shared, [v])):
        others = {v for f in survey.structure.blanket(partner) for v in f.value.variables}
        if sum(v.discrete for v in others) > constants.FEWEST_EFFECTS:
            continue  # A partner that many variables share cannot adapt to any one of them.
        with suppress(Declined):
            marginal, _ = Conjugate.of(survey.conditional(partner)).marginal([x])
            if reads(x, marginal) <= constants.DEARER_WHEN_COLLAPSED * reads(x, blanket):
                yield partner


def _has_zeros(factor: Factor) -> bool:
    """Leaving out plain inequalities, which single moves get past."""
    return factor.value.op not in ("lt", "le") if factor.is_constraint else not factor.value.finite
