"""Chains reach point masses, far components and gated values, and start wherever they can."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from agreement import (
    assert_distribution,
    assert_mean,
    assert_moments,
    assert_weighted,
    grid,
    right_or_loud,
    run,
)
from scipy import special, stats

import custom_steps as cs

pytestmark = pytest.mark.filterwarnings("ignore:.*(missing values|No safe default transform)")
both_runners = pytest.mark.parametrize("runner", ["cs", "pm"])
ORDERED = pm.distributions.transforms.ordered


@pytest.mark.parametrize("has_child", [False, True])
def test_a_tobit_model_with_missing_outcomes(has_child):
    with pm.Model():
        m = pm.Normal("m", 0, 2)
        y = pm.Censored("y", pm.Normal.dist(m), 0, None, observed=[0, 0, 0, 1.2, np.nan, np.nan])
        if has_child:
            pm.Normal("echo", y[-1], observed=0.4)
        posterior = run()
    (m,) = grid((-8, 8), points=800)
    weights = stats.norm.logpdf(m, 0, 2) + 3 * stats.norm.logcdf(-m) + stats.norm.logpdf(1.2, m)
    at_zero, above = stats.norm.cdf(-m), stats.norm.cdf(m)
    if has_child:
        at_zero = at_zero * stats.norm.pdf(0.4)
        above = stats.norm.pdf(0.4, m, 2**0.5) * stats.norm.cdf((m + 0.4) / 2**0.5)
    weights += np.log(at_zero + above)
    assert_weighted(posterior["m"], m, weights)
    assert_mean(
        posterior["y"][..., -1] == 0, special.softmax(weights) @ (at_zero / (at_zero + above))
    )


def spike_and_slab(y):
    """Returns a grid for the spike's share, its log weights, and each chance that x is zero."""
    w = pm.Dirichlet("w", [1, 1])
    x = pm.Mixture("x", w, [pm.DiracDelta.dist(0.0), pm.Normal.dist(0, 0.5)], shape=3)
    pm.Normal("y", x, 0.5, observed=y)
    (w,) = grid((0, 1), points=500)
    spike, slab = (
        w[:, None] * stats.norm.pdf(y, 0, 0.5),
        (1 - w[:, None]) * stats.norm.pdf(y, 0, 0.5**0.5),
    )
    weights = np.log(spike + slab).sum(1)
    return w, weights, special.softmax(weights) @ (spike / (spike + slab))


@both_runners
def test_a_spike_and_slab_with_an_unknown_share(runner):
    with pm.Model():
        w, weights, at_zero = spike_and_slab(np.array([0.2, 1.8, -0.7]))
        posterior = run(runner, cs.plan())
    assert_weighted(posterior["w"][..., 0], w, weights)
    assert_mean(posterior["x"] == 0, at_zero)


@both_runners
def test_a_datum_far_from_spike_and_slab_is_right_or_loud(runner):
    y = np.array([0.2, 3.0, -0.7])
    with pm.Model(), right_or_loud():
        w, weights, at_zero = spike_and_slab(y)
        posterior = run(runner, cs.plan(), compute_convergence_checks=True)
        assert_weighted(posterior["w"][..., 0], w, weights)
        mean, square = (1 - at_zero) * y / 2, (1 - at_zero) * (y**2 / 4 + 0.125)
        assert_moments(posterior["x"], mean, np.sqrt(square - mean**2))
        # The far datum's spike is too rare for a run of this length. The next test measures it.
        assert_mean(posterior["x"][..., ::2] == 0, at_zero[::2])


@pytest.mark.slow
def test_the_rare_spike_of_a_far_datum_is_right_or_loud():
    # Its chance is 0.00018, and a chain enters it once in 30,000 sweeps. The Monte Carlo error can
    # only be estimated from many visits, so the run is long enough for over a hundred.
    with pm.Model(), right_or_loud():
        *_, at_zero = spike_and_slab(np.array([0.2, 3.0, -0.7]))
        posterior = run(draws=200_000, thin=10, compute_convergence_checks=True)
        assert_mean(posterior["x"] == 0, at_zero)


def test_point_masses_in_coefficients_that_share_their_data():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(15, 3)) + rng.normal(size=(15, 1))
    y = design @ [0.6, 0, 0] + rng.normal(size=15)
    with pm.Model():
        b = pm.Mixture("b", [0.5, 0.5], [pm.DiracDelta.dist(0.0), pm.Normal.dist()], shape=3)
        pm.Normal("y", design @ b, observed=y)
        included = run()["b"].values != 0
    models = np.array(list(itertools.product((0, 1), repeat=3)))
    fits = [
        stats.multivariate_normal(cov=design * z @ design.T + np.eye(15)).logpdf(y) for z in models
    ]
    assert_mean(included, special.softmax(fits) @ models)
    assert_mean(included[..., 0] & included[..., 1], special.softmax(fits) @ models[:, :2].prod(1))


def test_a_custom_distribution_that_clips():
    with pm.Model():
        x = pm.CustomDist("x", dist=lambda size: pt.maximum(pm.Normal.dist(size=size), 0.0))
        pm.Normal("y", x, observed=1)
        at_zero = run()["x"] == 0
    mass, rest = 0.5 * stats.norm.pdf(1), stats.norm.pdf(1, 0, 2**0.5) * stats.norm.cdf(0.5**0.5)
    assert_mean(at_zero, mass / (mass + rest))


@pytest.mark.parametrize(
    ("declare", "step", "words"),
    [
        (
            lambda: pm.HurdleGamma("x", 0.5, 2, 1),
            cs.RandomWalk,
            "x has point masses, which RandomWalk",
        ),
        (lambda: pm.HurdleGamma("x", 0.5, 2, 1), lambda x: pm.NUTS([x]), "x has point masses"),
        (lambda: pm.Censored("x", pm.Normal.dist(), pm.Normal("end"), None), None, "not fixed"),
        (
            lambda: pm.CustomDist(
                "x", dist=lambda size: 2 * pt.maximum(pm.Normal.dist(size=size), 1)
            ),
            None,
            "x has point masses",
        ),
    ],
)
def test_point_masses_that_a_step_would_miss_are_refused(declare, step, words):
    with pm.Model():
        pm.Normal("y", x := declare(), observed=1)
        with pytest.raises(ValueError, match=words):
            run(step=step and step(x))


def test_far_components_of_latent_rows():
    with pm.Model():
        parts = [pm.MvNormal.dist(np.full(2, mean), np.eye(2)) for mean in (0, 100)]
        x = pm.Mixture("x", [0.7, 0.3], parts, shape=(3, 2))
        pm.Normal("y", x[:, 0], 100, observed=[0, 50, 100])
        far = run()["x"][..., 1] > 50
    log_odds = np.diff(stats.norm.logpdf([0, 50, 100], [[0], [100]], 10_001**0.5), axis=0)[0]
    assert_mean(far, special.expit(log_odds + np.log(3 / 7)))


@both_runners
def test_a_switch_moves_with_the_counts_that_it_gates(runner):
    mean = np.array([2.0, 40, 40])
    with pm.Model():
        z = pm.Bernoulli("z", pm.Beta("psi", 2, 1), shape=3)
        exposed = pm.Binomial("exposed", pm.Poisson("n", mean * z), 0.5)
        pm.Binomial("y", exposed, 0.05, observed=[0, 0, 1])
        posterior = run(runner, cs.plan())
    (psi,) = grid((0, 1), points=500)
    there = psi[:, None] * np.exp(-0.025 * mean[:2])
    either = there + 1 - psi[:, None]
    weights = 2 * np.log(psi) + np.log(either).sum(1)
    assert_weighted(posterior["psi"], psi, weights)
    assert_mean(posterior["z"][..., :2], special.softmax(weights) @ (there / either))


@pytest.mark.slow
def test_a_chain_of_switches_moves_with_what_it_scales():
    move, y = np.array([[0.8, 0.2], [0.4, 0.6]]), np.array([0.1, 2.5, -0.4, 1.0])
    with pm.Model():
        z = cs.MarkovChain("z", [0.5, 0.5], move, shape=4)
        pm.Normal("y", pm.Laplace("u", 0, pt.where(z, 2, 1e-9)), observed=y)
        draws = run()["z"]
    (u,) = grid((-30, 30), points=4000)
    wide = (stats.laplace.pdf(u, 0, 2) * stats.norm.pdf(y[:, None], u)).sum(1) * (u[1] - u[0])
    paths = np.array(list(itertools.product((0, 1), repeat=4)))
    weights = move[paths[:, :-1], paths[:, 1:]].prod(1) * np.where(
        paths, wide, stats.norm.pdf(y)
    ).prod(1)
    assert_weighted(draws, paths, np.log(weights))


@pytest.mark.parametrize(
    ("base", "exact", "lower", "upper"),
    [
        (lambda: pm.Poisson.dist(1), stats.poisson(1), 30, None),
        (lambda: pm.Poisson.dist(200), stats.poisson(200), None, 100),
        (lambda: pm.NegativeBinomial.dist(n=2, p=0.5), stats.nbinom(2, 0.5), 90, None),
        (lambda: pm.Geometric.dist(0.5), stats.geom(0.5), 60, None),
        (lambda: pm.Binomial.dist(50, 0.1), stats.binom(50, 0.1), 15, 17),
    ],
)
@pytest.mark.slow
def test_counts_in_a_far_tail(base, exact, lower, upper):
    with pm.Model():
        pm.Truncated("x", base(), lower, upper, shape=2)
        draws = run(draws=2000)["x"][..., 1]
    x = np.arange(lower or 0, (upper or 400) + 1)
    assert_weighted(draws, x, exact.logpmf(x))


@pytest.mark.parametrize("base", [lambda: pm.Gamma.dist(1, 1), lambda: pm.Logistic.dist(0, 1)])
def test_a_real_in_a_far_tail(base):
    with pm.Model():
        pm.Truncated("x", base(), lower=30)
        assert_distribution(run(draws=2000)["x"], stats.expon(30))


def test_an_ordered_vector_with_only_an_upper_bound():
    """PyMC orders its distances from the bound, so the values fall."""
    with pm.Model():
        pm.TruncatedNormal("x", 0, 1, upper=0, shape=2, transform=ORDERED)
        draws = run()["x"]
    assert_mean(draws, np.array([2 - 8**0.5, -2]) / np.pi**0.5)


def test_a_switch_two_levels_above_the_data():
    with pm.Model():
        rate = pm.Gamma("rate", 50, pt.where(pm.Bernoulli("z", 0.05), 0.5, 50.0))
        pm.Binomial("y", pm.Poisson("n", rate), 0.01, observed=1)
        draws = run()["z"]
    fits = np.array([0.95, 0.05]) * stats.nbinom.pmf(1, 50, np.array([50, 0.5]) / [50.01, 0.51])
    assert_mean(draws, fits[1] / fits.sum())


@pytest.mark.parametrize("size", [2, 12])
def test_ordered_uniforms_start(size):
    with pm.Model():
        pm.Uniform("p", 3, 5, shape=size, transform=ORDERED)
        draws = run()["p"]
    exact = stats.beta(np.arange(size) + 1, size - np.arange(size), 3, 2)
    assert_moments(draws, exact.mean(), exact.std())


def test_rows_of_counts_with_fixed_totals():
    p, seen = np.r_[np.ones(9), 300] / 309, np.array([[*[2] * 9, 140], [*[1] * 9, 0]])
    totals = np.array([400, 12])
    with pm.Model():
        pm.Binomial("seen", pm.Multinomial("x", totals, p), 0.5, observed=seen)
        draws = run()["x"]
    unseen = (totals - seen.sum(1))[:, None]
    assert_moments(draws, seen + unseen * p, np.sqrt(unseen * p * (1 - p)))


def test_a_transform_narrower_than_its_prior():
    with pm.Model():
        narrow = pm.distributions.transforms.Interval(2, 3)
        pm.Uniform("u", 0, 10, default_transform=narrow, initval=2.5)
        assert_distribution(run()["u"], stats.uniform(2))


def test_an_angle_whose_mass_lies_across_the_cut():
    y = np.random.default_rng(0).vonmises(3.12, 30, 40)
    with pm.Model():
        pm.VonMises("y", pm.VonMises("mu", 0, 0.1), pm.Gamma("kappa", 3, 0.1), observed=y)
        posterior = run(draws=3000, chains=4)
    mu, kappa = grid((-np.pi, np.pi), (1, 90), points=900)
    fit = kappa * (np.cos(y).sum() * np.cos(mu) + np.sin(y).sum() * np.sin(mu) - 40)
    fit += (
        0.1 * np.cos(mu) - 40 * np.log(special.i0e(kappa)) + stats.gamma.logpdf(kappa, 3, scale=10)
    )
    for chain in posterior["mu"]:
        assert_weighted([chain > 0], mu > 0, fit)


@pytest.mark.slow
def test_a_threshold_moves_with_what_it_gates():
    with pm.Model():
        x = pm.Normal("x", 1, 1, shape=3)
        pm.Binomial("y", pm.Poisson("n", 30 * (x > 0)), 0.06, observed=[0, 2, 0])
        present = run()["x"] > 0
    there = stats.norm.cdf(1) * np.exp(-1.8)
    assert_mean(present[..., ::2], there / (there + stats.norm.cdf(-1)))


@pytest.mark.parametrize("shared", [False, True])
def test_a_switch_beside_effects_that_adapt_to_it(shared):
    y = 1.8 * stats.norm.ppf((np.arange(40) + 0.5) / 40)
    with pm.Model():
        z = pm.Bernoulli("z", 0.1, shape=1 if shared else 40)
        pm.Normal("y", z * pm.Normal("u", 0, 4, shape=40), observed=y)
        draws = run()["z"]
    ratios = stats.norm.logpdf(y, 0, 17**0.5) - stats.norm.logpdf(y)
    assert_mean(draws, special.expit(np.log(1 / 9) + (ratios.sum() if shared else ratios)))


def test_a_mixture_with_a_censored_part_and_a_random_parent():
    with pm.Model():
        m = pm.Normal("m")
        parts = [pm.Censored.dist(pm.Normal.dist(m), 0, None), pm.Normal.dist(-1)]
        pm.Normal("y", pm.Mixture("x", [0.4, 0.6], parts), observed=0.2)
        draws = run()["m"]
    (m,) = grid((-6, 6), points=500)
    above = stats.norm.pdf(0.2, m, 2**0.5) * stats.norm.cdf((m + 0.2) / 2**0.5)
    fit = 0.4 * (stats.norm.cdf(-m) * stats.norm.pdf(0.2) + above) + 0.6 * stats.norm.pdf(
        0.2, -1, 2**0.5
    )
    assert_weighted(draws, m, stats.norm.logpdf(m) + np.log(fit))


def test_a_far_component_with_a_latent_child():
    with pm.Model():
        u = pm.Normal("u", pm.NormalMixture("x", [0.9, 0.1], [0, 50], 1))
        pm.Cauchy("y", u, 20, observed=30)
        far = run()["x"] > 25
    fits = np.array([0.9, 0.1]) * special.voigt_profile([30, -20], 2**0.5, 20)
    assert_mean(far, fits[1] / fits.sum())
