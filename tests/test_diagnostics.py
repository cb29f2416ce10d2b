import json
import warnings

import arviz as az
import numpy as np
import pytest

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
