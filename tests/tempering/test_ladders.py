"""A tempered run: its ladder, its statistics, its warnings, and one trace for one seed."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from agreement import NOISE, assert_mean, toy_gibbs, toy_model
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate

import custom_steps as cs
from custom_steps.runner import executors
from custom_steps.structure.factors import Density
from custom_steps.structure.model import structure_of
from custom_steps.symbolic.expressions import Axis, Const
from custom_steps.symbolic.rewriting import Substitution, evaluate
from custom_steps.tempering import spacing
from custom_steps.tempering.path import Path
from custom_steps.tempering.routines import Tempering
from custom_steps.tempering.stand_ins import StandIn

QUIET = {"progressbar": False, "random_seed": 5}
UNCHECKED = {"compute_convergence_checks": False, "tempering": True, "chains": 2, **QUIET}


def two_modes():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 0.2, 1) ** 2, 0.1, observed=[4.0])
    return model


def assert_same_draws(a, b):
    for group in ("posterior", "sample_stats"):
        xr.testing.assert_equal(a[group].dataset, b[group].dataset)


def test_one_seed_gives_one_trace(tmp_path, monkeypatch):
    def sample(draws=300, **options):
        return cs.sample(draws, 400, model=two_modes(), **UNCHECKED, **options)

    expected = sample(cores=1)
    assert_same_draws(sample(cores=2), expected)
    sample(100, checkpoint=tmp_path)
    assert_same_draws(sample(checkpoint=tmp_path), expected)
    with pytest.raises(ValueError, match="tempering=True, not False"):
        cs.sample(300, 400, 2, model=two_modes(), checkpoint=tmp_path, **QUIET)
    monkeypatch.setattr(executors, "LEG_SECONDS", 0)  # The ladder is saved at every stage.
    with ThreadPoolExecutor(2) as pool:
        assert_same_draws(sample(executor=pool), expected)


@pytest.mark.slow
def test_another_process_builds_the_same_ladder():
    with pm.Model() as model:
        mu, z = (
            pm.Normal("mu", 0, 4, shape=2),
            cs.MarkovChain("z", [0.5, 0.5], np.full((2, 2), 0.5), shape=20),
        )
        pm.Normal("y", mu[z], 1, observed=3 * NOISE[0, :20])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        remote = cs.sample(200, 400, model=model, executor=pool, **UNCHECKED)
    assert_same_draws(remote, cs.sample(200, 400, model=model, **UNCHECKED))


def test_the_ladder_tunes_itself_and_reports():
    stats = cs.sample(model=two_modes(), **UNCHECKED)["sample_stats"]
    assert 0.5 < stats["swap_accept"].mean() < 0.75
    assert (stats["round_trips"].sum("draw") > 100).all()
    with pm.Model():
        pm.Normal("y", pm.Normal("x", 0, 1e6, shape=4), 1, observed=np.ones(4))
        vague = cs.sample(**UNCHECKED)["sample_stats"]
    assert 0.5 < vague["swap_accept"].mean() < 0.75
    assert vague["rungs"].min() > 3 * stats["rungs"].max()


def test_without_data_every_other_scan_is_a_round_trip():
    with pm.Model():
        trace = cs.sample(step=cs.RandomWalk(pm.Normal("x"), scale=0.01), **UNCHECKED)
    assert (trace["sample_stats"]["round_trips"].sum("draw") == 500).all()
    assert_mean(trace["posterior"]["x"] ** 2, 1)


def test_exact_draws_stay_exact_at_every_temperature():
    model = toy_model()
    for steps in (None, toy_gibbs(model)):
        hot = Tempering(structure_of(model), cs.plan(model, steps)).hot_updates
        assert [update.label for update in hot] == ["Conjugate_mu", "Conjugate_phi"]


def test_labels_are_summed_out_only_where_that_is_cheap():
    for design, absent in (np.eye(12), {"z"}), (NOISE[0, :12] + np.eye(12), set()):
        with pm.Model() as model:
            effects = pm.Bernoulli("z", 0.5, shape=12) * pm.Normal("b")
            pm.Normal("y", design @ effects, observed=NOISE[1, :12])
        assert Path.of(structure_of(model)).absent == absent


def test_chains_in_separate_modes_are_told_of_tempering():
    with two_modes() as model:
        options = {"initvals": [{"x": 2}, {"x": -2}] * 2, "step": cs.RandomWalk(model.x), **QUIET}
        with pytest.warns(cs.ConvergenceWarning, match="try tempering=True"):
            cs.sample(**options)
        with pytest.warns(cs.ConvergenceWarning, match=r"made \d+ round trips") as caught:
            cs.sample(60, tempering=True, **options)
        assert "try tempering" not in str(caught[0].message)


def test_chains_that_merely_crawl_are_not():
    with pm.Model(), pytest.warns(cs.ConvergenceWarning, match="disagree") as caught:
        cs.sample(step=cs.RandomWalk(pm.Normal("x"), scale=0.01), **QUIET)
    assert "tempering" not in str(caught[0].message)


def test_a_walk_that_truncates_its_variable_is_refused():
    with pm.Model(), pytest.raises(ValueError, match="bounds truncate n"):
        cs.sample(step=cs.LogitWalk(pm.Poisson("n", 5), upper=8), **UNCHECKED)


@pytest.mark.parametrize("tune", [0, 5, 30])
def test_with_little_tuning(tune):
    trace = cs.sample(20_000, tune, model=two_modes(), **UNCHECKED)
    assert_mean(trace["posterior"]["x"] > 0, 0.6899)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(-1, 12), st.integers(1, 30), st.integers(0, 100))
def test_spacing_evens_out_the_swaps_of_a_normal_model(log_precision, size, seed):
    rng, precision, betas = np.random.default_rng(seed), 10**log_precision, spacing.FIRST_BETAS

    def levels(scans):
        return -0.5 * precision / (1 + precision * betas) * rng.chisquare(size, (scans, betas.size))

    for _ in spacing.rounds(1000):
        betas = spacing.respaced(betas, levels(200))
    assert (betas[0], betas[-1]) == (0, 1)
    rates = spacing.acceptance(betas, levels(5000))
    assert rates.min() > 0.45
    assert rates.mean() < 0.8 or betas.size == 3


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("ends", [(2, 7), (3, np.inf), (-np.inf, -2), (-np.inf, np.inf)])
def test_a_stand_ins_integral(ends, discrete):
    with pm.Model() as model:
        whole = partial(pm.CustomDist, logp=lambda x: -x * x, dtype="int64")
        x = whole("x") if discrete else pm.Normal("x", 0, 0.5)
        pm.Potential("bounds", pm.math.switch((x >= ends[0]) & (x <= ends[1]), 0, -np.inf))
    stand_in = StandIn(structure_of(model), "x")
    density, x, far = Density.of(stand_in.factors()).value, stand_in.x, 20 * stand_in.scale
    values = np.arange(max(ends[0], -far), min(ends[1], far) + 0.01, 1 if discrete else 0.25)
    axis = Axis(values.size)
    everywhere = Substitution(variables={x: lambda _: Const(values, [axis])})
    heights = np.exp(evaluate(everywhere, density, axis))
    area = heights.sum() if discrete else integrate.simpson(heights, x=values)
    assert stand_in.log_integral() == pytest.approx(np.log(area), abs=1e-5)
