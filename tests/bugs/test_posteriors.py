"""Programs whose posteriors are known exactly."""

import itertools
import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytest
from agreement import assert_distribution, assert_mean, assert_moments, assert_weighted, run
from programs import read
from scipy import special, stats

import custom_steps as cs

NA = np.nan
MIXTURE = """
w[1:2] ~ ddirch(c(2, 1))
mu[1] <- 0
mu[2] ~ dnorm(2, 1)
for (i in 1:4) { z[i] ~ dcat(w[])\n y[i] ~ dnorm(mu[z[i]], 1) }
"""


@pytest.mark.parametrize("runner", ["cs", "pm"])
def test_a_mixture_with_labels_from_one(runner):
    y = np.array([-0.3, 1.1, 2.6, 3.1])
    with read(MIXTURE, y=y, z=[1, NA, NA, NA]):
        steps = cs.plan()
        assert "Dirichlet" in str(steps)
        posterior = run(runner, steps)
    labels = np.array([(1, *rest) for rest in itertools.product([1, 2], repeat=3)])
    logs = [
        special.betaln(6 - own.sum(), 1 + own.sum())
        + stats.multivariate_normal(2 * own, np.eye(4) + np.outer(own, own)).logpdf(y)
        for own in labels - 1
    ]
    assert_mean(posterior["z"][..., 1:], special.softmax(logs) @ labels[:, 1:])
    assert posterior["z"].dtype == np.int64 and (posterior["z"].sel(z_dim_0=1) == 1).all()


def test_survival_from_a_different_start_for_each_animal():
    text = """phi ~ dunif(0, 1)
    for (i in 1:3) {
      z[i, first[i]] <- 1
      for (t in (first[i] + 1):4) { z[i, t] ~ dbern(phi * z[i, t - 1])
        y[i, t] ~ dbern(0.6 * z[i, t]) } }"""
    with read(text, first=[1, 2, 4], y=[[1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]):
        posterior = run()
    phi = np.linspace(0.0005, 0.9995, 1000)
    unseen = 1 - phi + 0.4 * phi
    assert_weighted(posterior["phi"], phi, np.log(phi**2 * unseen * (1 - phi + 0.4 * phi * unseen)))
    assert np.isnan(posterior["z"][..., 1, 0]).all()


@pytest.mark.parametrize(
    "censoring",
    [
        "t[i] ~ dexp(rate) I(limit[i], )",
        "t[i] ~ dexp(rate) C(limit[i], )",
        "t[i] ~ dexp(rate)\n late[i] ~ dinterval(t[i], cut[i])",
    ],
)
def test_censoring(censoring):
    text = f"rate ~ dgamma(2, 1)\n for (i in 1:4) {{ {censoring} }}"
    with read(text, t=[0.5, NA, 1.5, NA], limit=[0, 2, 0, 3], late=[0, 1, 0, 1], cut=[2, 2, 2, 3]):
        assert_distribution(run()["rate"], stats.gamma(4, scale=1 / 8))


def test_truncation_keeps_the_prior_of_a_parent():
    with read("mu ~ dnorm(0, 1)\n x ~ dnorm(mu, 1) T(1, )\n y ~ dbern(0.5 + 0 * x)", y=1):
        assert_moments(run()["mu"], 0, 1)


def test_counts_with_a_known_total():
    with read("a ~ dpois(2)\n b ~ dpois(6)\n total ~ dsum(a, b)", total=12):
        assert_moments(run()["a"], 3, 1.5)


@pytest.mark.parametrize(
    "trick", ["zero ~ dpois(1e4 + (x - 1)^2 / 2)", "one ~ dbern(exp(-(x - 1)^2 / 2) / 1e4)"]
)
def test_the_zeros_and_ones_tricks(trick):
    with read(f"x ~ dnorm(0, 1)\n {trick}", zero=0, one=1):
        assert_moments(run()["x"], 0.5, 0.5**0.5)


def test_a_long_logical_recursion():
    text = """a ~ dnorm(0, 1)
    m[1] <- a
    for (t in 2:40) { gain[t] <- 0.9 * m[t - 1]\n m[t] <- gain[t] + a }
    for (t in 1:40) { y[t] ~ dnorm(m[t], 0.01) }"""
    x = np.cumsum(0.9 ** np.arange(40))
    with read(text, y=0.5 * x):
        posterior = run()
    precision = 1 + 0.01 * x @ x
    assert_moments(posterior["m"][..., -1] / x[-1], 0.005 * x @ x / precision, precision**-0.5)


def test_running_sums_from_different_starts_are_drawn_exactly():
    text = """for (i in 1:2) {
      x[i, first[i]] ~ dnorm(0, 1)
      for (t in first[i]:11) { r[i, t] ~ dnorm(0, 1)\n x[i, t + 1] <- r[i, t] + x[i, t] + 1 }
      y[i] ~ dnorm(x[i, 12], 1) }"""
    with read(text, first=[1, 4], y=[0, 0]):
        assert list(cs.plan().table()["step"]) == ["Gaussian"]
        last = run()["x"][..., -1]
    turns = np.array([11, 8])
    assert_moments(last, turns / (turns + 2), np.sqrt((turns + 1) / (turns + 2)))


def test_the_deviance():
    with read("p ~ dbeta(1, 1)\n for (i in 1:3) { y[i] ~ dbern(p) }", y=[1, NA, 1]):
        posterior = run(var_names=["p", "deviance"], draws=20)
    np.testing.assert_allclose(posterior["deviance"], -4 * np.log(posterior["p"]))


def test_a_dirichlet_with_zeros():
    text = "for (j in 1:3) { p[j, 1:3] ~ ddirch(prior[j, ]) }\n y ~ dmulti(p[2, ], 4)"
    with read(text, prior=np.tri(3), y=[3, 1, 0]):
        p = run()["p"].values
    assert_distribution(p[..., 1, 0], stats.beta(4, 2))
    assert (p[..., 0, :] == [1, 0, 0]).all() and (p[..., 1, 2] == 0).all()


def test_a_subscript_of_zero_does_not_count_back():
    with (
        read("z ~ dbern(0.5)\n y ~ dnorm(m[z], 1)", m=[1, 2], y=1),
        pytest.raises((IndexError, ValueError), match=r"index|range"),
    ):
        run()


def test_what_is_stored_and_leaving_one_out():
    text = """a.0 ~ dnorm(0, 1)\n twice <- 2 * a.0
    for (i in 1:200) { m[i] <- a.0 * x[i]\n y[i] ~ dnorm(m[i], 1) }"""
    x = np.linspace(-1, 1, 200)
    with read(text, x=x, y=np.sin(9 * x)):
        trace = cs.sample(random_seed=1, quiet=True, idata_kwargs={"log_likelihood": True})
        named = run(var_names=["m", "y"], draws=10)
        assert pm.sample(
            10, tune=10, step=cs.plan(), var_names=["m"], chains=1, quiet=True
        ).posterior["m"].shape[2:] == (200,)
    assert list(trace.posterior.data_vars) == ["a.0", "twice"]
    assert 0.3 < az.loo(trace).p < 0.8  # One parameter, and residuals of half the stated variance.
    np.testing.assert_array_equal(named["m"].coords["m_dim_0"], np.arange(1, 201))
    np.testing.assert_array_equal(named["y"][0, 0], np.sin(9 * x))


def test_a_step_written_by_hand():
    with read("p ~ dbeta(1, 1)\n for (i in 1:3) { y[i] ~ dbern(p) }", y=[1, 1, 0]) as model:
        assert_distribution(
            run(step=cs.Gibbs(model["p"], pm.Beta.dist(3, 2)))["p"], stats.beta(3, 2)
        )


@pytest.mark.parametrize("rows", [2, 3])
def test_a_precision_matrix_for_each_row(rows):
    text = f"""for (k in 1:{rows}) {{
      W[k, 1:2, 1:2] ~ dwish(R, 4)\n y[k, 1:2] ~ dmnorm(c(0, 0), W[k, , ]) }}"""
    y = np.array([[0.1, 0.2], [3, -4], [1, 1]])[:rows]
    with read(text, R=np.eye(2), y=y):
        posterior = run(draws=1500)
    assert_mean(posterior["W"], 5 * np.linalg.inv(np.eye(2) + y[:, :, None] * y[:, None]))


@pytest.mark.parametrize("prediction", ["dpois(b)", "dexp(b)", "dbin(exp(b), 5)", "dnorm(0, b)"])
def test_a_prediction_does_not_confine_its_parents(prediction):
    with (
        read(f"b ~ dnorm(0, 1)\n y ~ dnorm(b, 1)\n new ~ {prediction}", y=0),
        pytest.raises(ValueError, match="then drawing new"),
    ):
        run()


def test_a_node_named_like_an_axis_of_the_trace():
    with read("draw ~ dnorm(1, 1)\n chain <- 2 * draw"):
        assert_moments(run()["chain (node)"], 2, 2)


def test_a_weibull_regression_moves_its_shape_with_its_coefficients():
    text = """r ~ dexp(1)\n for (j in 1:4) { b[j] ~ dnorm(0, 0.01) }
    for (i in 1:8) { t[i] ~ dweib(r, exp(b[g[i]])) I(low[i], ) }"""
    t = np.r_[NA, NA, 20:26]
    with read(text, g=np.arange(8) % 4 + 1, t=t, low=np.isnan(t) * 30):
        assert {"b", "r"} in [set(step.names) for step in cs.plan()]


@pytest.mark.parametrize("is_broken", [False, True])
def test_only_elements_that_nothing_defines_may_be_nan(tmp_path, is_broken):
    (path := tmp_path / "ragged.bug").write_text(
        f"model {{ x ~ dnorm(0, 1); r[1] <- x; r[3] <- {'log(x)' if is_broken else '2 * x'} }}"
    )
    with warnings.catch_warnings(record=True, action="always") as caught:
        trace = cs.sample(model=cs.read_bugs(path), random_seed=1, progressbar=False)
    assert np.isnan(trace.posterior["r"][..., 1]).all()
    assert any("r has NaN" in str(x.message) for x in caught) == is_broken
