"""What tuning decides, and the record of it."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from agreement import NOISE, UNIFORMS, assert_distribution, assert_moments, run, toy_model
from scipy import stats

import custom_steps as cs
from custom_steps import updates

QUIET = {"chains": 2, "random_seed": 1, "progressbar": False, "compute_convergence_checks": False}


def ridge(correlation):
    with pm.Model() as model:
        pm.Normal("b", correlation * pm.Normal("a"), np.sqrt(1 - correlation**2))
        pm.Normal("y", model["b"], 100, observed=0)
    return model


def singly_and_on_trial(model, schedule):
    a, b = model.free_RVs
    joint = cs.Step([a, b], updates.Independence(), schedule, model=model)
    return [*(cs.Step(x, updates.Draw(updates.Conjugate), model=model) for x in (a, b)), joint]


@pytest.mark.parametrize(("correlation", "runs"), [(0.999, 1), (0.1, 0)])
@pytest.mark.parametrize("share", [0, 1])
def test_a_trial_keeps_a_step_only_where_it_pays(correlation, runs, share):
    model = ridge(correlation)
    schedule = cs.Schedule(share, on_trial=True, cost=0.6 if share else 2)
    trace = cs.sample(4000, step=singly_and_on_trial(model, schedule), model=model, **QUIET)
    ran = cs.diagnostics.what_ran(trace)[["chain 0", "chain 1"]].to_numpy()
    assert ran.tolist() == [[1, 1], [1, 1], [runs, runs]]
    assert_moments(trace.posterior["a"], 0, 1, least_ess=2000)


def test_a_step_that_sits_out_reports_no_acceptance():
    model = ridge(0.5)
    trace = cs.sample(
        4000, step=singly_and_on_trial(model, cs.Schedule(0.25)), model=model, **QUIET
    )
    ran, accept = (trace.sample_stats[f"Independence_a_b_{x}"] for x in ("ran", "accept"))
    assert (accept.notnull() == ran).all()
    assert abs(ran.mean() - 0.25) < 4 * np.sqrt(0.25 * 0.75 / ran.size)


def slow_pair():
    """A discrete variable stands beside the ridge, so no joint move is planned."""
    with pm.Model() as model:
        a, z = pm.Gamma("a", 20, 1), pm.Poisson("z", 10)
        pm.Poisson("y", 1 + z / 5, observed=3)
        pm.Normal("close", a - z, 1, observed=10)
    return model


def test_the_passes_are_on_record_wherever_the_trace_is_kept(tmp_path):
    model = slow_pair()
    trace = cs.sample(50, model=model, discard_tuned_samples=False, **QUIET)
    passes = trace.sample_stats["passes"]
    assert (passes > 1).all() and (trace.warmup_sample_stats["passes"] == 1).all()
    table = cs.diagnostics.what_ran(trace)
    assert table["chain 1"].max() == passes[1, 0]
    cs.sample(50, model=model, discard_tuned_samples=False, checkpoint=tmp_path / "run", **QUIET)
    assert cs.diagnostics.what_ran(cs.open_checkpoint(tmp_path / "run")).equals(table)
    trace.to_netcdf(tmp_path / "trace.nc", engine="h5netcdf")
    with xr.open_datatree(tmp_path / "trace.nc", engine="h5netcdf") as stored:
        assert cs.diagnostics.what_ran(stored).equals(table)
    page = cs.report(trace, tmp_path / "report.html", model=model).read_text(encoding="utf-8")
    assert "chain 1" in page and "passes" in page


def test_a_plan_with_a_users_step_makes_one_pass():
    model = slow_pair()
    trace = cs.sample(50, step=cs.Slice(model["z"], model), model=model, **QUIET)
    assert (trace.sample_stats["passes"] == 1).all()


def test_a_plan_fits_a_page_and_puts_like_variables_on_one_row():
    with pm.Model():
        for k in range(40):
            pm.Poisson(f"count_{k}", pm.Gamma(f"rate_in_district_{k}", 2, 1), observed=k)
        long = pm.Laplace("a_coefficient_whose_name_is_longer_than_any_column_is_wide", 0, 1)
        pm.StudentT("the_response_" * 8, 4, mu=long * NOISE[0, :5], observed=UNIFORMS[:5])
        plan = cs.plan(rules=[lambda survey: []])  # With a rule, the loop is not rolled.
    text = repr(plan)
    assert max(map(len, text.splitlines())) <= 100
    assert text.count("Conjugate") == 1 and "28 more" in text and len(plan.table()) == 41
    assert "(" not in text and "not conjugate" in text


def test_a_rule_wins_by_price_and_a_declined_offer_falls_away():
    def rule(survey):
        mu, phi = survey.variables
        yield survey.offer(phi, updates.Multiplicative(), passes=0.01)
        yield survey.offer(mu, updates.Multiplicative(), passes=0.01)  # It has both signs.
        yield survey.offer(mu, updates.RandomWalk(), passes=1000)

    plan = cs.plan(toy_model(), rules=[rule])
    assert [(step.kind, *step.names) for step in plan] == [
        ("Conjugate", "mu"),
        ("Multiplicative", "phi"),
    ]


@pytest.mark.parametrize("runner", ["cs", "pm"])
def test_a_proposal_outside_the_support_is_refused(runner):
    with pm.Model():
        x = pm.Exponential("x", 1)
        step = cs.FunctionStep(x, lambda state, rng: (state.x + rng.normal(), 0.0), hastings=True)
        assert_distribution(run(runner, step)["x"], stats.expon())


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (1.0, "a proposal and its log Hastings ratio"),
        ((1.0, np.nan), "ratio is NaN"),
        ((1.0, np.inf), "plus infinity"),
        ((1.5, 0.0), "a fraction"),
        ((np.ones(2), 0.0), "shape"),
    ],
)
def test_a_bad_proposal_is_named(result, words):
    with pm.Model(), pytest.raises(ValueError, match=words):
        run(step=cs.FunctionStep(pm.Poisson("n", 3), lambda *_: result, hastings=True))


def test_a_rule_cannot_leave_a_variable_to_a_move_that_misses_values():
    def rule(survey):
        yield survey.offer(survey.variables, updates.Exchange(), passes=1e-6)

    with pm.Model():
        counts = pm.Poisson("counts", [3.0, 5.0])
        pm.Normal("y", counts.sum(), 1e3, observed=8.0)
        trace = cs.sample(4000, step=cs.plan(rules=[rule]), random_seed=1, progressbar=False)
    assert trace.posterior["counts"].sum("counts_dim_0").var() == pytest.approx(8, rel=0.15)
