"""What `cs.sample` promises of any run."""

import json

import arviz as az
import numba
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from agreement import (
    TOY_DATA,
    assert_moments,
    assert_toy_posterior,
    by_nuts,
    run,
    toy_gibbs,
    toy_model,
)
from pymc.step_methods import BlockedStep

import custom_steps as cs
from custom_steps.runner import sampling
from custom_steps.steps.foreign import NUTS

QUIET = {"progressbar": False, "compute_convergence_checks": False}


def sample(model, step, draws=60, **options):
    defaults = {"tune": 40, "chains": 2, "random_seed": 7, **QUIET}
    return cs.sample(draws, step=step, model=model, **(defaults | options))


def assert_same_draws(one, other):
    for group in ("posterior", "sample_stats"):
        xr.testing.assert_equal(one[group].dataset, other[group].dataset)


@pytest.fixture(scope="module")
def toy():
    with toy_model() as model:
        return model, [toy_gibbs(model)[0], cs.RandomWalk(model["phi"])]


@pytest.fixture(scope="module")
def nuts(toy):
    model, _ = toy
    return [toy_gibbs(model)[0], by_nuts(model["phi"], model=model)]


def grouped_model():
    coords = {"group": ["north", "south"], "row": range(12)}
    with pm.Model(coords=coords) as model:
        group = pm.Data("which", np.arange(12) % 2, dims="row")
        y = pm.Data("values", TOY_DATA[:12], dims="row")
        mu = pm.Normal("mu", 0, 1, dims="group")
        pm.Deterministic("twice", 2 * mu)
        pm.Normal("y", mu[group], 1, observed=y, dims="row")
        return model, [cs.Slice(mu)]


def test_cores_change_no_draw(toy):
    first = sample(*toy, draws=5000, chains=3, cores=1)
    for cores in (2, 5):
        assert_same_draws(first, sample(*toy, draws=5000, chains=3, cores=cores))
    assert len(set(first.posterior["mu"][:, -1].values)) == 3


@pytest.mark.parametrize(
    "seed", [lambda: [3, 3], lambda: np.random.default_rng(3), lambda: np.int32(3)]
)
def test_each_kind_of_seed_repeats_with_distinct_chains(toy, seed):
    trace = sample(*toy, random_seed=seed())
    assert_same_draws(trace, sample(*toy, random_seed=seed()))
    assert not np.isin(*trace.posterior["mu"].values).any()


def test_unseeded_runs_differ(toy):
    draws = [sample(*toy, random_seed=None).posterior["mu"].values for _ in range(2)]
    assert not np.isin(*draws).any()


@pytest.mark.parametrize(("thin", "tune"), [(1, 0), (3, 40), (7, 5), (5, 40)])
def test_thinning_keeps_the_last_of_every_few_sweeps(toy, thin, tune):
    options = {"tune": tune, "discard_tuned_samples": False}
    full = sample(*toy, draws=20 * thin, **options)
    thinned = sample(*toy, draws=20, thin=thin, **options)
    np.testing.assert_array_equal(
        thinned.posterior["mu"], full.posterior["mu"][:, thin - 1 :: thin]
    )
    np.testing.assert_array_equal(thinned.posterior["draw"], np.arange(20))
    if tune >= thin:
        expected = full.warmup_posterior["mu"][:, tune % thin + thin - 1 :: thin]
        np.testing.assert_array_equal(thinned.warmup_posterior["mu"], expected)


def test_warm_up_is_stored_on_request_and_scales_adapt_only_then(toy):
    kept, plain = sample(*toy, discard_tuned_samples=False), sample(*toy)
    assert_same_draws(kept, plain)
    assert "warmup_posterior" not in plain.children
    assert (kept.warmup_sample_stats["RandomWalk_phi_scale"].std("draw") > 0).all()
    assert (np.ptp(kept.sample_stats["RandomWalk_phi_scale"].values, axis=1) == 0).all()
    moved = kept.posterior["phi"].diff("draw") != 0
    np.testing.assert_array_equal(kept.sample_stats["RandomWalk_phi_accept"][:, 1:], moved)


def test_a_deterministic_can_be_stored_alone(toy):
    alone = sample(*toy, var_names=["sigma"]).posterior
    assert list(alone.data_vars) == ["sigma"]
    np.testing.assert_allclose(alone["sigma"], sample(*toy).posterior["phi"] ** -0.5)


def test_starts_are_dispersed_unless_given(toy):
    model, _ = toy
    stay = cs.FunctionStep([model["mu"], model["phi"]], lambda state, rng: state, model=model)

    def starts(initvals):
        return sample(model, stay, draws=1, tune=0, chains=3, initvals=initvals).posterior

    assert len(np.unique(starts(None)["phi"])) == 3
    np.testing.assert_array_equal(starts({model["phi"]: 2.5})["phi"], 2.5)
    each = starts([{"mu": -4}, None, {"mu": 9, "phi": 0.1}])
    assert each["mu"].values[[0, 2], 0].tolist() == [-4, 9]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"draws": 0}, "draws must be"),
        ({"thin": 1.5}, "thin must be"),
        ({"tune": -1}, "tune must be"),
        ({"random_seed": [1]}, "1 seeds for 2 chains"),
        ({"random_seed": -1}, "random_seed must be"),
        ({"var_names": ["nu"]}, r"not \['nu'\]"),
        ({"initvals": [{}]}, "1 entries for 2 chains"),
        ({"initvals": {"nu": 1}}, "initvals names nu"),
        ({"initvals": {"mu": [1, 2]}}, "initial value of mu"),
        ({"initvals": {"phi": -1}}, "impossible start: phi"),
        ({"initvals": {"mu": np.nan}}, "impossible start: mu"),
    ],
)
def test_bad_keywords_are_named(toy, options, words):
    with pytest.raises(ValueError, match=words):
        sample(*toy, **options)


def test_a_nan_names_its_variable(toy):
    model, _ = toy
    broken = cs.FunctionStep(model["mu"], lambda state, rng: np.nan, model=model)
    with pytest.raises(ValueError, match=r"updating mu .* NaN"):
        sample(model, [broken, toy[1][1]])


def test_an_index_out_of_range_names_its_variable():
    with pm.Model() as model:
        k = pm.Poisson("k", 1)
        pm.Normal("y", pm.math.constant([0.0, 1.0])[k], 1, observed=1.0)
    with pytest.raises(IndexError, match=r"\bk\b"):
        sample(model, None, draws=2000, initvals={"k": 0})


def test_convergence_warnings(toy):
    model, (gibbs, _) = toy
    stay = cs.FunctionStep(model["phi"], lambda state, rng: state.phi, model=model)
    with pytest.warns(cs.ConvergenceWarning, match="phi never moved"):
        sample(model, [gibbs, stay], compute_convergence_checks=True)
    crawl = cs.RandomWalk(model["phi"], 1e-4, model=model)
    with pytest.warns(cs.ConvergenceWarning, match="R-hat.*ESS"):
        sample(model, [gibbs, crawl], compute_convergence_checks=True)


def test_the_progress_bar_counts_sweeps(toy, capsys):
    sample(*toy, progressbar=True)
    assert "200/200" in capsys.readouterr().err


def test_the_trace_serves_arviz_and_pymc(tmp_path):
    model, steps = grouped_model()
    trace = sample(model, steps, draws=400)
    assert trace.posterior["twice"].dims == ("chain", "draw", "twice_dim_0")
    assert "mu[south]" in az.summary(trace).index
    np.testing.assert_array_equal(trace.observed_data["y"], TOY_DATA[:12])
    assert trace.constant_data["which"].dims == ("row",)
    assert json.loads(trace.posterior.attrs["plan"])[0]["step"] == "Slice"
    trace.to_netcdf(tmp_path / "trace.nc")
    xr.testing.assert_equal(az.from_netcdf(tmp_path / "trace.nc"), trace)
    pm.compute_log_likelihood(trace, model=model, progressbar=False)
    assert 0.5 < az.loo(trace).p < 6
    predicted = pm.sample_posterior_predictive(trace, model, progressbar=False, random_seed=1)
    assert predicted.posterior_predictive["y"].shape == (2, 400, 12)


def test_new_data_take_effect_on_the_same_steps():
    model, steps = grouped_model()
    before = sample(model, steps)
    for y in (TOY_DATA[:12] + 5, TOY_DATA):
        which = np.arange(y.size) % 2
        pm.set_data({"values": y, "which": which}, model, coords={"row": range(y.size)})
        precision = 1 + y.size / 2
        mean = np.bincount(which, y) / precision
        assert_moments(run(step=steps, model=model)["mu"], mean, precision**-0.5)
    np.testing.assert_array_equal(before.observed_data["y"], TOY_DATA[:12])


def test_a_resized_variable_moves_in_all_its_elements():
    with pm.Model() as model:
        y = pm.Data("values", TOY_DATA[:9])
        mu = pm.Normal("mu", shape=y.shape)
        pm.Normal("y", mu, observed=y)
        step = cs.Gibbs(mu, pm.Normal.dist(y / 2, 0.5**0.5))
    sample(model, step)
    pm.set_data({"values": TOY_DATA}, model)
    assert_moments(run(step=step, model=model)["mu"], TOY_DATA / 2, 0.5**0.5)


def test_a_reused_step_keeps_nothing(toy):
    model, steps = toy
    first = sample(*toy)
    run("pm", steps, draws=20, tune=20, model=model)
    assert_same_draws(first, sample(*toy))


def test_nuts_runs_beside_our_steps(toy, nuts):
    trace = sample(toy[0], nuts, draws=1500, tune=300, cores=1)
    assert_toy_posterior(trace.posterior)
    assert trace.sample_stats["diverging"].dtype == bool


def test_a_step_of_pymcs_runs_beside_ours_and_is_left_as_it_was(toy):
    model, (gibbs, _) = toy
    with model:
        steps = [gibbs, pm.Metropolis([model["phi"]])]
    assert_toy_posterior(run(step=steps, draws=5000, model=model))
    assert steps[1].scaling == 1


@pytest.mark.filterwarnings("error")
def test_forking_for_the_gil_changes_no_draw(toy, nuts, monkeypatch):
    monkeypatch.setattr(sampling, "SECONDS_BEFORE_FORKING", 0.01)
    traces = [sample(toy[0], nuts, draws=500, tune=300, cores=cores) for cores in (2, 1)]
    assert_same_draws(*traces)


def test_a_step_without_a_declared_state_runs_but_cannot_be_saved(toy, tmp_path):
    class Stay(BlockedStep):
        def __init__(self, vars):
            self.vars = [model.rvs_to_values[vars[0]]]

        def step(self, point):
            return point, [{}]

    model, (gibbs, _) = toy
    with model:
        steps = [gibbs, Stay([model["phi"]])]
    np.testing.assert_allclose(sample(model, steps, initvals={"phi": 2}).posterior["phi"], 2)
    with pytest.raises(ValueError, match="declares no sampling_state"):
        sample(model, steps, checkpoint=tmp_path)


@pytest.mark.parametrize(
    ("runner", "options"),
    [
        ("cs", {}),
        ("pm", {"mp_ctx": "fork"}),
        pytest.param("pm", {"mp_ctx": "spawn"}, marks=pytest.mark.slow),
        pytest.param("pm", {"mp_ctx": "forkserver"}, marks=pytest.mark.slow),
    ],
)
def test_parallel_chains_differ_and_repeat(runner, options):
    with pm.Model():
        x, y, z = (pm.Normal(name) for name in "xyz")
        steps = [
            cs.Gibbs(x, pm.Normal.dist()),
            cs.FunctionStep(y, lambda state, rng: rng.normal()),
            cs.FunctionStep(z, numba.njit(lambda state, rng: rng.normal())),
        ]
        parallel = run(runner, steps, draws=300, tune=5, cores=2, **options)
        xr.testing.assert_equal(parallel.dataset, run(runner, steps, draws=300, tune=5).dataset)
    for name in "xyz":
        assert not np.isin(*parallel[name].values).any()
        assert_moments(parallel[name], 0, 1)


def test_nutpie_compiles_a_model_once_and_follows_its_data(monkeypatch):
    nutpie, compiled = pytest.importorskip("nutpie"), []
    compile_model = nutpie.compile_pymc_model
    monkeypatch.setattr(
        nutpie, "compile_pymc_model", lambda *x, **k: compiled.append(1) or compile_model(*x, **k)
    )
    with pm.Model() as model:
        x = pm.Normal("x", pm.Data("centre", 2.0), 3, shape=70)
        pm.Normal("y", x.sum(), 1e6, observed=0)
        rule = [lambda survey: [survey.offer(x, NUTS(), passes=1e-9)]]
        for centre, count in [(2.0, 1), (2.0, 1), (-5.0, 2)]:
            pm.set_data({"centre": centre})
            draws = sample(model, cs.plan(rules=rule), draws=1000).posterior["x"]
            assert_moments(draws[..., :3], centre, 3)
            assert len(compiled) == count


@pytest.mark.parametrize("initvals", [None, pytest.param([{"mu": 0.0}, {"mu": 3.0}], id="pymc")])
def test_a_plan_of_nuts_alone_goes_to_pymc_with_our_meanings(toy, initvals):
    model, _ = toy
    step = by_nuts(model.free_RVs, model=model)
    options = {"thin": 2, "tune": 301, "discard_tuned_samples": False, "initvals": initvals}
    trace = sample(model, step, draws=500, cores=1, var_names=["mu", "sigma"], **options)
    assert list(trace.posterior.data_vars) == ["mu", "sigma"]
    assert trace.warmup_posterior.sizes["draw"] == 150
    np.testing.assert_array_equal(trace.sample_stats["draw"], np.arange(500))
    assert_moments(trace.posterior["mu"], 1.4103013, 0.29939893)
    attrs = trace.posterior.attrs
    assert set(attrs) >= set(sample(*toy).posterior.attrs)
    assert min(attrs[f"{kind}_time"] for kind in ("compile", "sampling", "cpu")) > 0
    assert json.loads(attrs["plan"])[0]["step"] == "NUTS"


@pytest.mark.filterwarnings("ignore:.*experimental")
def test_a_model_that_we_cannot_read_goes_to_pymc(tmp_path):
    import pymc.dims as pmd

    with pm.Model(coords={"side": ["left", "right"]}) as model:
        pmd.Normal("x", 3, 2, dims="side")
    assert "pymc.dims" in repr(cs.plan(model))
    trace = sample(model, cs.plan(model), draws=1000, tune=300, cores=1)
    assert_moments(trace.posterior["x"], 3, 2)
    with pytest.raises(ValueError, match=r"no checkpoint .*pymc\.dims"):
        sample(model, None, checkpoint=tmp_path)
