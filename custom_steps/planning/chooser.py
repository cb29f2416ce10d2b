"""Choose among the candidates that the rules offer, and put the doubtful ones on trial."""

import importlib.util
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np
from scipy import optimize, sparse

from custom_steps.planning import constants
from custom_steps.planning.candidates import Candidate
from custom_steps.planning.rules import MAIN_RULES, SUPPLEMENTARY_RULES
from custom_steps.planning.survey import Survey
from custom_steps.steps.foreign import NUTS
from custom_steps.structure.factors import Declined
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import unique
from custom_steps.updates import Labels, Network, Target
from custom_steps.updates.move import Trait

type Rule = Callable[[Survey], Iterable[Candidate]]


def choose(whole: Structure, covered: Collection[str], rules: Sequence[Rule]) -> list[Candidate]:
    """Steps for the variables that are not `covered` already. They move no others."""
    survey = Survey(whole, covered)
    offers = [offer for rule in (*MAIN_RULES, *rules) for offer in _offers(rule, survey)]
    market = _Market(whole, [offer for offer in offers if not offer.is_supplement])
    main = market.cheapest_cover()
    if not covered and (nuts := _wholly_to_nuts(survey, main)):
        return [nuts]
    variables = survey.structure.variables
    survey.blocks = [[variables[name] for name in step.names] for step in main]
    extras = _Market(whole, [offer for rule in SUPPLEMENTARY_RULES for offer in rule(survey)])
    added = _Market(whole, [offer for offer in offers if offer.is_supplement])
    labels = {step.update.label for step in main}
    further = (x for x in extras.cheapest_for_each_target() if x.update.label not in labels)
    steps = [*main, *further, *added.all_that_apply()]
    steps += [rival for step in main for rival in market.rivals_of(step)]
    _set_trials(whole, steps)
    return sorted(steps, key=lambda step: step.stage)


def _offers(rule: Rule, survey: Survey) -> list[Candidate]:
    given = rule(survey)
    offers = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(offer, Candidate) for offer in offers):
        raise TypeError("a rule must yield what survey.offer and survey.supplement give")
    return offers


class _Market:
    """Priced candidates. Only those that are picked are written, and so fully checked."""

    def __init__(self, whole: Structure, offers: Sequence[Candidate]) -> None:
        self._whole, self._offers = whole, offers
        self._prices: dict[Candidate, float] = {}
        self._refusals: dict[str, Declined] = {}
        for offer in offers:
            try:
                self._prices[offer] = offer.price(whole)
            except Declined as reason:
                self._refusals |= dict.fromkeys(offer.names, reason)

    def _applies(self, offer: Candidate) -> bool:
        try:
            offer.update.body(self._whole)
        except Declined as reason:
            self._refusals |= dict.fromkeys(offer.names, reason)
            del self._prices[offer]
        return offer in self._prices

    def cheapest_cover(self) -> list[Candidate]:
        """The candidates of least total price that move every variable."""
        names = unique(name for offer in self._offers for name in offer.names)
        rows = {name: row for row, name in enumerate(names)}
        while offers := list(self._prices):
            cells = [(rows[name], k) for k, offer in enumerate(offers) for name in offer.names]
            moves = sparse.csr_array(
                (np.ones(len(cells)), np.transpose(cells)), (len(rows), len(offers))
            )
            for row in np.flatnonzero(moves.sum(axis=1) == 0):
                raise self._refusals[names[row]]
            once_each = optimize.LinearConstraint(moves, lb=1)
            prices, exactly = list(self._prices.values()), {"mip_rel_gap": 0}
            best = optimize.milp(prices, integrality=1, constraints=once_each, options=exactly)
            chosen = [offer for offer, is_in in zip(offers, best.x, strict=True) if is_in > 0.5]
            if all(map(self._applies, chosen)):
                return chosen
        for reason in self._refusals.values():
            raise reason
        return []

    def all_that_apply(self) -> list[Candidate]:
        return list(filter(self._applies, list(self._prices)))

    def cheapest_for_each_target(self) -> list[Candidate]:
        best: dict[Target, Candidate] = {}
        for offer in sorted(self._prices, key=self._prices.__getitem__):
            if offer.update.target not in best and self._applies(offer):
                best[offer.update.target] = offer
        return [offer for offer in self._prices if offer in best.values()]

    def rivals_of(self, step: Candidate) -> list[Candidate]:
        """For the same target, a close second, and a fallback if the step needs a gradient."""
        alike = [x for x in self._prices if x is not step and x.update.target == step.update.target]
        alike = [x for x in alike if not isinstance(x.update.move, NUTS)]  # It is slow to compile.
        alike.sort(key=self._prices.__getitem__)
        close = (x for x in alike if self._prices[x] < constants.CLOSE * self._prices[step])
        rivals = {next(filter(self._applies, close), None): 0.0}
        if step.update.has(Trait.NEEDS_GRADIENT):
            plain = (
                x for x in alike if x in self._prices and not x.update.has(Trait.NEEDS_GRADIENT)
            )
            rivals[next(filter(self._applies, plain), None)] = step.update.move.fallback_share
        return [rival.against(step, share) for rival, share in rivals.items() if rival]


def _set_trials(whole: Structure, steps: Sequence[Candidate]) -> None:
    """Give each step its cost, and each on trial the main steps that it can stand in for."""
    for step in steps:
        step.price(whole)
    main = [step for step in steps if not step.is_supplement]
    total = sum(step.operations for step in steps if step.update.schedule.share == 1)
    for step in steps:
        step.reschedule(cost=step.operations / total)
        if step.update.schedule.on_trial and step.update.schedule.share < 1:
            _relieve(step, main, [x for x in steps if x.update.schedule.share < 1], total)


def _relieve(
    step: Candidate, main: Sequence[Candidate], occasional: Sequence[Candidate], total: float
) -> None:
    """Let a step on trial stand in for the main steps that it covers, and for their rivals."""
    relieved = [other for other in main if _stands_in_for(step, other)]
    covered = [x for x in main if set(x.names) <= set(step.names) and x not in relieved]
    targets = {x.update.target for x in (*covered, *relieved)} - {step.update.target}
    covered += [x for x in occasional if x.update.target in targets]
    spared = covered if step.update.target.family in (Labels, Network) else []
    saving = (1 - step.update.schedule.leaves) * sum(x.operations for x in relieved) / total
    relieves, spares = (tuple(x.update.label for x in group) for group in (relieved, spared))
    step.reschedule(relieves=relieves, spares=spares, saving=saving)
    for other in (*relieved, *spared):
        other.reschedule(is_relieved=True)


def _stands_in_for(step: Candidate, other: Candidate) -> bool:
    target, moved = step.update.target, set(other.names)
    is_dear = other.operations - constants.OVERHEAD >= constants.WORTH_RELIEVING * step.operations
    is_covered = moved <= set(step.names) and not target.symmetry
    is_same_work = target == other.update.target or moved <= set(target.partners)
    return is_covered and (is_dear or is_same_work)


def _wholly_to_nuts(survey: Survey, main: Sequence[Candidate]) -> Candidate | None:
    """Where PyMC must give a gradient, it is faster on the whole model than inside our loop."""
    graphs, variables = survey.graphs, survey.whole.variables
    foreign = [step for step in main if step.update.has(Trait.NEEDS_GRADIENT | Trait.READS_GRAPHS)]
    is_smooth = not (graphs.with_parts or any(x.discrete for x in variables.values()))
    if not (foreign and is_smooth):
        return None
    words = f"the whole model, by {'nutpie' if importlib.util.find_spec('nutpie') else 'PyMC'}"
    nuts = survey.offer(list(variables), NUTS(), conditional=words, note=foreign[0].note)
    return next(iter(_Market(survey.whole, [nuts]).all_that_apply()), None)
