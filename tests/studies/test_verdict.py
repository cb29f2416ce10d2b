"""A wrong sampler is never said to have converged, and a right one is."""

from pathlib import Path

import arviz as az
import numba
import numpy as np
import pymc as pm
import pytest

import custom_steps as cs
from custom_steps.studies.cli import main
from custom_steps.studies.reporting import agreement
from custom_steps.studies.reporting.run import Run, Runs
from custom_steps.studies.reporting.verdict import Outcome, judge

CONVERGED, WRONG = Outcome.CONVERGED.value, Outcome.WRONG.value

HOMEWORK = '''"""A normal sample, with made-up data."""
import numpy as np
import pymc as pm
import custom_steps as cs

x = np.array([2.2, 3.4, 3.1])

def model():
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("mu", 0, 1), tau=pm.Gamma("phi", 2, 1), observed=x)
    return model

SHAPE = 2 + x.size / 2
rate = lambda mu: 1 + ((x - mu) ** 2).sum() / 2
log_density = lambda phi, mu: (SHAPE - 1) * np.log(phi) - rate(mu) * phi

def draw_mu(phi, rng):
    return rng.normal(phi * x.sum() / (1 + x.size * phi), (1 + x.size * phi) ** -0.5)

def draw_phi(mu, rng):
    return rng.gamma(SHAPE, 1 / rate(mu))

def stretch(state, rng, power):
    factor = np.exp(rng.normal())
    return state.phi * factor, power * np.log(factor)

def narrow(state, rng):
    return rng.uniform(0, 1), 0.0 if state.phi < 1 else -np.inf

def accept_narrow(state, rng):
    new, ratio = narrow(state, rng)
    ratio += log_density(new, state.mu) - log_density(state.phi, state.mu)
    return new if np.log(rng.random()) < ratio else state.phi

def both_from_old(state, rng):
    return draw_mu(state.phi, rng), draw_phi(state.mu, rng)

last = {"mu": 0.0}

def from_last_sweep(state, rng):
    mu, last["mu"] = last["mu"], state.mu
    return draw_phi(mu, rng)

def mu_and_remember(state, rng):
    last["mu"] = state.mu
    return draw_mu(state.phi, rng)

def for_phi(function, **options):
    return lambda model: [cs.FunctionStep(model.phi, function, **options)]

samplers = {
    "right": for_phi(lambda state, rng: stretch(state, rng, 1), hastings=True),
    "no_factor": for_phi(lambda state, rng: stretch(state, rng, 0), hastings=True),
    "rate_for_scale": for_phi(lambda state, rng: rng.gamma(SHAPE, rate(state.mu))),
    "scale_for_rate": lambda model: [cs.Gibbs(model.phi, pm.Gamma.dist(SHAPE, 1 / rate(model.mu)))],
    "narrow_dist": lambda model: [cs.MetropolisHastings(model.phi, pm.Uniform.dist(0, 1))],
    "narrow_proposal": for_phi(narrow, hastings=True),
    "narrow_step": for_phi(accept_narrow),
    "stale_in_step": lambda model: [cs.FunctionStep([model.mu, model.phi], both_from_old)],
    "stale_sweep": for_phi(from_last_sweep),
    "stale_between": lambda model: [
        cs.FunctionStep(model.mu, mu_and_remember),
        cs.FunctionStep(model.phi, lambda state, rng: draw_phi(last["mu"], rng)),
    ],
    "stale_dist": lambda model: [cs.Gibbs(model.phi, pm.Gamma.dist(SHAPE, rate(x.mean())))],
    "no_dist": lambda model: [cs.Gibbs(model.phi, pm.Gamma(SHAPE, rate(model.mu)))],
}
starts = {"low": {"phi": 0.5}}
defaults = {"draws": 3000, "tune": 200, "start": "low"}
'''


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(autouse=True)
def homework(tmp_path, monkeypatch):
    """Work in a folder with the file, and skip the slow plots."""
    monkeypatch.chdir(tmp_path)
    Path("homework.py").write_text(HOMEWORK)
    for module in ("modelfiles.pages", "reporting.sections"):
        monkeypatch.setattr(f"custom_steps.studies.{module}.add_diagnostics", lambda *_: None)


def run_command(sampler, capsys):
    """What the terminal and the report say."""
    assert main(["run", "homework.py", "--sampler", sampler, "--main-only", "--out", "o"]) == 0
    return capsys.readouterr().out, Path("o/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("sampler", "cause"),
    [
        slow("no_factor", "phi comes out too low"),
        slow("rate_for_scale", "phi comes out too high"),
        slow("narrow_proposal", "it never takes phi from"),
        slow("narrow_step", "it never takes phi from"),
        slow("stale_in_step", "the log density comes out too low"),
        slow("stale_between", ": phi "),
        slow("stale_sweep", "stale value"),
    ],
)
def test_a_mistake_in_a_function_fails_the_verdict_and_the_check(sampler, cause, capsys):
    for text in run_command(sampler, capsys):
        assert WRONG in text and cause in text and CONVERGED not in text
    assert main(["check", "homework.py", "--sampler", sampler]) == 1
    assert cause in capsys.readouterr().out


@pytest.mark.parametrize(
    ("sampler", "cause"),
    [
        ("scale_for_rate", "the conditional for phi is wrong"),
        ("stale_dist", "the conditional for phi is wrong"),
        ("no_dist", "write Gamma.dist(...)"),
        slow("narrow_dist", "can never reach"),
    ],
)
def test_a_mistake_in_a_distribution_is_an_error(sampler, cause, capsys):
    for command in ("run", "check"):
        assert main([command, "homework.py", "--sampler", sampler]) == 1
        assert cause in "".join(capsys.readouterr())


@pytest.mark.slow
def test_a_right_sampler_converges_and_passes(capsys):
    for text in run_command("right", capsys):
        assert CONVERGED in text and "It passes cs.check" in text and "independent run" in text
    assert main(["check", "homework.py", "--sampler", "right"]) == 0


def headline(trace, **options):
    text = cs.report(trace, overwrite=True, **options).read_text(encoding="utf-8")
    (outcome,) = [outcome for outcome in Outcome if outcome.value in text]
    return outcome


@pytest.mark.parametrize("sample", [cs.sample, slow(pm.sample)], ids=["ours", "pymc"])
def test_a_report_finds_the_step_that_ran_or_says_that_it_is_unchecked(sample):
    with pm.Model() as model:
        x = pm.Normal("x", pm.Data("centre", 0.0))
        # A thousand draws cannot tell this from the posterior.
        wrong = cs.FunctionStep(x, numba.njit(lambda _, rng: rng.normal(0, 1.08)))
        trace = sample(500, tune=0, chains=2, cores=1, step=wrong, random_seed=1, quiet=True)
    assert headline(trace) is Outcome.UNCHECKED
    assert headline(trace, model=model) is Outcome.WRONG
    cs.FunctionStep(x, lambda _, rng: rng.normal(), model=model)
    assert headline(trace, model=model) is Outcome.UNCHECKED
    assert headline(trace, model=model, step=wrong) is Outcome.WRONG
    model.set_data("centre", 5.0)
    assert headline(trace, model=model, step=wrong) is Outcome.UNCHECKED


def run_of(name="nuts", stats=None, exact=None, **variables):
    trace = az.from_dict({"posterior": variables} | ({"sample_stats": stats} if stats else {}))
    return Run(trace, solve=lambda: exact or {}, settings={"sampler": name})


def autoregression(rng, rho, draws):
    x = rng.standard_normal((4, draws))
    for t in range(1, draws):
        x[:, t] = rho * x[:, t - 1] + (1 - rho**2) ** 0.5 * x[:, t]
    return x


def test_a_gap_from_the_exact_answer_outranks_advice_to_run_longer():
    x = np.random.default_rng(0).standard_normal((4, 75))
    assert judge(run_of(x=x, exact={"x": 0})).outcome is Outcome.RUN_LONGER
    far = x.mean() + 5 * run_of(x=x)["x"].mcse
    assert judge(run_of(x=x, exact={"x": far})).outcome is Outcome.NOT_EXACT


def test_runs_differ_in_location_spread_or_dependence():
    a, b, c, d = np.random.default_rng(0).standard_normal((4, 4, 1000))
    others = {
        "location": (c + 0.2, d),
        "spread": (1.3 * c, d),
        "dependence": (c, 0.6 * c + 0.8 * d),
    }
    for what, (x, y) in others.items():
        gap = agreement.between(run_of(x=a, y=b), run_of(x=x, y=y))
        assert gap.is_real and what in gap.what


def test_heavy_tails_rare_labels_and_slow_mixing_raise_no_alarm():
    rng = np.random.default_rng(0)

    def run(rho, draws):
        x, y = (autoregression(rng, rho, draws) for _ in range(2))
        return run_of(heavy=x / y, skewed=np.exp(3 * x), rare=y > 3.3)

    assert not any(agreement.between(run(0.8, 400), run(0, 2000)).is_real for _ in range(20))


def test_a_rival_that_failed_or_diverged_is_named_and_is_no_objection():
    a, b = np.random.default_rng(0).standard_normal((2, 4, 500))
    diverged = run_of(x=b + 1, stats={"diverging": b > 2})
    verdict = judge(run_of(x=a), witnesses=Runs([diverged], failures={"nutpie": "nutpie failed"}))
    assert verdict.outcome is Outcome.CONVERGED
    assert "nuts diverged in" in str(verdict) and "nutpie failed." in str(verdict)
    assert judge(run_of(x=a), witnesses=Runs([run_of(x=b + 1)])).outcome is Outcome.DISAGREES
