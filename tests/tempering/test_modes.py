"""Tempering gives separate modes their exact weights."""

import itertools

import numpy as np
import pymc as pm
import pytest
from agreement import NOISE, assert_mean, assert_moments, assert_weighted, grid, run
from scipy import special, stats

import custom_steps as cs

SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3))]


def tempered(step=None, draws=2000, **options):
    return run(step=step, draws=draws, tempering=True, **options)


def squares(size):
    """Each element is near 2 or -2, and the prior favours one sign by its own amount."""
    centres = np.array([0.2, -0.1, 0.4])[:size]
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", centres, 1) ** 2, 0.1, observed=np.full(size, 4.0))
    (x,) = grid((-3, 3), points=6000)
    logs = stats.norm.logpdf(x, centres[:, None]) + stats.norm.logpdf(4, x**2, 0.1)
    return model, x, logs


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("size", [1, 3])
def test_the_signs_of_square_roots(size, seed):
    model, values, logs = squares(size)
    x = tempered(model=model, random_seed=seed, initvals={"x": np.full(size, -2)})["x"].values
    shares = special.softmax(logs, axis=1)[:, values > 0].sum(axis=1)
    for signs in itertools.product([False, True], repeat=size):
        assert_mean(((x > 0) == signs).all(axis=-1), np.where(signs, shares, 1 - shares).prod())
    for k in range(size):
        assert_weighted(abs(x[..., k]), abs(values), logs[k])


@pytest.mark.parametrize(
    "step",
    [
        lambda x: cs.RandomWalk(x, scale=0.05),
        lambda x: cs.MetropolisHastings(x, pm.Normal.dist(0.999 * x, 0.05)),
        pytest.param(lambda x: pm.Slice([x]), marks=pytest.mark.slow),
        pytest.param(lambda x: pm.NUTS([x]), marks=pytest.mark.slow),
    ],
)
def test_around_the_users_own_step(step):
    model, values, (logs,) = squares(1)
    with model:
        x = tempered(step(model.x), draws=8000)["x"][..., 0]
    assert_weighted(x, values, logs)
    assert_weighted(abs(x), abs(values), logs)


@pytest.mark.parametrize("kind", ["Gibbs", "FunctionStep"])
def test_a_conditional_by_hand_runs_only_where_it_is_right(kind):
    y = 3 + NOISE[0, :8]
    with pm.Model():
        a, b = pm.Normal("a", 0.3, 1), pm.Normal("b", 0.3, 1)
        pm.Normal("y", a * b, 1, observed=y)

        def given(b):
            return (0.3 + b * y.sum()) / (1 + 8 * b**2), (1 + 8 * b**2) ** -0.5

        step = {
            "Gibbs": lambda: cs.Gibbs(a, pm.Normal.dist(*given(b))),
            "FunctionStep": lambda: cs.FunctionStep(a, lambda s, rng: rng.normal(*given(s.b))),
        }[kind]()
        posterior = tempered(step, draws=10_000)
    a, b = grid((-6, 6), (-6, 6), points=300)
    logs = stats.norm.logpdf([a, b], 0.3).sum(0) + stats.norm.logpdf(y[:, None], a * b).sum(0)
    assert_weighted(posterior["a"], a, logs)
    assert_weighted(posterior["a"] * posterior["b"], a * b, logs)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("sampler", [None, "metropolis"])
def test_ridges_from_the_far_corner(sampler, seed):
    with pm.Model():
        x1, x2 = pm.Uniform("x1", 0, 20), pm.Uniform("x2", 0, 20)
        pm.Potential("g", 50 * pm.math.log(abs(pm.math.cos(pm.math.sqrt(x1 * x2)))))
        step = sampler and cs.RandomWalk([x1, x2], scale=0.1, blocked=True)
        posterior = tempered(step, 20_000, random_seed=seed, initvals={"x1": 19, "x2": 18.7})
    (s,) = grid((0, 20), points=100_000)
    masses = np.bincount(np.rint(s / np.pi).astype(int), np.cos(s) ** 50 * s * np.log(20 / s))
    ridge = np.rint(np.sqrt(posterior["x1"] * posterior["x2"]).values / np.pi)
    assert_mean(ridge[..., None] == np.arange(7), masses / masses.sum())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("centres", [(0, 0), (-1, 1)])
def test_the_orders_of_a_mixtures_components(centres, seed):
    y = NOISE[0] + np.repeat([-3, 3], [20, 40])
    with pm.Model():
        mu, z = pm.Normal("mu", centres, 4), pm.Categorical("z", [0.5, 0.5], shape=60)
        pm.Normal("y", mu[z], 1, observed=y)
        pm.Normal("new", mu[0], 1)
        posterior = tempered(random_seed=seed)
    means = np.array(grid((-5, 5), (-5, 5), points=200))
    each = stats.norm.logpdf(y[:, None, None], means)
    logs = special.logsumexp(each, axis=1).sum(0) + stats.norm.logpdf(means.T, centres, 4).sum(1)
    mu = posterior["mu"].values
    assert_weighted(mu, means.T, logs)
    assert_weighted(mu.min(axis=-1), means.min(axis=0), logs)
    # The labels and the prediction must follow the parameters through each swap.
    is_lower = posterior["z"][..., 0] == mu.argmin(axis=-1)
    chances = np.take_along_axis(special.softmax(each[0], axis=0), means.argmin(axis=0)[None], 0)
    assert_mean(is_lower, chances[0] @ special.softmax(logs))
    assert_moments(posterior["new"] - mu[..., 0], 0, 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_sign_of_a_factor(seed):
    y = np.outer(NOISE[0, :30], [1, -0.8]) + 0.4 * NOISE[1:3, :30].T
    with pm.Model():
        loadings, scores = pm.Normal("loadings", [0.4, 0.1], 1), pm.Normal("scores", shape=30)
        pm.Normal("y", scores[:, None] * loadings, 0.4, observed=y)
        posterior = tempered(random_seed=seed)
    values = np.transpose(grid((-3, 3), (-3, 3), points=200))
    whole = 0.16 + (values**2).sum(axis=1)
    logs = -15 * np.log(whole) + ((values @ y.T) ** 2).sum(axis=1) / (2 * 0.16 * whole)
    logs += stats.norm.logpdf(values, [0.4, 0.1]).sum(axis=1)
    loadings = posterior["loadings"].values
    assert_weighted(loadings, values, logs)
    assert_weighted(loadings.prod(axis=-1), values.prod(axis=1), logs)


def two_peaks(x):
    return pm.math.logaddexp(-0.5 * (x - 40) ** 2, 1 - 0.5 * (x + 40) ** 2)


@pytest.mark.parametrize("form", ["flat", "custom", "integer"])
def test_a_target_with_no_prior_to_start_from(form):
    with pm.Model():
        if form == "custom":
            pm.CustomDist("x", logp=two_peaks)
        else:
            x = pm.Flat("x") if form == "flat" else pm.DiscreteUniform("x", -(10**6), 10**6)
            pm.Potential("peaks", two_peaks(x))
        x = tempered()["x"]
    assert_mean(x > 0, special.expit(-1))
    assert_moments(abs(x), 40, 1)


@pytest.mark.parametrize("prior", ["bounded by data", "custom", "flat"])
def test_modes_far_beyond_the_start(prior):
    wide, centres = stats.lognorm(1, scale=np.exp(8)), np.array([3000, 7000])
    with pm.Model():
        if prior == "bounded by data":
            pm.Uniform("bound", 0, x := pm.LogNormal("x", 8, 1), observed=1)
            weights = wide.pdf(centres) / centres
        elif prior == "custom":
            x = pm.CustomDist("x", logp=lambda x: -0.5 * (x / 1e4) ** 2)
            centres = np.array([0, 8000])
            weights = stats.norm.pdf(centres, 0, 1e4)
        else:
            x, centres, weights = pm.Flat("x"), np.array([-20_000, 20_000]), np.ones(2)
        pm.Potential("peaks", pm.math.logsumexp(-0.5 * (x - centres) ** 2 / 100))
        x = tempered(draws=4000)["x"]
    assert_mean(x > centres.mean(), weights[1] / weights.sum())


def test_a_field_with_an_improper_prior():
    y = NOISE[0, :20].cumsum()
    with pm.Model():
        pm.Normal("y", pm.GaussianRandomWalk("x", init_dist=pm.Flat.dist(), shape=20), observed=y)
        trace = cs.sample(tempering=True, random_seed=1, progressbar=False)
    differences = np.diff(np.eye(20), axis=0)
    spread = np.linalg.inv(np.eye(20) + differences.T @ differences)
    assert_moments(trace.posterior["x"], spread @ y, np.diag(spread) ** 0.5)
    assert trace.sample_stats["rungs"].max() < 30  # The walk's steps keep their prior.


def test_priors_that_reach_beyond_floating_point():
    with pm.Model():
        pm.Normal("y", pm.Poisson("n", np.exp(pm.Normal("x", 0, 100))), 0.5, observed=5)
        posterior = tempered(draws=5000)
    x, n = (a.ravel() for a in np.meshgrid(grid((-6, 6), points=600)[0], np.arange(1, 12)))
    logs = stats.norm.logpdf(x, 0, 100) + stats.poisson.logpmf(n, np.exp(x)) - 2 * (n - 5) ** 2
    assert_weighted(posterior["x"], x, logs)
    assert_weighted(posterior["n"], n, logs)


def test_a_hierarchy_under_a_very_vague_prior():
    y = 2 * NOISE[0, :6, None] + NOISE[1:, :6].T
    with pm.Model():
        effects = pm.Normal("effects", 0, tau=pm.Gamma("tau", 0.001, 0.001), shape=6)
        pm.Normal("y", effects[:, None], 1, observed=y)
        tau = tempered(draws=5000)["tau"]
    (log_tau,) = grid((-8, 10), points=2000)
    logs = stats.norm.logpdf(y.mean(axis=1)[:, None], 0, np.sqrt(np.exp(-log_tau) + 1 / 3)).sum(0)
    assert_weighted(np.log(tau), log_tau, logs + 0.001 * (log_tau - np.exp(log_tau)))


def test_a_hidden_chain_whose_states_can_change_places():
    y = NOISE[0, :24] + np.tile(np.repeat([-3, 3], 6), 2)
    moves = np.array([[0.8, 0.2], [0.25, 0.75]])
    with pm.Model():
        mu, z = pm.Normal("mu", 0, 4, shape=2), cs.MarkovChain("z", [0.5, 0.5], moves, shape=24)
        pm.Normal("y", mu[z], 1, observed=y)
        posterior = tempered()
    means = np.transpose(grid((-6, 6), (-6, 6), points=150))
    weights = 0.5 * stats.norm.pdf(y[0], means)
    for value in y[1:]:
        weights = weights @ moves * stats.norm.pdf(value, means)
    logs = np.log(weights.sum(axis=1) + 1e-300) + stats.norm.logpdf(means, 0, 4).sum(axis=1)
    assert_weighted(posterior["mu"], means, logs)
    assert_weighted(posterior["z"][..., 0], means.argmin(axis=1), logs)
