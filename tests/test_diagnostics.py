import json
import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytest
from agreement import assert_moments, run

import custom_steps as cs
from custom_steps.diagnostics import diagnose, warn_about_convergence


def noise(*shape, chains=4, draws=1000):
    return np.random.default_rng(0).standard_normal((chains, draws, *shape))


def trace_of(**variables):
    return az.from_dict({"posterior": variables})


def judge(free=None, **variables):
    return diagnose(trace_of(**variables)["posterior"].to_dataset(), free)


def test_independent_draws_pass_with_arviz_figures():
    draws = noise(3)
    diagnosis = judge(x=draws)
    assert diagnosis.verdict == "converged"
    summary = az.summary(trace_of(x=draws), round_to="none").loc[diagnosis.mixing.index]
    np.testing.assert_allclose(diagnosis.mixing["ess"], summary["ess_bulk"])
    np.testing.assert_allclose(diagnosis.mixing["rhat"], summary["r_hat"])


def shifted(draws):
    draws[0] += 1


def wider(draws):
    draws[0] *= 4


def sticky(draws):
    draws[:] = np.repeat(draws[:, ::100], 100, axis=1)


def one_chain_frozen(draws):
    draws[0] = 0


def frozen_apart(draws):
    draws[:] = np.arange(4)[:, None]


def one_nan(draws):
    draws[1, 5] = np.nan


@pytest.mark.parametrize("spoil", [shifted, wider, sticky, one_chain_frozen, frozen_apart, one_nan])
@pytest.mark.parametrize("scale", [1e-20, 1e9])
def test_one_bad_element_among_hundreds_is_found(spoil, scale):
    draws = noise(20, 25)
    spoil(draws[:, :, 13, 7])
    diagnosis = judge(x=draws * scale)
    assert diagnosis.verdict == "not converged"
    assert ("x has NaN" if spoil is one_nan else "x[13, 7]") in diagnosis.failures[0]


def test_a_frozen_variable_is_named_and_hides_nothing():
    apart = noise() + np.arange(4)[:, None]
    frozen, disagreeing, *_ = judge(a=np.ones((4, 1000)), b=apart).failures
    assert frozen == "a never moved."
    assert "R-hat" in disagreeing


def test_constants_are_faults_only_in_free_real_variables():
    partly = noise(3)
    partly[..., 1] = 0
    assert judge({"x"}, x=noise(), constant=np.ones((4, 1000)), partly=partly).converged
    assert judge({"z"}, z=partly > 0).converged
    assert judge({"x"}, x=partly).failures == ["x[1] never moved."]
    assert judge({"unstored"}, total=np.ones((4, 1000))).failures == ["total never moved."]


def test_one_chain_is_compared_with_itself():
    assert judge(x=noise(chains=1, draws=2000)).converged
    drifting = noise(chains=1, draws=2000) + np.linspace(0, 3, 2000)
    assert "R-hat" in judge(x=drifting).failures[0]


def test_short_runs():
    assert judge(x=noise(draws=75)).verdict == "run longer"
    assert "too few" in judge(x=noise(draws=5)).failures[0]


def test_the_warning_uses_the_plan_and_copes_with_long_runs():
    long = noise(draws=20_000)
    trace = trace_of(x=long, y=long**2, constant=np.ones_like(long))
    trace["posterior"].attrs["plan"] = json.dumps([{"variables": "x, y"}])
    with warnings.catch_warnings(action="error"):
        warn_about_convergence(trace)
    trace["posterior"].attrs["plan"] = json.dumps([{"variables": "x, constant"}])
    with pytest.warns(cs.ConvergenceWarning, match="constant never moved"):
        warn_about_convergence(trace)


@pytest.mark.parametrize("seed", range(10))
def test_a_heavy_tailed_element_that_disagrees_is_found(seed):
    draws = np.random.default_rng(seed).standard_cauchy((4, 1000, 300))
    draws[0, :, 77] += 3
    assert 1.05 < az.rhat(draws[..., 77]) < 1.2
    assert "x[77]" in judge(x=draws).failures[0]


def test_divergences_are_a_failure():
    trace = az.from_dict({"posterior": {"x": noise()}, "sample_stats": {"diverging": noise() > 2}})
    with pytest.warns(cs.ConvergenceWarning, match=f"diverged in {(noise() > 2).sum()} of"):
        warn_about_convergence(trace)


def labelled(y):
    z = pm.Bernoulli("z", 0.5, shape=len(y))
    pm.Normal("y", 30 * z, observed=y)
    return z


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", [lambda z: None, cs.RandomWalk])
def test_labels_that_are_certain_are_no_fault(make):
    with pm.Model():
        step = make(labelled([0, 30, 31]))
        trace = cs.sample(step=step, random_seed=1, progressbar=False)
    assert (trace.posterior["z"] == [0, 1, 1]).all()


def test_one_stuck_label_among_certain_ones_is_named(tmp_path):
    def all_but_one(state, rng):
        return np.array([0, 1, state.z[2], rng.integers(2)])

    with pm.Model():
        step = cs.FunctionStep(labelled([0, 30, 15, 15]), all_but_one)
        with pytest.warns(cs.ConvergenceWarning, match=r"^z\[2\] never moved.$"):
            trace = cs.sample(step=step, initvals={"z": 0}, random_seed=1, progressbar=False)
    assert "z[2] never moved" in cs.report(trace, tmp_path / "report.html").read_text("utf-8")


def test_a_label_that_a_constraint_locks_is_not_taken_for_certain():
    with pm.Model():
        z = pm.Bernoulli("z", 0.5)
        pm.Binomial("y", pm.Poisson("n", 50 * z), 0.01, observed=0)
        with pytest.warns(cs.ConvergenceWarning, match="z never moved"):
            cs.sample(step=cs.SiteFlip(z), initvals={"z": 1, "n": 50}, progressbar=False)


@pytest.mark.parametrize(
    ("prior", "proposal"),
    [
        (lambda: pm.Normal("x", 1), lambda x: pm.Exponential.dist(1)),
        (lambda: pm.Beta("x", 2, 2, shape=2), lambda x: pm.Uniform.dist(0, [1, 0.8])),
        (lambda: pm.Poisson("x", 2), lambda x: pm.Poisson.dist(x)),
    ],
)
def test_a_proposal_that_misses_part_of_the_support(prior, proposal):
    with pm.Model():
        step = cs.MetropolisHastings(x := prior(), proposal(x))
        assert "can never reach" in repr(cs.check(step))
        for runner in ("cs", "pm"):
            with pytest.raises(ValueError, match="proposal for x can never reach"):
                run(runner, step)
            assert run(runner, [step, cs.Slice(x)], 300).sizes["draw"] == 300


@pytest.mark.parametrize(
    "proposal", [lambda x: pm.Uniform.dist(x - 1, x + 1), lambda x: pm.Uniform.dist(-9, 9)]
)
def test_a_bounded_proposal_that_misses_no_mass(proposal):
    with pm.Model():
        x = pm.Normal("x")
        assert_moments(run(step=cs.MetropolisHastings(x, proposal(x)))["x"], 0, 1)


def test_a_label_that_is_certain_of_whichever_value_it_has():
    with pm.Model():
        shift = 40 * pm.Bernoulli("z", 0.5)
        pm.Normal("y", pm.Laplace("x", 0, 100.0) + shift, observed=3)
        with pytest.warns(cs.ConvergenceWarning, match="z never moved"):
            cs.sample(initvals={"z": 0, "x": 3}, random_seed=1, progressbar=False)


@pytest.mark.filterwarnings("error::custom_steps.ConvergenceWarning")
def test_the_fixed_entries_of_a_cholesky_factor_are_no_fault():
    with pm.Model():
        pm.MvNormal("y", np.zeros(2), chol=pm.LKJCorr("c", 2, 2), observed=[[1, 1.2], [-0.5, -0.8]])
        assert (cs.sample(random_seed=1, progressbar=False).posterior["c"][..., 0, 1] == 0).all()
