"""Automatic plans: the steps chosen, and their posteriors against exact ones."""

import itertools

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from agreement import (
    assert_mean,
    assert_moments,
    assert_toy_posterior,
    assert_weighted,
    grid,
    kinds,
    run,
    toy_model,
)
from scipy import special, stats

import custom_steps as cs

RNG = np.random.default_rng(3)
NOISE = RNG.normal(size=(4, 60))
UNIFORMS = RNG.random(400)


def test_a_plan_prints_can_be_edited_and_runs_in_pymc():
    with toy_model() as model:
        plan = cs.plan()
        assert plan.table()["conditional"].tolist() == ["Normal", "Gamma"]
        assert "Conjugate" in repr(plan) and "<table" in plan._repr_html_()
        plan[0] = cs.RandomWalk(model.mu)
        plan.reverse()
        assert_toy_posterior(run("pm", plan))
        assert [step.kind for step in cs.plan()] == ["Conjugate", "Conjugate"]


def test_jellyfish_mixes_at_default_settings():
    with pm.Model():
        n = pm.DiscreteUniform("N", 42, 5600)
        pm.Binomial("k", n, pm.Beta("theta", 2, 15), observed=[1, 42, 20, 18, 41])
        assert kinds() == ["Collapsed"]
        assert az.ess(run(draws=1000)["N"].values) > 400
        posterior = run()
    assert_moments(posterior["N"], 1531.8268, 1227.4802)
    assert_moments(posterior["theta"], 0.029616836, 0.024321706)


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
        assert {"Gaussian", "Rescale"} <= set(kinds())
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
        assert kinds() == ["CollapsedGaussian"]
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
        assert kinds() == ["Conjugate"] * 3 + ["Shift"] * 2
        posterior = run(draws=4000)
    X = np.column_stack([np.ones(y.size), np.eye(60)[i], np.eye(60)[j]])
    covariance = np.linalg.inv(X.T @ X + np.diag(np.r_[0.01, np.ones(120)]))
    mean, sd = covariance @ X.T @ y, np.sqrt(np.diag(covariance))
    assert_moments(posterior["mu"], mean[0], sd[0], least_ess=3000)
    assert_moments(posterior["a"][..., :5], mean[1:6], sd[1:6], least_ess=3000)


@pytest.mark.parametrize(
    ("family", "rows", "conditional"),
    [
        ("logit", 15, "Polya-Gamma"),
        ("probit", 15, "latent normals"),
        ("binomial", 12, "Polya-Gamma"),
        ("negative binomial", 6, "Polya-Gamma"),
        ("logit", 200, "nearly Normal"),
        ("probit", 200, "nearly Normal"),
        ("poisson", 5, "nearly Normal"),
    ],
)
def test_generalised_linear_models(family, rows, conditional):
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
        (step,) = cs.plan()
        assert conditional in step.conditional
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
        assert {"Rescale", "Shift"} <= set(kinds())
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
        assert kinds() == ["CollapsedGaussian"]
        draws = run()["on"].values
    states = np.array(list(itertools.product([0, 1], repeat=3)))
    variances = np.where(states, 1, 0 if form == "switch" else 1e-4)
    log_weights = gaussian_marginal(
        y, X * variances[:, None] @ X.T + np.eye(20)
    ) + stats.bernoulli.logpmf(states, 0.3).sum(1)
    assert_mean(
        (draws @ [4, 2, 1])[..., None] == np.arange(8), special.softmax(log_weights), least_ess=3000
    )


@pytest.mark.parametrize("form", ["where", "index", "normal", "regression"])
def test_change_point(form):
    t, y = np.arange(40), np.round(np.r_[np.full(25, 4), np.full(15, 3)] + NOISE[0, :40])
    k, a, b = np.arange(1, 40)[:, None, None], *grid((2, 6), (0, 8), points=100)
    with pm.Model():
        change, level = pm.DiscreteUniform("change", 1, 39), pm.Gamma("level", 20, 5, shape=2)
        mean = (
            level[(t >= change).astype(int)]
            if form == "index"
            else pt.where(change > t, level[0], level[1])
        )
        exact = np.where(t < k, a[:, None], b[:, None])
        if form in ("where", "index"):
            pm.Poisson("y", mean, observed=y)
            likelihood = y * np.log(exact) - exact
        else:
            slope = 1 + t / 400 if form == "regression" else 1
            pm.Normal("y", mean * slope, observed=y)
            likelihood = -0.5 * (y - exact * slope) ** 2
        assert "Enumerate" in kinds()
        posterior = run()
    log_weights = likelihood.sum(-1) + stats.gamma.logpdf([a, b], 20, scale=0.2).sum(0)
    assert_weighted(posterior["change"], np.broadcast_to(k[..., 0], log_weights.shape), log_weights)
    assert_weighted(posterior["level"][..., 1], np.broadcast_to(b, log_weights.shape), log_weights)


@pytest.mark.parametrize("ordered", [False, True])
def test_mixture_with_labels(ordered):
    y = np.r_[NOISE[0, :8] - 1, NOISE[1, :5] + 1]
    with pm.Model():
        w = pm.Dirichlet("w", [2, 2])
        mu = pm.Normal(
            "mu", [-1, 1], transform=pm.distributions.transforms.ordered if ordered else None
        )
        pm.Normal("y", mu[pm.Categorical("z", w, shape=13)], observed=y)
        assert {"Conjugate", "Enumerate"} <= set(kinds())
        posterior = run()
    a, b, w = grid((-5, 4), (-4, 5.01), (0, 1), points=70)
    likelihood = np.log(
        w[:, None] * stats.norm.pdf(y, a[:, None])
        + (1 - w[:, None]) * stats.norm.pdf(y, b[:, None])
    )
    log_weights = likelihood.sum(1) - ((a + 1) ** 2 + (b - 1) ** 2) / 2 + np.log(w * (1 - w))
    if ordered:
        log_weights += np.log(
            np.clip((b - a) / (9 / 70) + 0.5, 1e-300, 1)
        )  # Each cell's share with a < b.
    assert_weighted(posterior["mu"], np.column_stack([a, b]), log_weights)
    assert_weighted(posterior["w"][..., 0], w, log_weights)


def test_a_deterministic_link_does_not_trap_the_chain():
    with pm.Model():
        a, b = pm.Bernoulli("a", 0.1), pm.Bernoulli("b", 0.2)
        either = pm.Bernoulli("either", pt.maximum(a, b))
        pm.Bernoulli("test", pt.where(either, 0.9, 0.3), observed=1)
        assert kinds() == ["JointDiscrete"]
        posterior = run()
    joint = np.outer([0.9, 0.1], [0.8, 0.2]) * [[0.3, 0.9], [0.9, 0.9]]
    assert_mean(
        (2 * posterior["a"] + posterior["b"]).values[..., None] == np.arange(4),
        joint.ravel() / joint.sum(),
    )


@pytest.mark.parametrize(("size", "step"), [(5, "JointDiscrete"), (30, "Exchange")])
def test_a_fixed_sum_does_not_trap_the_chain(size, step):
    p = np.linspace(0.1, 0.6, size)
    with pm.Model():
        pm.Potential("two", pt.where(pt.eq(pm.Bernoulli("x", p).sum(), 2), 0, -np.inf))
        assert step in kinds()
        draws = run(initvals={"x": np.arange(size) < 2})["x"]
    odds = p / (1 - p)
    pairs = odds * (odds.sum() - odds)
    assert_mean(draws, 2 * pairs / pairs.sum())


def test_capture_recapture_with_latent_states():
    y = np.repeat(
        [[1, 0, 1], [0, 1, 0], [0, 0, 0], [1, 1, 0], [1, 0, 0], [0, 0, 1]],
        [4, 3, 12, 5, 6, 1],
        axis=0,
    )
    with pm.Model():
        phi, p = pm.Beta("phi", 1, 1), pm.Beta("p", 1, 1)
        alive = np.ones(len(y))
        for t in range(3):
            alive = pm.Bernoulli(f"alive{t}", phi * alive)
            pm.Bernoulli(f"seen{t}", p * alive, observed=y[:, t])
        posterior = run()
    phi, p = (x[:, None] for x in grid((0, 1), (0, 1)))
    likelihood = sum(
        phi**lived
        * (1 - phi) ** (lived < 3)
        * stats.bernoulli.pmf(y, p[..., None] * (np.arange(3) < lived)).prod(-1)
        for lived in range(4)
    )
    log_weights = np.log(likelihood).sum(1)
    assert_weighted(posterior["phi"], phi, log_weights)
    assert_weighted(posterior["p"], p, log_weights)
    assert_mean(
        posterior["alive2"][..., 7],
        special.softmax(log_weights) @ ((phi * (1 - p))[:, 0] ** 3 / likelihood[:, 7]),
    )


def test_a_markov_field_too_dense_for_elimination():
    with pm.Model():
        x = pm.Bernoulli("x", 0.4, shape=40)
        pm.Potential("attraction", 0.02 * x.sum() ** 2)
        assert kinds() == ["Enumerate"]
        draws = run(draws=5000)["x"].values.sum(-1)
    k = np.arange(41)
    assert_weighted(draws, k, stats.binom.logpmf(k, 40, 0.4) + 0.02 * k**2)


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
        assert kinds() == ["BlockSlice"]
        draws = run()["b"]
    centre, b = grid((-4, 4), (-5, 5), points=200)
    log_weights = stats.t.logpdf(y - 1e7 - centre[:, None] - b[:, None] * (x - 100), 4).sum(
        1
    ) - abs(b)
    assert_weighted(draws, b, log_weights, least_ess=10_000)


def test_a_large_smooth_block_goes_to_nuts():
    X = np.random.default_rng(0).normal(size=(50, 30))
    with pm.Model():
        b, s = pm.Laplace("b", 0, 1, shape=30), pm.HalfNormal("s")
        pm.StudentT("y", 4, mu=X @ b, sigma=s, observed=X[:, 0])
        (step,) = cs.plan()
        assert (step.kind, step.names) == ("NUTS", ["b", "s"])
        assert "whole model" in step.conditional and "not conjugate" in step.note
        pm.Normal("other", pm.Bernoulli("z", 0.5), observed=1)
        assert kinds() == ["Enumerate", "NUTS"]


def test_an_improper_conditional_is_an_error():
    with pm.Model():
        a = pm.Flat("a", shape=3)
        pm.Normal("y", [a[0], a[0] + a[1]], observed=[1, 2])
        with pytest.raises(ValueError, match=r"updating a.*improper"):
            run()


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
        assert kinds() == ["CollapsedGaussian"]
        posterior = run(runner, cs.plan())
    (s,) = grid((0, 3), points=200)
    prior = s[:, None, None] ** 2 * (np.eye(20) - 1 / 20)[:, group]
    covariances = prior[:, group] + 9 + np.eye(40)
    log_weights = gaussian_marginal(y, covariances) - s**2 / 2
    assert_weighted(posterior["s"], s, log_weights, least_ess=1000)
    means = (prior @ np.linalg.solve(covariances, y[:, None]))[..., 0]
    assert_mean(posterior["effect"], special.softmax(log_weights) @ means)
    assert abs(posterior["effect"].values.sum(-1)).max() < 1e-9


def test_overlapping_components_have_their_labels_summed_out():
    y = np.r_[NOISE[0] - 0.7, NOISE[1] - 0.7, NOISE[2] + 0.7]
    with pm.Model():
        w, gap = pm.Beta("w", 2, 2), pm.HalfNormal("gap")
        pm.Normal("y", gap * pm.Bernoulli("z", w, shape=y.size) - 0.7, observed=y)
        assert "CollapsedLabels" in kinds()
        posterior = run(draws=4000)
    w, gap = (x[:, None] for x in grid((0, 1), (0, 3)))
    second = w * stats.norm.pdf(y, gap - 0.7)
    likelihood = second + (1 - w) * stats.norm.pdf(y, -0.7)
    log_weights = np.log(likelihood).sum(1) + (np.log(w * (1 - w)) - gap**2 / 2).ravel()
    assert_weighted(posterior["w"], w, log_weights, least_ess=1500)
    assert_weighted(posterior["gap"], gap, log_weights, least_ess=1500)
    shares = (second / likelihood).mean(1)
    assert_mean(
        posterior["z"].values.mean(-1) * posterior["gap"].values,
        special.softmax(log_weights) @ (shares * gap.ravel()),
    )


def test_degrees_of_freedom_with_the_weights_integrated_out():
    y = stats.t(6).ppf(UNIFORMS[:150])
    with pm.Model():
        nu = pm.Gamma("nu", 2, 0.1)
        pm.Normal("y", 0, tau=pm.Gamma("w", nu / 2, nu / 2, shape=y.size), observed=y)
        draws = run(draws=3000)["nu"]
    (nu,) = grid((0, 200), points=2000)
    log_weights = stats.t.logpdf(y, nu[:, None]).sum(1) + stats.gamma.logpdf(nu, 2, scale=10)
    assert_weighted(np.log(draws), np.log(nu), log_weights, least_ess=1500)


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
