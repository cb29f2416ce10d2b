"""`cs.check`."""

from functools import cache, partial
from typing import Any

import numpy as np
import pymc as pm
from numba.extending import is_jitted

from custom_steps.checking.barriers import barrier
from custom_steps.checking.experiment import Broken, Experiment, Ranks
from custom_steps.checking.ranks import RIVALS, SMALLEST_P, p_values
from custom_steps.checking.staleness import Replay
from custom_steps.checking.verdicts import FAILS, PASSES, UNTESTED, Check, Verdict
from custom_steps.loops.rolling import source_of
from custom_steps.planning.plans import flattened
from custom_steps.references.sweeps import Background, Untestable
from custom_steps.runner.request import count
from custom_steps.steps.foreign import Foreign
from custom_steps.steps.step import REMEDY, Step, missed_by, moved_by_others
from custom_steps.structure.model import Structure, structure_of
from custom_steps.symbolic.expressions import Array
from custom_steps.updates.moves.function import Function
from custom_steps.updates.target import as_list

_SUSPICIOUS = 0.05  # A first round below this p-value is followed by a larger one.
_GLARING = 1e-9  # Below this, a second round of the same size is enough.
_FEWEST_REPLICATES, _MOST_REPLICATES = 1000, 10_000
_UPDATES = 400_000
_UNSOUND_CONTROL = 1e-4, 0.005  # A control voids a glaring failure, or a slight one, below this.
_STRETCHES = 1, 4, 16  # A slow step's transitions are multiplied by the first that is enough.
_PILOT_REPLICATES = 200
_SLOW = "hardly moved"
_AMPLE_TRAVEL, _LEAST_TRAVEL = 0.3, 0.2  # A step shows about this share of its bias.


def check(
    steps: Any,
    *,
    replicates: int | None = None,
    transitions: int = 15,
    reach: bool = True,
    false_alarm_rate: float = 0.001,
    random_seed: int | np.random.Generator | None = None,
    model: pm.Model | None = None,
) -> Check:
    """Test that each step leaves the posterior invariant.

    Reference steps, which use only the model's log density, make eight independent draws of a
    step's variables while the others stay fixed. The step moves the last of them. If it is right,
    the result is still a draw like the other seven, so its rank among them is exactly uniform. A
    suspicious first round is followed by a larger one (Gandy and Scott, 2020).

    The data are never simulated anew, so steps may close over them, and models with a Potential or
    an improper prior can be tested too.

    Parameters
    ----------
    steps
        A step or a list of them, ours or PyMC's, such as `cs.plan()`. Each is tested alone.
    replicates : int, optional
        The ranks in the first round: by default 10,000, or down to 1,000 where they are costly.
        Four times as many find a fault half as large.
    transitions : int
        How often the step is applied to each draw. A handwritten step that moves slowly gets up to
        16 times as many, and is untested if those are too few.
    reach : bool
        Also fail a step that cannot reach part of the posterior, unless another of `steps` moves
        its variables. Pass False to test a step alone that is never to run alone.
    false_alarm_rate : float
        The largest chance that some step fails although all are right.
    random_seed : int or Generator, optional
    model : optional
        By default, the model that the steps were built for.

    Returns
    -------
    Check
        It prints a verdict for each variable, has `table()` and `plot()`, and is true only if all
        pass. A step is "untested" where the reference cannot give independent draws, or where
        the step hardly moves.
    """
    given = as_list(steps)
    built_for = next((step.model for step in given if isinstance(step, Step)), None)
    model = pm.modelcontext(built_for if model is None else model).root
    if built_for and (loops := source_of(built_for)) and loops.source is model:
        model = built_for
    if not (tested := list(flattened(given, model))):
        raise ValueError("there are no steps to check")
    if not 1e-6 <= false_alarm_rate <= _SUSPICIOUS:
        raise ValueError(f"false_alarm_rate must lie between 1e-6 and {_SUSPICIOUS}")
    replicates = None if replicates is None else count("replicates", replicates, 100)
    transitions = count("transitions", transitions)
    structure, rng = structure_of(model), np.random.default_rng(random_seed)
    background = cache(partial(Background, structure, rng))
    # The rounds are independent, so their chances of a false alarm multiply.
    level = false_alarm_rate / _SUSPICIOUS / len(tested)
    verdicts = []
    for step in tested:
        try:
            if not step.may_run:
                raise Untestable("its share is 0, so it never runs")
            if reach and (part := missed_by(step, tested, structure)):
                raise Broken(part)
            experiment = Experiment(step, structure, background(), rng)
            stretch = _stretch(experiment, transitions) if step.is_handwritten else 1
            size = replicates or _affordable(step, experiment, stretch)
            found = _judge(step, experiment, size, stretch * transitions, level)
            # Two faults of handwritten steps leave the ranks uniform.
            if step.is_handwritten and all(x.verdict == PASSES or _SLOW in x.note for x in found):
                is_alone = reach and _is_alone(step, tested)
                if is_alone and (part := barrier(experiment, transitions)):
                    raise Broken(f"{part}. {REMEDY}")
                _require_fresh_values(step, structure, background(), rng)
            verdicts += found
        except (Broken, Untestable) as reason:
            word = FAILS if isinstance(reason, Broken) else UNTESTED
            verdicts += [Verdict(name, step.kind, word, str(reason)) for name in step.names]
    return Check(verdicts, false_alarm_rate)


def _is_alone(step: Step, steps: list[Step]) -> bool:
    """Whether it must reach every value of its variables without help."""
    is_helped = moved_by_others(step, steps).intersection(step.names)
    return not is_helped and step.update.suffices(structure_of(step.model))


def _require_fresh_values(
    step: Step, structure: Structure, background: Background, rng: np.random.Generator
) -> None:
    move = step.update.move
    if not isinstance(move, Function) or is_jitted(move.function):  # It has nowhere to keep one.
        return
    replay = Replay(move, step.names, structure)
    if replay.is_stale(background, rng):
        raise Broken(
            "it uses a stale value, from the state in its last call. Read each from `state`"
        )
    if replay.has_own_generator(background.state()):
        raise Untestable("a generator of its own could hide a stale value. Draw from `rng`")


def _stretch(experiment: Experiment, transitions: int) -> int:
    """By how much to multiply the transitions, so that the step goes far enough to show a bias."""
    for stretch in _STRETCHES[:-1]:
        pilot = experiment.ranks(_PILOT_REPLICATES, stretch * transitions, confirming=False)
        if min(pilot.travel.values(), default=0) >= _AMPLE_TRAVEL:
            return stretch
    return _STRETCHES[-1]


def _affordable(step: Step, experiment: Experiment, stretch: int) -> int:
    if isinstance(step.update.move, Foreign):
        return _FEWEST_REPLICATES
    most = _MOST_REPLICATES / np.sqrt(stretch)
    return int(np.clip(_UPDATES // experiment.updates_in_gap, _FEWEST_REPLICATES, most))


def _judge(
    step: Step, experiment: Experiment, replicates: int, transitions: int, level: float
) -> list[Verdict]:
    ranks = experiment.ranks(replicates, transitions, confirming=False)
    if (p := p_values(ranks.stepped)).min() * p.size < _SUSPICIOUS:
        again = replicates if p.min() < _GLARING else 4 * replicates
        if p_values(few := ranks.stepped[:_FEWEST_REPLICATES]).min() <= SMALLEST_P:
            again = len(few)
        ranks = experiment.ranks(again, transitions, confirming=True)
    else:
        level = 0  # Only a second round can fail a step.
    return [_verdict(step, name, experiment, ranks, level) for name in step.names]


def _verdict(step: Step, name: str, experiment: Experiment, ranks: Ranks, level: float) -> Verdict:
    p = _adjusted(ranks.stepped)
    columns = [i for i, x in enumerate(experiment.statistics) if x.variable == name]
    # The variable's own ranks say most, so the log density is shown only if it alone fails.
    worst = min(columns, key=lambda i: p[:, i].min(), default=0)
    if p[:, 0].min() < level <= p[:, worst].min():
        worst = 0
    label, shown, p_value = experiment.statistics[worst].label, ranks.stepped[:, worst], p[:, worst]
    word, note = PASSES, ""
    labels = (experiment.statistics[i].label for i in columns)
    slow = [x for x in labels if ranks.travel.get(x, 1) < _LEAST_TRAVEL]
    if p_value.min() < level:
        word, note = FAILS, f"{label} {_symptom(shown, p_value)}"
        if _adjusted(ranks.controls).min() < np.clip(np.cbrt(p_value.min()), *_UNSOUND_CONTROL):
            word = UNTESTED
            note += ", but the reference fails its own test: it may be trapped in one mode"
    elif columns and not ranks.moved[columns].any():
        word, note = UNTESTED, "the step never moved it"
    elif slow and step.is_handwritten:
        word, note = UNTESTED, f"{slow[0]} {_SLOW}: take larger steps, or raise `transitions`"
    return Verdict(name, step.kind, word, note, min(p_value.min(), 1.0), label, shown)


def _adjusted(ranks: Array) -> Array:
    p = p_values(ranks)
    return p * p.size


def _symptom(ranks: Array, p_value: Array) -> str:
    shift, spread = p_value
    if shift <= spread:
        return f"comes out too {'high' if ranks.mean() > RIVALS / 2 else 'low'}"
    is_wide = abs(ranks - RIVALS / 2).mean() > (RIVALS + 1) / 4
    return f"is spread too {'widely' if is_wide else 'narrowly'}"
