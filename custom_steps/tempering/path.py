"""The path from a reference that is easy to sample, to the posterior.

At an inverse temperature beta, the density is reference^(1 - beta) x posterior^beta. The reference
is the prior, so this raises the likelihood and the Potentials to the power beta. Two kinds of
variable need more:

- Labels are summed out of the likelihood first. Otherwise a mixture would melt all at once, at one
  temperature, and hardly any state would get across it.
- A prior may be custom, or the data may rule out most of it. It is then tempered too, and a
  `StandIn` takes its place in the reference. An improper prior stays, and a stand-in tames it.
"""

from dataclasses import replace

from custom_steps.graphs.priors import is_improper, is_normalised
from custom_steps.kernels.packing import SMALLEST
from custom_steps.planning.survey import Survey
from custom_steps.structure.factors import Factor, involving
from custom_steps.structure.model import Structure
from custom_steps.structure.supports import tightened
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import MINUS_ONE, ONE, ZERO, Expr, Read, Variable
from custom_steps.tempering.marginals import summable_labels
from custom_steps.tempering.stand_ins import StandIn

# Beta and 1 - beta. Each rung of a ladder holds its own.
POWERS = Variable("powers", [2], SMALLEST, 1)


class Path:
    """The `reference`, the `tempered` densities, and the `log_ratio` of posterior to reference.

    None of them has the `absent` variables: the `labels`, and the `barren` that no data inform.
    """

    def __init__(self, whole: Structure) -> None:
        graphs, survey = whole.graphs, Survey(whole, ())
        self.barren, seen = list(survey.barren), whole.without(survey.barren)
        sums = dict(summable_labels(seen))
        self.labels = list(sums)
        summed = [x for labels in sums for x in labels.conditional.variables]
        self.absent = {*self.barren, *(x.name for x in summed)}
        self.stand_ins = {
            name: StandIn(whole, name)
            for name in whole.variables
            if name not in self.absent and _needs_a_stand_in(whole, name)
        }
        data = graphs.terms.keys() - graphs.rvs.keys()
        replaced = (name for name in self.stand_ins if not is_improper(graphs.rvs[name]))
        self.raised = {*data, *replaced, *(x.name for x in summed)}  # The terms, by name.
        altered = self.raised.union(self.stand_ins)

        kept = [f for f in seen.factors if f.origin not in self.raised]
        raised = [f for f in seen.factors if f.origin in self.raised and not involving([f], summed)]
        raised += [factor for marginal in sums.values() for factor in marginal]
        others = [factor for stand_in in self.stand_ins.values() for factor in stand_in.factors()]
        self.limits = [factor for name in self.stand_ins for factor in _moving_limits(whole, name)]
        self.log_ratio = [*raised, *_times(MINUS_ONE, others)]
        self.reference = whole.with_terms(altered, [*kept, *others, *self.limits])
        powered = *_times(Read(POWERS, ZERO), raised), *_times(Read(POWERS, ONE), others)
        self.tempered = whole.with_terms(altered, [*kept, *powered])

    @staticmethod
    def of(whole: Structure) -> Path:
        return whole.remember(Path, lambda: Path(whole))


def _needs_a_stand_in(whole: Structure, name: str) -> bool:
    graphs = whole.graphs
    if name in (*graphs.lattices, *graphs.atoms, *graphs.hidden_atoms):  # Their moves read priors.
        return False
    is_lacking = name in whole.narrowed or not is_normalised(graphs.rvs[name])
    return is_lacking and whole.variables[name].size > 0


def _moving_limits(whole: Structure, name: str) -> list[Factor]:
    """What a variable's transform demands beyond its bounds, such as an order."""
    limits = whole.limits(whole.lower, name)
    _, implied = tightened(whole.variables[name], limits)
    return [factor for factor in limits if factor not in implied]


def _times(power: Expr, factors: list[Factor]) -> list[Factor]:
    return [f if f.is_constraint else replace(f, value=alg.mul(power, f.value)) for f in factors]
