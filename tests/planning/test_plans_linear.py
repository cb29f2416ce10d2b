"""Automatic plans for linear predictors, against exact posteriors."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from agreement import (
    NOISE,
    UNIFORMS,
    assert_mean,
    assert_moments,
    assert_weighted,
    grid,
    run,
)
from scipy import special, stats

import custom_steps as cs


def gaussian_marginal(y, covariances):
    """The log density of y under each of a stack of zero-mean covariances."""
    return -0.5 * (
        np.linalg.slogdet(covariances)[1] + np.linalg.solve(covariances, y[:, None])[..., 0] @ y
    )


@pytest.mark.parametrize("runner", ["cs", "pm"])
@pytest.mark.parametrize("form", ["centred", "non-centred", "log scale"])
def test_eight_schools(form, runner):
    y, se = np.array([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])
    with pm.Model():
        mu = pm.Normal("mu", 0, 5)
        tau = (
            pm.Deterministic("tau", np.exp(pm.Normal("s", 1, 1)))
            if form == "log scale"
            else pm.LogNormal("tau", 1, 1)
        )
        theta = (
            mu + tau * pm.Normal("z", shape=8)
            if form == "non-centred"
            else pm.Normal("z", mu, tau, shape=8)
        )
        pm.Normal("y", theta, se, observed=y)
        draws = np.log(run(runner, cs.plan())["tau"])
    (s,) = grid((-5, 5), points=400)
    covariances = 25 + np.eye(8) * (se**2 + np.exp(2 * s)[:, None, None])
    assert_weighted(
        draws, s, stats.norm.logpdf(s, 1) + gaussian_marginal(y, covariances), least_ess=1500
    )


def test_local_level_with_its_scales_collapsed():
    y = np.cumsum(0.3 * NOISE[0, :30]) + NOISE[1, :30]
    with pm.Model():
        step, noise = pm.HalfNormal("step"), pm.HalfNormal("noise")
        level = pm.GaussianRandomWalk("level", sigma=step, init_dist=pm.Normal.dist(0, 2), shape=30)
        pm.Normal("y", level, noise, observed=y)
        posterior = run(draws=8000)
    a, b = (x[:, None, None] for x in grid((0, 1.6), (0, 2.2), points=60))
    prior = 4 + a**2 * np.minimum.outer(np.arange(30), np.arange(30))
    log_weights = gaussian_marginal(y, prior + b**2 * np.eye(30)) - (a**2 + b**2).ravel() / 2
    assert_weighted(posterior["step"], a, log_weights, least_ess=3000)
    assert_weighted(posterior["noise"], b, log_weights)
    means = (prior @ np.linalg.solve(prior + b**2 * np.eye(30), y[:, None]))[..., 0]
    assert_mean(posterior["level"], special.softmax(log_weights) @ means)


def test_large_crossed_effects_are_updated_apart_and_shifted():
    i, j = np.divmod(np.arange(3600), 60)
    i, j = (x[np.random.default_rng(0).random(3600) < 0.2] for x in (i, j))
    y = NOISE[0, i] + NOISE[1, j] + np.sin(i * j)
    with pm.Model():
        mu, a, b = pm.Normal("mu", 0, 10), pm.Normal("a", shape=60), pm.Normal("b", shape=60)
        pm.Normal("y", mu + a[i] + b[j], observed=y)
        posterior = run(draws=4000)
    X = np.column_stack([np.ones(y.size), np.eye(60)[i], np.eye(60)[j]])
    covariance = np.linalg.inv(X.T @ X + np.diag(np.r_[0.01, np.ones(120)]))
    mean, sd = covariance @ X.T @ y, np.sqrt(np.diag(covariance))
    assert_moments(posterior["mu"], mean[0], sd[0], least_ess=3000)
    assert_moments(posterior["a"][..., :5], mean[1:6], sd[1:6], least_ess=3000)


@pytest.mark.parametrize(
    ("family", "rows"),
    [
        ("logit", 15),
        ("probit", 15),
        ("binomial", 12),
        ("negative binomial", 6),
        ("logit", 200),
        ("probit", 200),
        ("poisson", 5),
    ],
)
def test_generalised_linear_models(family, rows):
    x = np.linspace(-1, 2, rows)
    y = (UNIFORMS[:rows] < special.expit(x)).astype(int)
    a, b = (
        grid((-6, 6), (-6, 8), points=300) if rows < 100 else grid((-1.5, 1.5), (-1, 3), points=100)
    )
    eta = a[:, None] + b[:, None] * x
    with pm.Model():
        ours = pm.Normal("a", 0, 1.3) + pm.Normal("b", 0, 1.3) * x
        if family == "probit":
            pm.Bernoulli("y", pm.math.invprobit(ours), observed=y)
            likelihood = stats.norm.logcdf((2 * y - 1) * eta)
        elif family == "poisson":
            pm.Poisson("y", np.exp(ours), observed=y)
            likelihood = stats.poisson.logpmf(y, np.exp(eta))
        elif family == "negative binomial":
            pm.NegativeBinomial("y", mu=np.exp(ours), alpha=2, observed=y)
            likelihood = stats.nbinom.logpmf(y, 2, 2 / (2 + np.exp(eta)))
        else:
            trials = 2 if family == "binomial" else 1
            pm.Binomial("y", trials, logit_p=ours, observed=y)
            likelihood = stats.binom.logpmf(y, trials, special.expit(eta))
        posterior = run(draws=40_000 if rows < 100 else 8000)
    log_weights = likelihood.sum(1) - (a**2 + b**2) / (2 * 1.3**2)
    for draws, values in (
        (posterior["a"], a),
        (posterior["b"], b),
        (posterior["a"] * posterior["b"], a * b),
    ):
        assert_weighted(draws, values, log_weights, least_ess=2000)


def test_a_large_predictor_does_not_stop_the_start():
    year, y = np.arange(2001.0, 2021), np.round(50 * np.exp(np.arange(20) / 10))
    with pm.Model():
        b = pm.Normal("b", 0, 1e5, shape=2)
        pm.Poisson("y", np.exp(b[0] + b[1] * year), observed=y)
        draws = run(draws=500, chains=12)["b"][..., 1]
    (slope,) = grid((0.08, 0.12), points=400)
    # With a flat prior on the intercept, the counts given their total are multinomial.
    assert_weighted(
        draws, slope, special.log_softmax(slope[:, None] * year, axis=1) @ y, least_ess=1500
    )


@pytest.mark.parametrize("form", ["centred", "additive", "non-centred"])
def test_poisson_mixed_model(form):
    y = np.array([[0, 1], [3, 5], [9, 6], [2, 2], [0, 0], [4, 1]])
    with pm.Model():
        mu, s = pm.Normal("mu"), pm.HalfNormal("s")
        if form == "centred":
            eta = pm.Normal("u", mu, s, shape=6)
        else:
            eta = mu + (
                pm.Normal("u", 0, s, shape=6) if form == "additive" else s * pm.Normal("u", shape=6)
            )
        pm.Poisson("y", np.exp(eta)[:, None], observed=y)
        posterior = run()
    mu, s = grid((-3, 3.5), (0, 4.5), points=50)
    (z,) = grid((-6, 6), points=200)
    eta = (mu[:, None] + s[:, None] * z)[..., None]
    each = special.logsumexp(eta * y.sum(1) - 2 * np.exp(eta) - z[:, None] ** 2 / 2, axis=1)
    log_weights = each.sum(1) - (mu**2 + s**2) / 2
    assert_weighted(posterior["mu"], mu, log_weights, least_ess=4000)
    assert_weighted(posterior["s"], s, log_weights, least_ess=4000)


@pytest.mark.parametrize("form", ["switch", "two scales"])
def test_spike_and_slab(form):
    X = NOISE[:3, :20].T + NOISE[3, :20, None] * [0, 2, 2]
    y = 0.6 * X[:, 1] + NOISE[0, 20:40]
    with pm.Model():
        on = pm.Bernoulli("on", 0.3, shape=3)
        beta = (
            on * pm.Normal("b", shape=3)
            if form == "switch"
            else pm.Normal("b", 0, pt.where(on, 1, 0.01))
        )
        pm.Normal("y", X @ beta, observed=y)
        draws = run()["on"].values
    states = np.array(list(itertools.product([0, 1], repeat=3)))
    variances = np.where(states, 1, 0 if form == "switch" else 1e-4)
    log_weights = gaussian_marginal(
        y, X * variances[:, None] @ X.T + np.eye(20)
    ) + stats.bernoulli.logpmf(states, 0.3).sum(1)
    assert_mean(
        (draws @ [4, 2, 1])[..., None] == np.arange(8), special.softmax(log_weights), least_ess=3000
    )


def test_coefficients_that_only_vague_priors_tell_apart():
    with pm.Model():
        a, b = pm.Normal("a", 0, 1e6), pm.Normal("b", 0, 1e6)
        pm.Normal("y", a + b, 0.01, observed=[1, 2])
        posterior = run()
    assert_moments(posterior["a"] + posterior["b"], 1.5, 0.01 / np.sqrt(2), least_ess=20_000)


@pytest.mark.parametrize("runner", ["cs", "pm"])
def test_zero_sum_effects_join_a_gaussian_block(runner):
    group = np.arange(40) % 20
    y = 2 + 0.5 * NOISE[0, group] + NOISE[1, :40]
    with pm.Model():
        effect = pm.ZeroSumNormal("effect", pm.HalfNormal("s"), shape=20)
        pm.Normal("y", pm.Normal("mu", 0, 3) + effect[group], observed=y)
        posterior = run(runner, cs.plan())
    (s,) = grid((0, 3), points=200)
    prior = s[:, None, None] ** 2 * (np.eye(20) - 1 / 20)[:, group]
    covariances = prior[:, group] + 9 + np.eye(40)
    log_weights = gaussian_marginal(y, covariances) - s**2 / 2
    assert_weighted(posterior["s"], s, log_weights, least_ess=1000)
    means = (prior @ np.linalg.solve(covariances, y[:, None]))[..., 0]
    assert_mean(posterior["effect"], special.softmax(log_weights) @ means)
    assert abs(posterior["effect"].values.sum(-1)).max() < 1e-9


def test_horseshoe_scales():
    y = np.array([0.1, -0.5, 0.3, 4.0, -0.2, 0.8])
    with pm.Model():
        scales = pm.HalfCauchy("tau", 1) * pm.HalfCauchy("local", 1, shape=6)
        pm.Normal("y", pm.Normal("b", 0, scales), observed=y)
        draws = np.log(run()["tau"])
    (t,), (local,) = grid((-12, 6), points=200), grid((-20, 20), points=400)
    sd = np.sqrt(1 + np.exp(2 * (t[:, None, None] + local[:, None])))
    each = special.logsumexp(stats.norm.logpdf(y, 0, sd) - np.log(np.cosh(local))[:, None], axis=1)
    assert_weighted(draws, t, each.sum(1) - np.log(np.cosh(t)), least_ess=4000)


def test_probit_coefficients_drawn_given_normal_latents():
    x, y = NOISE[0, :15], NOISE[0, :15] + NOISE[1, :15] > 0
    with pm.Model():
        b = pm.Normal("b", 0, 2, shape=2)
        pm.Bernoulli("y", pm.math.invprobit(b[0] + b[1] * x), observed=y)
        draws = run(step=cs.Step(b, cs.updates.Draw(cs.updates.Gaussian)))["b"]
    values = np.stack(grid((-4, 4), (-3, 7)), axis=1)
    signed = (2 * y - 1) * (values[:, :1] + values[:, 1:] * x)
    log_weights = special.log_ndtr(signed).sum(axis=1) - (values**2).sum(axis=1) / 8
    assert_weighted(draws, values, log_weights)
