"""Plans as objects, and the steps for variables with little structure."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from agreement import (
    NOISE,
    UNIFORMS,
    assert_distribution,
    assert_mean,
    assert_moments,
    assert_toy_posterior,
    assert_weighted,
    grid,
    run,
    toy_model,
)
from scipy import stats

import custom_steps as cs


def test_a_plan_prints_can_be_edited_and_runs_in_pymc():
    with toy_model() as model:
        plan = cs.plan()
        assert plan.table()["conditional"].tolist() == ["Normal", "Gamma"]
        assert "Conjugate" in repr(plan) and "<table" in plan._repr_html_()
        plan[0] = cs.RandomWalk(model.mu)
        plan.reverse()
        assert_toy_posterior(run("pm", plan))
        assert [step.kind for step in cs.plan()] == ["Conjugate", "Conjugate"]


@pytest.mark.parametrize("runner", ["cs", "pm"])
@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_variables_without_observed_descendants_are_drawn_forward(runner):
    with pm.Model():
        m = pm.Normal("m")
        pm.Normal("y", m, observed=[1, np.nan, 2])
        pm.Poisson("count", np.exp(pm.Normal("new", m, 0.1)))
        plan = cs.plan()
        assert [(step.kind, step.names) for step in plan] == [
            ("Conjugate", ["m"]),
            ("Forward", ["y_unobserved", "new", "count"]),
        ]
        posterior = run(runner, plan[::-1])
    assert_moments(posterior["y_unobserved"], 1, np.sqrt(4 / 3))
    assert_moments(posterior["new"] - posterior["m"], 0, 0.1)
    assert_mean(posterior["count"], np.exp(1 + (1 / 3 + 0.01) / 2), least_ess=3000)


def test_a_childless_variable_whose_check_confines_its_parent():
    with pm.Model():
        pm.Normal("y", 0, pm.Normal("s"))
        assert_moments(run()["s"], np.sqrt(2 / np.pi), np.sqrt(1 - 2 / np.pi))


def test_correlated_scalars_are_sliced_along_learnt_directions():
    x = 100 + np.linspace(-1, 1, 10)
    y = 1e7 + NOISE[0, :10]
    with pm.Model():
        a, b = pm.Flat("a"), pm.Laplace("b", 0, 1)
        pm.StudentT("y", 4, mu=a + b * x, observed=y)
        draws = run()["b"]
    centre, b = grid((-4, 4), (-5, 5), points=200)
    log_weights = stats.t.logpdf(y - 1e7 - centre[:, None] - b[:, None] * (x - 100), 4).sum(
        1
    ) - abs(b)
    assert_weighted(draws, b, log_weights, least_ess=10_000)


def test_pymc_takes_the_whole_model_only_for_a_gradient_that_we_cannot_write():
    with pm.Model():
        x = pm.Normal("x", shape=70)
        pm.Normal("y", pt.sort(x), pm.HalfNormal("s"), observed=np.sort(UNIFORMS[:70]))
        (step,) = cs.plan()
        assert step.names == ["x", "s"] and "whole model" in step.conditional
        pm.Normal("other", pm.Bernoulli("z", 0.5), observed=1)
        assert "NUTS" in str(cs.plan()) and "whole model" not in str(cs.plan())


def test_an_improper_conditional_is_an_error():
    with pm.Model():
        a = pm.Flat("a", shape=3)
        pm.Normal("y", [a[0], a[0] + a[1]], observed=[1, 2])
        with pytest.raises(ValueError, match=r"updating a.*improper"):
            run()


def test_degrees_of_freedom_with_the_weights_integrated_out():
    y = stats.t(6).ppf(UNIFORMS[:150])
    with pm.Model():
        nu = pm.Gamma("nu", 2, 0.1)
        pm.Normal("y", 0, tau=pm.Gamma("w", nu / 2, nu / 2, shape=y.size), observed=y)
        draws = run(draws=3000)["nu"]
    (nu,) = grid((0, 200), points=2000)
    log_weights = stats.t.logpdf(y, nu[:, None]).sum(1) + stats.gamma.logpdf(nu, 2, scale=10)
    assert_weighted(np.log(draws), np.log(nu), log_weights, least_ess=1500)


@pytest.mark.parametrize(("freedom", "tune"), [(3, 1000), (1000, 100)])
def test_a_badly_scaled_block_is_learnt(freedom, tune):
    scales, centre = np.array([1e-4, 1, 300, 0.02]), np.array([0.01, -20, 900, 1])
    mixing = np.linalg.qr(NOISE[:, :4])[0] * np.array([[1], [5], [30], [2]])
    with pm.Model():
        x = pm.Flat("x", shape=4)
        squares = (pt.dot(mixing, (x - centre) / scales) ** 2).sum()
        pm.Potential("t", -(freedom + 4) / 2 * pt.log1p(squares / freedom))
        draws = run(draws=5000, tune=tune)["x"].values
    for whitened in np.moveaxis((draws - centre) / scales @ mixing.T, -1, 0):
        assert_distribution(whitened, stats.t(freedom), least_ess=2000)


def test_rounding_error_far_out_in_a_tail_does_not_trap_a_chain():
    """The classic prior for a Beta's size reaches values where the density is rounding error."""
    trials, y = np.array([12, 30, 45, 20, 55, 38]), np.array([2, 4, 10, 1, 9, 8])
    with pm.Model():
        size = pm.Pareto("size", 0.5, 1)
        pm.Binomial("y", trials, pm.Beta("p", size / 6, size * 5 / 6, shape=6), observed=y)
        draws = np.log(run(draws=60_000)["size"])
    (logs,) = grid((0, 24), points=2000)
    size = np.exp(logs)[:, None]
    log_weights = stats.betabinom.logpmf(y, trials, size / 6, size * 5 / 6).sum(1) - logs / 2
    assert_weighted(draws, logs, log_weights, least_ess=2000)


def test_a_ridge_between_conjugate_variables_is_followed():
    x = np.linspace(1, 6, 12)
    y = 2 * 0.7**x + 0.03 * NOISE[0, :12]
    with pm.Model():
        pm.Normal("y", pm.Normal("a", 0, 10) * pm.Uniform("b", 0, 1) ** (x + 4), 0.03, observed=y)
        posterior = run(draws=4000)
    a, b = grid((5, 13), (0.65, 0.76), points=400)
    log_weights = -((y - a[:, None] * b[:, None] ** (x + 4)) ** 2).sum(1) / 0.0018 - a**2 / 200
    assert_weighted(posterior["a"], a, log_weights, least_ess=3000)
    assert_weighted(posterior["a"] * posterior["b"] ** 7, a * b**7, log_weights)


def test_a_supplementary_move_does_not_count_as_a_variables_step():
    with pm.Model():
        pm.Gamma("y", pm.Exponential("shape", 1), pm.Gamma("rate", 2, 1), observed=UNIFORMS[:5])
        kept = [step for step in cs.plan() if step.kind != "Slice"]
        assert [step.names for step in cs.plan(step=kept)[len(kept) :]] == [["shape"]]
