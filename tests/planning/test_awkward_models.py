"""Models at the edges of the algebra and the planner, against exact posteriors."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from agreement import assert_mean, assert_moments, assert_weighted, grid, run
from scipy import special, stats

import custom_steps as cs

NOISE = np.random.default_rng(3).normal(size=(4, 60))


def test_equal_terms_each_count():
    treated, y = np.arange(20) % 2, np.linspace(0.2, 2, 20)
    with pm.Model():
        rate, ratio = pm.Gamma("rate", 2, 1), pm.Gamma("ratio", 2, 1)
        pm.Exponential("y", pt.where(treated, rate * ratio, rate), observed=y)
        posterior = run()
    rate, ratio = grid((0, 4), (0, 8), points=200)
    hazard = rate[:, None] * ratio[:, None] ** treated
    log_weights = (np.log(hazard) - hazard * y).sum(1) + stats.gamma.logpdf([rate, ratio], 2).sum(0)
    assert_weighted(posterior["rate"], rate, log_weights)
    assert_weighted(posterior["ratio"], ratio, log_weights)


def test_a_term_that_was_simplified_wrongly_is_left_to_pymc(monkeypatch):
    monkeypatch.setattr("custom_steps.structure.joint.condensed", lambda factors: factors[:-1])
    with pm.Model():
        pm.Normal("y", pm.Normal("m"), observed=[1, 2, 3])
        assert_moments(run(step=cs.Slice(pm.modelcontext(None)["m"]), draws=1500)["m"], 1.5, 0.5)


def test_a_plan_that_new_data_have_outdated_is_refused():
    with pm.Model():
        x = pm.Data("x", np.zeros(3))
        pm.Normal("y", pm.Normal("a") + pm.Normal("b") * x, observed=[1, 2, 3])
        plan = cs.plan()
        pm.set_data({"x": [1.0, 2.0, 3.0]})
        for step in plan:
            with pytest.raises(ValueError, match="make a new one"):
                run(step=step)


def test_an_ordered_simplex_keeps_its_order():
    with pm.Model():
        w = pm.Dirichlet(
            "w", np.ones(3), transform=pm.distributions.transforms.ordered, initval=[0.2, 0.3, 0.5]
        )
        pm.Categorical("y", w, observed=[0, 0, 0, 0, 1, 2])
        draws = run(draws=4000)["w"]
    a, b = grid((0, 1), (0, 1), points=700)
    a, b = (x[a + b < 1] for x in (a, b))
    weights = a**4 * b * (1 - a - b) * (np.sign(b - a) + 1)
    assert_weighted(draws[..., :2], np.column_stack([a, b]), np.log(weights + 1e-300))


def test_latent_counts_with_a_free_total():
    with pm.Model():
        x = pm.Multinomial("x", pm.Poisson("n", 10), [0.5, 0.3, 0.2])
        pm.Binomial("y", x, 0.5, observed=[2, 1, 1])
        assert_moments(run()["n"], 9, np.sqrt(5))


def test_a_value_that_a_potential_forbids():
    with pm.Model():
        pm.Potential(
            "not_zero", pt.where(pt.neq(pm.Categorical("z", [0.5, 0.3, 0.2]), 0), 0, -np.inf)
        )
        assert_moments(run()["z"], 1.4, np.sqrt(0.24))


def test_a_sum_by_group_in_a_hand_written_conditional():
    y, group = np.r_[NOISE[0, :30], 10 * NOISE[1, :30]], np.arange(60) // 30
    with pm.Model():
        t = pm.Gamma("t", 1, 1)
        pm.Normal("y", 0, tau=t, observed=y[:30])
        squares = pt.zeros(2)[group].inc((y - 1e-9 * pm.Normal("other")) ** 2)
        draws = run(step=cs.Gibbs(t, pm.Gamma.dist(16, 1 + squares[0] / 2)))["t"]
    exact = stats.gamma(16, scale=1 / (1 + (y[:30] ** 2).sum() / 2))
    assert_moments(draws, exact.mean(), exact.std())


def test_vague_effects_beyond_the_range_of_exp():
    group = np.arange(44) % 11
    with pm.Model():
        a, u = pm.Normal("a", 0, 1000), pm.Normal("u", 0, 1000, shape=12)
        pm.Poisson("y", np.exp(a + u[group]), observed=np.full(44, 5))
        posterior = run()
    assert_moments(posterior["u"][..., 11], 0, 1000)
    assert_mean(np.exp(posterior["a"] + posterior["u"][..., 0]), 5)
    assert_moments(posterior["a"], 1.5, 1000 / np.sqrt(12))


def test_a_collapsed_partner_far_from_zero():
    with pm.Model():
        mean = pm.Poisson("n", 30) + pm.Normal("mu", 1.7e9, 1)
        pm.Normal("y", mean, observed=1.7e9 + np.array([20.0, 21, 22]))
        draws = run()["n"]
    n = np.arange(60)
    assert_weighted(
        draws, n, stats.poisson.logpmf(n, 30) + stats.norm.logpdf(21, n, np.sqrt(4 / 3))
    )


def test_an_index_whose_support_is_hidden_in_a_mixture():
    with pm.Model():
        z = pm.ZeroInflatedBinomial("z", 0.7, 3, 0.5)
        pm.Normal("y", pt.arange(4.0)[z], observed=2)
        draws = run()["z"]
    z = np.arange(4)
    assert_weighted(
        draws, z, np.log(0.3 * (z == 0) + 0.7 * stats.binom.pmf(z, 3, 0.5)) - (z - 2) ** 2 / 2
    )


def test_an_equation_written_with_a_logarithm():
    with pm.Model():
        pm.Potential("ten", pt.log(pt.eq(pm.Poisson("a", 4) + pm.Poisson("b", 6), 10)))
        assert_moments(run()["a"], 4, np.sqrt(2.4))


def test_a_label_that_picks_among_group_totals():
    pairs = np.array([0, 0, 1, 1])
    with pm.Model():
        totals = pt.zeros(2)[pairs].inc(pm.Normal("parts", [0, 0, 1, 1], 1e-4))
        z = pm.Bernoulli("z", 0.5, shape=2)
        pm.Normal("y", totals[z[pairs]], observed=[1.5, 1, 0, 0.5])
        assert_mean(run()["z"], special.expit([1, -3]))


def test_two_ordered_change_points_are_updated_in_turn():
    t = np.arange(111)
    with pm.Model():
        b = pm.DiscreteUniform("b", a := pm.DiscreteUniform("a", 0, 110), 110)
        rate = pm.Gamma("rate", 2, 1, shape=3)
        pm.Poisson("y", pt.where(t < a, rate[0], pt.where(t < b, rate[1], rate[2])), observed=t % 4)


def test_negative_binomial_regression_with_unknown_dispersion():
    x, y = np.linspace(-1, 1, 12), np.array([0, 2, 1, 0, 4, 1, 3, 9, 2, 5, 14, 6])
    with pm.Model():
        mean = np.exp(pm.Normal("a") + pm.Normal("b") * x)
        pm.NegativeBinomial("y", mu=mean, alpha=pm.LogNormal("alpha"), observed=y)
        posterior = run()
    a, b, s = (v[:, None] for v in grid((-1.5, 3.5), (-2, 4), (-3.5, 5.5), points=45))
    likelihood = stats.nbinom.logpmf(y, np.exp(s), special.expit(s - a - b * x))
    log_weights = likelihood.sum(1) - (a**2 + b**2 + s**2).ravel() / 2
    assert_weighted(posterior["b"], b, log_weights, least_ess=5000)
    assert_weighted(np.log(posterior["alpha"]), s, log_weights, least_ess=5000)


def test_a_whole_bound_survives_rounding():
    with pm.Model():
        pm.Binomial("y", 100, pm.DiscreteUniform("k", 0, 150) / 99, observed=100)
        draws = run()["k"]
    k = np.arange(1, 100)
    assert_weighted(draws, k, 100 * np.log(k))


def test_every_chain_keeps_the_order_of_states_that_the_priors_give():
    typical, rng = np.array([13.0, 20.0, 30.0]), np.random.default_rng(0)
    y = rng.poisson(np.repeat(typical[[0, 1, 2, 1, 0, 2]], 40))
    with pm.Model():
        transition = pm.Dirichlet("transition", 1 + 7 * np.eye(3))
        state = cs.MarkovChain("state", np.ones(3) / 3, transition, shape=y.size)
        pm.Poisson("y", pm.Gamma("rate", 50, 50 / typical)[state], observed=y)
        rates = run(draws=50, tune=100, chains=12)["rate"].mean("draw")
    assert (np.diff(rates) > 3).all()
