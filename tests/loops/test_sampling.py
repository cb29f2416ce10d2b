"""A model written as a loop is sampled as arrays, and comes back under its own names."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest
from agreement import assert_mean, assert_moments, assert_weighted, by_nuts, run
from scipy import stats

import custom_steps as cs

Y = np.array([0.3, 1.1, 0.2, 2.4, 3.0, 2.2, 1.0, 1.9])
STATES = [f"x{t}" for t in range(Y.size)]
SHORT = {"draws": 50, "tune": 50, "chains": 2, "random_seed": 1, "quiet": True}
SHORT |= {"compute_convergence_checks": False}


def walk(y=Y):
    with pm.Model() as model:
        data, x = pm.Data("data", y), pm.Normal("origin")
        for t in range(y.size):
            x = pm.Normal(f"x{t}", x, 0.5)
            pm.Deterministic(f"pair{t}", x + np.arange(2))
            pm.Normal(f"y{t}", x, 1, observed=data[t])
    return model


def assert_walk(posterior, y=Y):
    times = np.arange(1, y.size + 1)
    covariance = np.linalg.inv(
        np.linalg.inv(1 + np.minimum.outer(times, times) / 4) + np.eye(y.size)
    )
    mean = covariance @ y
    for t in (0, 4, 7):
        assert_moments(posterior[f"x{t}"], mean[t], covariance[t, t] ** 0.5)
    assert_mean(posterior["x2"] * posterior["x3"], covariance[2, 3] + mean[2] * mean[3])


@pytest.mark.parametrize("runner", ["cs", "pm"])
def test_a_plan_follows_new_data(runner):
    with walk():
        steps = cs.plan()
        assert [step.names for step in steps] == [["origin", "x0..x7"]]
        pm.set_data({"data": -2 * Y})
        assert_walk(run(runner, steps), -2 * Y)


def test_a_step_of_the_users_own_sees_the_members():
    with walk() as model:
        assert_walk(run("cs", [*cs.plan(), cs.Slice(model["x3"])]))


def test_the_trace_is_laid_out_as_without_rolling():
    options = SHORT | {"discard_tuned_samples": False, "idata_kwargs": {"log_likelihood": True}}
    with walk() as model:
        ours, plain = cs.sample(**options), cs.sample(step=cs.Slice(model["x0"]), **options)
    assert "x0..x7" in ours.posterior.attrs["plan"]
    for group in set(plain.children) - {"sample_stats", "warmup_sample_stats"}:
        assert list(ours[group].data_vars) == list(plain[group].data_vars)
        assert ours[group].coords.to_dataset().equals(plain[group].coords.to_dataset())
        assert all(x.dims == plain[group][name].dims for name, x in ours[group].data_vars.items())
    assert ours.observed_data.equals(plain.observed_data)
    np.testing.assert_allclose(ours.posterior["pair5"][..., 1], ours.posterior["x5"] + 1)


def test_checkpoints_and_executors_give_the_same_draws(tmp_path):
    with walk(), ThreadPoolExecutor(2) as pool:
        plain = cs.sample(**SHORT)
        cs.sample(checkpoint=tmp_path, **SHORT | {"draws": 20})
        others = cs.sample(checkpoint=tmp_path, **SHORT), cs.sample(executor=pool, **SHORT)
    for other in (*others, cs.open_checkpoint(tmp_path)):
        assert other.posterior.equals(plain.posterior)
        assert other.observed_data.equals(plain.observed_data)


def test_var_names_picks_members():
    with walk():
        trace = cs.sample(var_names=["pair2", "x6", "origin"], **SHORT)
    assert list(trace.posterior.data_vars) == ["pair2", "x6", "origin"]


@pytest.mark.parametrize("count", [1, Y.size])
def test_initvals_reach_members(count):
    with walk() as model:
        pm.Potential("wall", pm.math.switch(model["x0"] > 50, -np.inf, 0))
        with pytest.raises(ValueError, match="impossible start"):
            cs.sample(initvals=dict.fromkeys(STATES[:count], 60.0), **SHORT)


@pytest.mark.slow
def test_a_rolled_model_can_go_to_nuts():
    with walk():
        arrays = cs.plan()[0].model
        nuts = cs.Survey(cs.structure.model.structure_of(arrays), ()).offer(
            arrays.free_RVs, by_nuts(arrays.free_RVs, arrays).update.move
        )
        trace = cs.sample(2000, step=nuts, random_seed=1, quiet=True)
    assert_walk(trace.posterior)
    assert trace.observed_data["y3"] == Y[3]


def test_counts_that_read_each_other():
    y, sizes = [7, 4, 9, 12, 8, 10], np.arange(70)
    with pm.Model():
        size = 6
        for t, seen in enumerate(y):
            size = pm.Binomial(f"survivors{t}", size, 0.6) + pm.Poisson(f"recruits{t}", 0.5 * size)
            pm.Poisson(f"y{t}", size, observed=seen)
        posterior = run("cs", draws=10_000)
    survive = stats.binom.pmf(sizes, sizes[:, None], 0.6)
    recruit = stats.poisson.pmf(sizes, 0.5 * sizes[:, None])
    moves = np.array(
        [np.convolve(a, b)[: sizes.size] for a, b in zip(survive, recruit, strict=True)]
    )
    weights = (sizes == 6) * 1.0
    for seen in y:
        weights = weights @ moves * stats.poisson.pmf(seen, sizes)
    assert_weighted(
        posterior["survivors5"] + posterior["recruits5"], sizes, np.log(weights + 1e-300)
    )
