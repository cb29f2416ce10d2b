"""What users are used to from `pm.sample` works in `cs.sample`."""

import pickle

import arviz as az
import numpy as np
import pymc as pm
import pytest
from agreement import assert_toy_posterior, by_nuts, run, toy_gibbs, toy_model

import custom_steps as cs


def sample(model, draws=50, **options):
    defaults = {"random_seed": 1, "quiet": True, "compute_convergence_checks": False}
    return cs.sample(draws, model=model, **(defaults | options))


@pytest.fixture(scope="module")
def toy():
    return toy_model()


def test_there_are_four_chains_by_default(toy):
    assert sample(toy, cores=1).posterior.sizes["chain"] == 4


def test_quiet_prints_nothing_and_settings_for_nuts_do_no_harm(toy, capsys):
    options = {"target_accept": 0.9, "nuts_sampler": "nutpie", "init": "adapt_diag"}
    trace = sample(toy, return_inferencedata=True, **options)
    assert capsys.readouterr() == ("", "")
    np.testing.assert_array_equal(trace.posterior["mu"], sample(toy).posterior["mu"])


@pytest.mark.parametrize("alone", [False, True])
def test_settings_reach_nuts_and_its_statistics_have_arviz_names(toy, alone):
    steps = [by_nuts(toy.free_RVs, toy)] if alone else [toy_gibbs(toy)[0], by_nuts(toy["phi"], toy)]
    options = {
        "step": steps,
        "chains": 1,
        "tune": 300,
        "nuts_sampler": "pymc",
        "init": "adapt_diag",
    }
    stats = sample(toy, 200, target_accept=0.995, nuts={"max_treedepth": 2}, **options).sample_stats
    assert stats["acceptance_rate"].mean() > 0.97
    assert stats["tree_depth"].max() == 2
    assert {"lp", "n_steps", "diverging", "energy", "step_size"} <= set(stats)


@pytest.mark.parametrize("whole", [False, True])
def test_idata_kwargs(toy, whole):
    wanted = dict.fromkeys(["log_likelihood", "log_prior", "include_transformed"], True)
    step = by_nuts(toy.free_RVs, toy) if whole else None
    trace = sample(toy, 300, step=step, idata_kwargs=wanted)
    assert 1 < az.loo(trace).p < 4
    assert set(trace.log_prior) == {"mu", "phi"}
    np.testing.assert_allclose(trace.posterior["phi_log__"], np.log(trace.posterior["phi"]))


def test_labels_from_idata_kwargs():
    with pm.Model() as model:
        pm.Normal("x", shape=2)
    labels = {"dims": {"x": ["side"]}, "coords": {"side": ["left", "right"]}}
    assert list(sample(model, idata_kwargs=labels).posterior["x"]["side"]) == ["left", "right"]


def test_lp_is_pymcs():
    with pm.Model() as model:
        w, s = pm.Dirichlet("w", [1, 2, 3]), pm.Uniform("s", 1, pm.Gamma("top", 9, 1) + 1)
        m = pm.Normal("m", [-1, 0, 1], transform=pm.distributions.transforms.ordered)
        pm.Normal("y", m[pm.Categorical("z", w, shape=4)], s, observed=[1, 1, 2, 5])
        pm.Poisson("counts", s, observed=[3, 3, 3, 1])
    trace = sample(model, 5, chains=1, idata_kwargs={"include_transformed": True})
    logp, draws = model.compile_logp(mode="FAST_COMPILE"), trace.posterior.isel(chain=0)
    theirs = [logp({x.name: draws[x.name].values[i] for x in model.value_vars}) for i in range(5)]
    np.testing.assert_allclose(trace.sample_stats["lp"][0], theirs, rtol=1e-6)
    for other in (
        pickle.loads(pickle.dumps(sample(model, 5, chains=1))),
        sample(model, 5, chains=1).copy(deep=True),
    ):
        np.testing.assert_allclose(other.sample_stats["lp"][0], theirs, rtol=1e-6)
    assert "lp" not in sample(model, 5, chains=1, var_names=["w"]).sample_stats


def test_starts_from_find_map_and_from_pymcs_words(toy):
    stay = cs.FunctionStep([toy["mu"], toy["phi"]], lambda state, rng: state, model=toy)

    def starts(initvals, chains=2):
        return sample(toy, 1, tune=0, chains=chains, step=stay, initvals=initvals).posterior

    mode = pm.find_MAP(model=toy, progressbar=False)
    np.testing.assert_allclose(starts(mode)["phi"], mode["phi"])
    tree = pm.find_MAP(model=toy, progressbar=False, return_inferencedata=True)
    np.testing.assert_allclose(starts(tree)["phi"], mode["phi"], rtol=1e-3)
    np.testing.assert_allclose(starts({"phi_log__": 2.0})["phi"], np.exp(2))
    np.testing.assert_array_equal(starts({"mu": "support_point"})["mu"], 0)
    assert abs(starts({"mu": "prior"}, 100)["mu"]).max() > 1.5
    with pytest.raises(ValueError, match=r"mu can start at .*not 'posterior'"):
        starts({"mu": "posterior"})


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"callback": print}, TypeError, r"no callback=: .*pm\.sample\(step=cs\.plan"),
        ({"start": {}}, TypeError, "use initvals="),
        ({"return_inferencedata": False}, TypeError, "always a DataTree"),
        ({"drawz": 3}, TypeError, "no drawz="),
        ({"target_accept": 2}, ValueError, "between 0 and 1"),
        ({"nuts_sampler": "stan"}, ValueError, "nuts_sampler must be"),
        ({"idata_kwargs": {"prior": 1}}, ValueError, "not prior"),
        ({"idata_kwargs": {"log_prior": True}, "var_names": ["mu"]}, ValueError, "every free"),
    ],
)
def test_other_keywords_get_advice(toy, options, error, words):
    with pytest.raises(error, match=words):
        sample(toy, **options)


def test_differential_evolution_keeps_its_history(toy):
    with toy:
        assert_toy_posterior(run(step=pm.DEMetropolisZ(), draws=6000))


def test_a_report_takes_booleans(tmp_path):
    with pm.Model() as model:
        pm.Deterministic("positive", pm.Normal("x") > 0)
    page = cs.report(sample(model, 1000), tmp_path / "report.html").read_text("utf-8")
    assert "The chains converged." in page
