"""Rules for real variables that have exact draws."""

from collections.abc import Iterator, Sequence

from custom_steps import updates
from custom_steps.graphs.wishart import wishart_conditional
from custom_steps.planning import constants
from custom_steps.planning.candidates import Candidate, Stage
from custom_steps.planning.constants import Mixing
from custom_steps.planning.rules.smooth import fixed_metric, joint_moves
from custom_steps.planning.survey import Group, Survey
from custom_steps.structure.derivatives import degree
from custom_steps.structure.factors import involving
from custom_steps.structure.links import links_of
from custom_steps.symbolic.expressions import Variable, unique
from custom_steps.updates import Conjugate, Draw, Gaussian, Labels, Target


def conjugates(survey: Survey) -> Iterator[Candidate]:
    for x in survey.reals:
        if (dist := wishart_conditional(survey.graphs, x.name)) is not None:
            yield survey.offer(x, updates.Gibbs(dist), conditional="Wishart")
        elif found := survey.exact(Conjugate, x):
            passes = Mixing.SINGLE if survey.structure.site(x).independent else Mixing.ENTANGLED
            stage = Stage.LOCATIONS if found.form.family == "Normal" else Stage.PARAMETERS
            yield survey.offer(x, Draw(Conjugate), passes, stage, conditional=str(found.form))


def gaussian_blocks(survey: Survey) -> Iterator[Candidate]:
    for group in survey.gaussian_groups:
        # Large effects may fill in the factor, as crossed ones do.
        core = [x for x in group if x.size == 1 or not survey.is_separable(x)]
        whole = survey.exact(Gaussian, *group)
        for block in unique([tuple(group), tuple(core)]):
            if (
                block
                and not survey.is_separable(*block)
                and (found := survey.exact(Gaussian, *block))
            ):
                yield _gaussian(survey, block, Mixing.JOINT, "multivariate Normal")
                if whole in (found, None):
                    yield from _with_what_it_traps(survey, list(block), found)
        move = updates.Hamiltonian(fixed_metric(group), constants.PATH_STEPS / 2, climbs=True)
        note = "too dense to factorise in every pass"
        yield survey.offer(group, move, Mixing.AUGMENTED, Stage.LOCATIONS, note=note)


def _gaussian(survey: Survey, block: Sequence[Variable], passes: float, words: str) -> Candidate:
    return survey.offer(block, Draw(Gaussian), passes, Stage.LOCATIONS, conditional=words)


def _with_what_it_traps(survey: Survey, block: Group, found: Gaussian) -> Iterator[Candidate]:
    """Switches of a block's elements, and the scales of a field, can hardly move while it stays."""
    squares = [f for f in survey.structure.blanket(*block) if degree(f.value, block) == 2]
    scaling = [x for x in survey.variables if x not in block and involving(squares, [x])]
    most = min(found.system.size, constants.MOST_OPERATIONS / found.operations)
    switches = [x for x in scaling if x.is_binary and x.size <= most]
    scales = [x for x in scaling if x.size == 1 and not x.discrete]
    if switches:
        move = Draw(Labels) if len(switches) == 1 else updates.SiteFlip()
        target = Target(switches).without(block, Gaussian)
        yield survey.offer(target, move, Mixing.UNTRAPPED, Stage.LOCATIONS, conditional="Bernoulli")
    elif scales and any(map(survey.is_field, block)):
        target = Target(scales).without(block, Gaussian)
        for joint, passes in joint_moves(survey, scales, is_collapsed=True):
            yield survey.offer(target, joint, passes * Mixing.UNTRAPPED, Stage.LOCATIONS)


def augmented_blocks(survey: Survey) -> Iterator[Candidate]:
    """Logit and probit models, unless they have the data to be nearly normal as they stand."""
    for group in survey.largest_sets(links_of):
        links, _ = links_of(group, survey.structure.factors)
        rows = sum(link.factor.rows.size for link in links)
        is_crowded = 0 < rows < constants.ROWS_FOR_NORMALITY * sum(x.size for x in group)
        if is_crowded and not survey.is_separable(*group):
            latents = "Polya-Gamma" if links[0].op == "softplus" else "normal"
            yield _gaussian(survey, group, Mixing.AUGMENTED, f"Normal, given {latents} latents")
