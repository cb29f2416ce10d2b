"""One verdict on a run, from its mixing, its agreement with other answers, and its steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

import custom_steps as cs
from custom_steps.diagnostics import GOOD_ESS, GOOD_RHAT

from . import agreement
from .handwritten import Handwritten, handwritten_steps
from .run import FALSE_ALARM, Run, Runs

WITNESS_DRAWS = 2000, 10_000  # the fewest and the most
SEED = 2718  # for the checks, so that one trace gets one verdict
MOST_FAULTS = 3


class Outcome(Enum):
    """The headlines, gravest first."""

    WRONG = "The sampler is wrong. Do not rely on these answers."
    NOT_CONVERGED = "The chains did not converge. Do not rely on these answers."
    NOT_EXACT = "The draws disagree with the exact answer. Do not rely on them."
    DISAGREES = "The draws disagree with an independent sampler. Do not rely on them."
    RUN_LONGER = "Run the chains for longer before relying on these answers."
    UNCHECKED = "The chains mixed, but a step is unchecked, so the answers may be wrong."
    CONVERGED = "The chains converged."


class Finding(NamedTuple):
    """What one kind of evidence says. By default it is no objection."""

    topic: str
    text: str
    outcome: Outcome = Outcome.CONVERGED


@dataclass(frozen=True)
class Verdict:
    """The findings on a run, under the headline of the gravest."""

    findings: list[Finding]
    caveat: str = ""

    @property
    def outcome(self) -> Outcome:
        """The gravest outcome."""
        return min((finding.outcome for finding in self.findings), key=list(Outcome).index)

    @property
    def headline(self) -> str:
        """The model file's caveat, and the outcome."""
        return f"{self.caveat} {self.outcome.value}".strip()

    def __str__(self) -> str:
        return "\n".join([self.headline, *(f"  {x.topic}: {x.text}" for x in self.findings)])


def judge(run: Run, steps: Sequence[Handwritten] = (), witnesses: Runs | None = None) -> Verdict:
    """Weigh a run's mixing, the exact answers, independent runs and its handwritten steps."""
    findings, is_confirmed = [_mixing(run)], False
    if run.diagnosis.failures:
        findings.append(Finding("Agreement", "Not tested, since the chains did not converge."))
    else:
        exact = agreement.from_exact(run)
        independent, is_confirmed = _independent(run, Runs([]) if witnesses is None else witnesses)
        agreements = [_agreement(exact, "the exact answer", Outcome.NOT_EXACT)] if exact else []
        untested = "Not tested: no exact answer was given, and no other sampler was run."
        findings += [*agreements, *independent] or [Finding("Agreement", untested)]
    findings += [_check(step, len(steps), is_confirmed) for step in steps]
    return Verdict(findings, run.caveat)


def judge_at_once(run: Run) -> Verdict:
    """Judge by the trace alone, which leaves any handwritten step unchecked."""
    return judge(run, [each._replace(step=None) for each in handwritten_steps(run)])


def automatic_run(run: Run) -> Runs:
    """Sample the run's model again with the automatic plan, which uses none of the user's steps."""
    name = "the automatic plan"
    if run.model is None or run.diagnosis.failures:
        return Runs([])
    sampled = {variable.name for variable in [*run.model.free_RVs, *run.model.deterministics]}
    stored = [name for name in run.variables if name in sampled]
    tempering: dict[str, Any] = {"tempering": True} if run.settings.get("tempering") else {}
    try:
        trace = cs.sample(
            int(np.clip(run.posterior.sizes["draw"], *WITNESS_DRAWS)),
            var_names=stored or None,
            model=run.model,
            random_seed=SEED,
            quiet=True,
            compute_convergence_checks=False,
            **tempering,
        )
    except (ValueError, RuntimeError) as error:
        return Runs([], failures={name: f"{name.capitalize()} failed: {error}"})
    if trace["posterior"].sizes["draw"] < WITNESS_DRAWS[0]:
        raise KeyboardInterrupt
    return Runs([Run(trace, run.model, settings={"sampler": name})])


def _mixing(run: Run) -> Finding:
    diagnosis = run.diagnosis
    reasons = diagnosis.failures + diagnosis.doubts or [
        f"The largest R-hat is {run.rhat:.3f} (at most {GOOD_RHAT} is wanted) and the smallest "
        f"effective sample size (ESS) is {run.ess:,.0f} (at least {GOOD_ESS})."
    ]
    if run.posterior.sizes["chain"] == 1:
        reasons = [*reasons, "With one chain, R-hat can only compare its two halves."]
    outcomes = {"not converged": Outcome.NOT_CONVERGED, "run longer": Outcome.RUN_LONGER}
    return Finding("Mixing", " ".join(reasons), outcomes.get(diagnosis.verdict, Outcome.CONVERGED))


def _agreement(gap: agreement.Gap, other: str, failing: Outcome) -> Finding:
    size = f"{gap.size:.1f} Monte Carlo standard errors (MCSE)"
    limit = f"Chance allows up to {gap.limit:.1f}."
    if gap.is_real:
        return Finding("Agreement", f"It misses {other} by {size}, in {gap.what}. {limit}", failing)
    return Finding("Agreement", f"The largest gap from {other} is {size}. {limit}")


def _independent(run: Run, witnesses: Runs) -> tuple[list[Finding], bool]:
    """Compare with the most precise witness that converged, and say whether that agreed."""
    sound = witnesses.converged
    if sound and (gap := agreement.between(run, sound.best)):
        other = f"an independent run of {sound.best.settings['sampler']}"
        return [_agreement(gap, other, Outcome.DISAGREES)], not gap.is_real
    excuses = [
        f"The run of {witness.settings['sampler']} "
        + (f"diverged in {n:,} draws." if (n := witness.divergences) else "did not converge.")
        for witness in witnesses.unconverged
    ]
    if excuses := [*excuses, *(f"{why.rstrip('.')}." for why in witnesses.failures.values())]:
        opening = "No independent sampler could be compared, which says nothing against this run."
        return [Finding("Agreement", " ".join([opening, *excuses]))], False
    return [], False


def _check(handwritten: Handwritten, count: int, is_confirmed: bool) -> Finding:
    """Test a step. Where the test cannot be made, an independent run can vouch for it."""
    name, step, is_alone = handwritten
    if step is None:
        advice = "Test it with cs.check, or give cs.report step= and model=, with the run's data."
        return Finding(name, f"It was not tested. {advice}", Outcome.UNCHECKED)
    rate = max(FALSE_ALARM / count, 1e-6)
    try:
        table = cs.check(step, reach=is_alone, false_alarm_rate=rate, random_seed=SEED).table()
    except Exception as error:  # It is the user's code, and its fault must not cost the report.
        cause = f"{type(error).__name__}: {error}"
        return Finding(name, f"cs.check stopped with {cause}", Outcome.UNCHECKED)
    notes = {
        word: "; ".join(rows["note"].unique()[:MOST_FAULTS])
        for word, rows in table.groupby("verdict")
    }
    if "fails" in notes:
        return Finding(name, f"It fails cs.check: {notes['fails']}.", Outcome.WRONG)
    if "untested" in notes:
        outcome = Outcome.CONVERGED if is_confirmed else Outcome.UNCHECKED
        return Finding(name, f"cs.check could not test it: {notes['untested']}.", outcome)
    return Finding(name, "It passes cs.check.")
