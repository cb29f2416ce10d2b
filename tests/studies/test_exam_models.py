"""The ridge, assignment and exam model files, against answers computed by other methods."""

from functools import cache
from itertools import product

import numpy as np
import pymc as pm
import pytest
from agreement import assert_distribution, assert_mean, assert_moments
from scipy import special, stats

import custom_steps as cs

load = cache(cs.load_model)

MODELS = "ridges blood_types party empirical_bayes pareto hidden_markov gaussian_field"
RIDGE_MASS = [0.0087943484, 0.18628814, 0.2331324, 0.22725433, 0.18715167, 0.12160269, 0.035776425]
ALLELE_MEAN = [0.21402106, 0.050980415, 0.73499853]
ALLELE_SD = [0.013499914, 0.0068853845, 0.014452152]
PARTY_JOINT = [
    *(0.17441118, 0.0033472852, 0.011744861, 0.20083711),
    *(0.019819452, 0.33891263, 0.00013212968, 0.25079535),
]
BAYES = {"inverse_gamma": [1.5, 2.0, 3.3333333], "gamma": [1.2755872, 1.7173837, 2.4158096]}
PARTIAL_CORRELATIONS = [0.40824829, 0.0, -0.25, 0.2921187, 0.0, 0.53665631]
FIELD_COVARIANCE = [
    [0.64894719, 0.21263376, -0.013807387, -0.17052123],
    [0.21263376, 0.44839489, 0.16568864, 0.046254746],
    [-0.013807387, 0.16568864, 0.63859165, 0.38660683],
    [-0.17052123, 0.046254746, 0.38660683, 0.77459441],
]


def every_sampler(name):
    return pytest.mark.parametrize("sampler", [*load(name).samplers, "automatic"])


def exact(name, **settings):
    setup = load(name).setup(**settings)
    return setup.call(setup.file.exact)


def test_ridges_exact_answers():
    answers = exact("ridges")
    assert answers["on_ridge"] == pytest.approx(RIDGE_MASS, rel=1e-6)
    assert [answers["x1"].mean, answers["x1"].sd] == pytest.approx([10.203995, 5.7155921])


@every_sampler("ridges")
def test_ridges(sampler):
    draws = load("ridges").run(sampler=sampler, draws=4000).posterior
    assert_mean(draws["on_ridge"], RIDGE_MASS)
    for name in ("x1", "x2"):
        assert_moments(draws[name], 10.203995, 5.7155921)
    assert_mean((draws["x1"] - 10.203995) * (draws["x2"] - 10.203995), -0.019826514 * 5.7155921**2)


def test_a_short_tuning_does_not_settle_on_one_ridge():
    run = load("ridges").run(sampler="automatic", draws=5000, tune=200, thin=1, chains=12)
    assert run.posterior["on_ridge"].any("draw").all()
    assert_mean(run.posterior["on_ridge"], RIDGE_MASS, least_ess=1000)


def test_small_steps_stay_on_their_ridges_and_are_caught():
    starts = tuple(load("ridges").starts)
    run = load("ridges").run(scale=0.1, start=starts, draws=2000, thin=1, tune=0)
    assert not run.converged
    assert (run.posterior["on_ridge"].any("draw").sum("ridge") == 1).all()


def test_tempering_carries_small_steps_between_the_ridges():
    starts = tuple(load("ridges").starts)
    run = load("ridges").run(scale=0.1, start=starts, draws=5000, thin=1, tempering=True)
    assert_mean(run.posterior["on_ridge"], RIDGE_MASS)


def test_blood_types_exact_answers():
    answers = exact("blood_types")
    marginals = [answers[name] for name in ("p_A", "p_B", "p_O")]
    assert [marginal.mean for marginal in marginals] == pytest.approx(ALLELE_MEAN)
    assert [marginal.sd for marginal in marginals] == pytest.approx(ALLELE_SD, rel=1e-5)
    assert answers["z"] == pytest.approx([23.652006, 1.274534])


@every_sampler("blood_types")
def test_blood_types(sampler):
    draws = load("blood_types").run(sampler=sampler).posterior
    assert_moments(draws["p"], ALLELE_MEAN, ALLELE_SD)
    assert_mean(draws["z"], [23.652006, 1.274534])


def test_blood_types_without_the_genotypes():
    draws = load("blood_types").run(sampler="direct", genotypes=False).posterior
    assert "z" not in draws
    assert_moments(draws["p"], ALLELE_MEAN, ALLELE_SD)


def test_blood_types_with_an_unseen_type_and_another_prior():
    run = load("blood_types").run(data=np.array([7, 0, 1, 4]), alpha=2.0)
    assert run.converged
    assert_mean(run.posterior["p"], run.exact["p"])


def test_party_exact_answers():
    assert exact("party") == pytest.approx({"P": 0.60965956, "D": 0.46350945, "U": 0.79389238})


@every_sampler("party")
def test_party(sampler):
    draws = load("party").run(sampler=sampler, draws=25_000, thin=5).posterior
    state = (4 * draws["P"] + 2 * draws["D"] + draws["U"]).to_numpy()
    assert_mean(state[..., None] == np.arange(8), PARTY_JOINT)


@pytest.mark.parametrize("seed, values", [(1, 2), (2, 4)])
def test_gibbs_with_evidence_on_random_networks(seed, values):
    file = load("party")
    network = file.namespace["simulated"](nodes=5, values=values, observed=2, seed=seed)
    assert all(
        row["largest difference"] < 1e-12 for row in file.namespace["blanket_check"](network)
    )
    run = file.run(data=network, draws=5000)
    for node in network.unobserved:
        assert_mean(run.posterior[node], run.exact[node])


@pytest.mark.parametrize("prior", BAYES)
def test_the_bayes_estimator_and_its_empirical_version(prior):
    assert exact("empirical_bayes", prior=prior)["theta"] == pytest.approx(BAYES[prior])
    names = load("empirical_bayes").namespace
    past = names["simulate"](10**6, prior, np.random.default_rng(0))
    # The kernel's bias and noise come to about 1% at the farthest point.
    estimate = names["empirical_bayes"](np.array([0.5, 2, 6]), past)
    assert estimate == pytest.approx(BAYES[prior], rel=0.04)


@every_sampler("empirical_bayes")
@pytest.mark.parametrize("prior", BAYES)
def test_empirical_bayes(sampler, prior):
    run = load("empirical_bayes").run(sampler=sampler, prior=prior)
    assert_mean(run.posterior["theta"], BAYES[prior])
    posteriors = {
        "inverse_gamma": stats.invgamma(4, scale=4 + 2),
        "gamma": stats.geninvgauss(2, 4),
    }
    assert_distribution(run.posterior["theta"][..., 1], posteriors[prior])


def test_pareto_exact_answers():
    theta = exact("pareto")["theta"]
    assert [theta.mean, theta.sd] == pytest.approx([4.2285714, 0.61034171])
    table = load("pareto").namespace["predictive"](2.0, 3.0).set_index("x")
    np.testing.assert_allclose(table.loc[[1, 5], "formula"], [0.375, 0.0096])
    np.testing.assert_allclose(table["quadrature"], table["formula"])


@every_sampler("pareto")
def test_pareto(sampler):
    theta = load("pareto").run(sampler=sampler, tune=200).posterior["theta"]
    assert_moments(theta, 4.2285714, 0.61034171)
    assert_distribution(theta, stats.pareto(8, scale=3.7))


def test_pareto_when_the_prior_sets_the_edge():
    theta = load("pareto").run(minimum=5.0).posterior["theta"]
    assert_distribution(theta, stats.pareto(8, scale=5))


def test_hidden_markov_exact_answers():
    file, tau = load("hidden_markov"), exact("hidden_markov")["tau"]
    assert [tau.mean, tau.sd] == pytest.approx([2.1840457, 1.307798])
    path = file.namespace["chain"].em(file.datasets["short"], [1.0, 0.01, 50.0])
    assert path[1:4, 0] == pytest.approx([1.1266104, 1.2049231, 1.2509367])
    assert path[-1] == pytest.approx([1.3102932] * 3)


def test_em_climbs_to_either_mode_of_the_zigzag():
    file = load("hidden_markov")
    chain, y = file.namespace["chain"], file.datasets["zigzag"]
    path = chain.em(y, [0.01, 50.0])
    assert (np.diff(chain.log_density(y, path), axis=0) > -1e-10).all()
    assert path[-1, 1] > 5 * path[-1, 0]
    for factor in (0.99, 1.01):
        assert (chain.log_density(y, path[-1]) > chain.log_density(y, factor * path[-1])).all()


@every_sampler("hidden_markov")
def test_hidden_markov(sampler):
    run = load("hidden_markov").run(sampler=sampler)
    assert_moments(run.posterior["tau"], 2.1840457, 1.307798)

    chain = load("hidden_markov").namespace["chain"]
    paths = np.array(list(product(range(3), repeat=8)))
    prior = chain.initial[paths[:, 0]] * chain.transition[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    levels = chain.levels[paths]
    weight = special.softmax(np.log(prior) - 5 * np.log1p(((run.data - levels) ** 2).sum(1) / 2))
    assert_mean(run.posterior["level"], weight @ levels)
    moves = np.diff(run.posterior["level"]) != 0
    assert_mean(moves, weight @ (np.diff(levels) != 0))


@pytest.mark.filterwarnings("ignore:Data in y contains missing values")
def test_a_series_with_a_gap():
    file = load("hidden_markov")
    run = file.run(data=np.insert(file.datasets["short"], 3, np.nan))
    tau = run.exact["tau"]
    assert_moments(run.posterior["tau"], tau.mean, tau.sd)
    assert file.namespace["chain"].em(run.data, [1.0])[-1] == pytest.approx(tau.mode, rel=0.01)


def test_a_series_whose_likelihood_underflows():
    settings = {"length": 2000, "draws": 1000, "tune": 100, "chains": 2, "var_names": ("tau",)}
    run = load("hidden_markov").run(data="simulated", **settings)
    assert_moments(run.posterior["tau"], run.exact["tau"].mean, run.exact["tau"].sd)


@every_sampler("gaussian_field")
def test_gaussian_field(sampler):
    run, names = load("gaussian_field").run(sampler=sampler), load("gaussian_field").namespace
    x = np.stack([run.posterior[node] for node in names["NODES"]], axis=-1)
    assert_mean(x, 0)
    assert_mean(x[..., None] * x[..., None, :], FIELD_COVARIANCE)
    for pair, expected in zip(names["PAIRS"], PARTIAL_CORRELATIONS, strict=True):
        assert run.exact[pair] == pytest.approx(expected)
        assert_mean(run.posterior[pair], expected)
    separated = [row["separated by the rest"] for row in names["edges"](run)]
    assert separated == [expected == 0 for expected in PARTIAL_CORRELATIONS]


@pytest.mark.parametrize(
    "name, text, expected",
    [
        ("blood_types", "O,A,B,AB\n200,100,30,10\n84,86,8,3\n", [186, 38, 13, 284]),
        ("pareto", "x\n1.5\n7\n", [1.5, 7]),
        ("hidden_markov", "y\n-0.5\n2\n", [-0.5, 2]),
    ],
)
def test_reading_a_users_file(name, text, expected, tmp_path):
    (path := tmp_path / "mine.csv").write_text(text)
    assert load(name).read(path).tolist() == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS.split())
def test_the_whole_report(name):
    study = cs.Study(load(name))
    page = cs.worked_page(study).markdown()
    assert study.main.converged
    assert "Left out" not in page and "too far for chance" not in page


@pytest.mark.parametrize("seed", range(5))
def test_d_separation_is_zero_partial_correlation_in_random_networks(seed):
    rng = np.random.default_rng(seed)
    weights = np.tril(rng.uniform(0.5, 1.5, (6, 6)) * (rng.random((6, 6)) < 0.4), -1)
    with pm.Model() as model:
        for i, row in enumerate(weights):
            pm.Normal(f"x{i}", sum(row[j] * model[f"x{j}"] for j in row.nonzero()[0]))
    root = np.linalg.inv(np.eye(6) - weights)
    for _ in range(20):
        nodes = rng.permutation(6)[: rng.integers(2, 7)]
        precision = np.linalg.inv(root[nodes] @ root[nodes].T)
        first, second, *given = (f"x{i}" for i in nodes)
        assert cs.d_separated(model, first, second, given) == (abs(precision[0, 1]) < 1e-9)


def test_d_separation_with_observations_data_and_deterministics():
    with pm.Model() as model:
        shared = pm.Deterministic("doubled", 2 * pm.Data("shared", 1.0))
        a, b = pm.Normal("a", shared), pm.Normal("b", shared)
        pm.Normal("y", a + b, observed=0.3)
        square = pm.Deterministic("square", a**2)
        pm.Normal("c", square)
        pm.Normal("d", square)
    assert not cs.d_separated(model, "a", "b")
    assert cs.d_separated(model, ["a", "c"], "b", observed=False)
    assert not cs.d_separated(model, "c", "d")
    assert cs.d_separated(model, "c", "d", given="a")
    for arguments, cause in [
        (("a", "e"), "no variable named 'e'"),
        (("a", "y"), "'y' is observed"),
        (("a", "b", "a"), "more than one"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cs.d_separated(model, *arguments)


@pytest.mark.filterwarnings("ignore:Data in y contains missing values")
def test_the_parts_of_a_multivariate_outcome_are_not_d_separated():
    with pm.Model() as model:
        pm.MvNormal("y", np.zeros(2), [[1, 0.9], [0.9, 1]], observed=np.array([1, np.nan]))
    assert not cs.d_separated(model, "y_observed", "y_unobserved", observed=False)
