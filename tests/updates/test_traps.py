"""Tiny models that Gibbs and Metropolis samplers are known to get wrong."""

import numpy as np
import pymc as pm
import pytest
from agreement import assert_distribution, assert_mean, assert_moments, run
from scipy import special, stats

import custom_steps as cs

both_runners = pytest.mark.parametrize("runner", ["cs", "pm"])


def assert_exact(draws, grid, log_density):
    weights = special.softmax(log_density)
    mean = weights @ grid
    assert_moments(draws, mean, np.sqrt(weights @ (grid - mean) ** 2))


def midpoints(low, high):
    edges = np.linspace(low, high, 20_001)
    return (edges[1:] + edges[:-1]) / 2


def test_constraint_outside_the_likelihood():
    with pm.Model():
        m = pm.Normal("m")
        pm.Normal("y", m, observed=-1)
        pm.Potential("positive", pm.math.where(m < 0, -np.inf, 0))
        draws = run()["m"]
    assert draws.min() > 0
    assert_distribution(draws, stats.truncnorm(0.5**0.5, np.inf, -0.5, 0.5**0.5))


def test_links_other_than_the_identity():
    with pm.Model():
        p, b = pm.Beta("p", 1, 1), pm.Normal("b")
        pm.Binomial("successes", 10, p / 2, observed=4)
        pm.Poisson("count", np.exp(b), observed=4)
        assert all("not conjugate" in step.note for step in cs.plan())
        posterior = run()
    p, b = midpoints(0, 1), midpoints(-5, 5)
    assert_exact(posterior["p"], p, stats.binom.logpmf(4, 10, p / 2))
    assert_exact(posterior["b"], b, stats.norm.logpdf(b) + stats.poisson.logpmf(4, np.exp(b)))


def test_truncated_child():
    y, m = np.array([0.2, 0.5, 1.1]), midpoints(-6, 6)
    with pm.Model():
        pm.TruncatedNormal("y", pm.Normal("m"), 1, lower=0, observed=y)
        draws = run()["m"]
    assert_exact(
        draws, m, stats.norm.logpdf(m) + stats.truncnorm.logpdf(y[:, None], -m, np.inf, m).sum(0)
    )


def test_one_parameter_in_two_slots():
    with pm.Model():
        t = pm.Gamma("t", 2, 1)
        pm.Normal("y", t, tau=t, observed=3)
        draws = run()["t"]
    t = midpoints(0, 12)
    assert_exact(draws, t, stats.gamma.logpdf(t, 2) + stats.norm.logpdf(3, t, t**-0.5))


@both_runners
def test_hand_written_step_on_a_transformed_variable(runner):
    with pm.Model():
        r = pm.Gamma("r", 3, 2)
        pm.Poisson("y", r, observed=[2, 4])
        step = cs.FunctionStep(r, lambda state, rng: rng.gamma(9, 1 / 4))
        assert cs.plan(step=step) == [step]
        assert_moments(run(runner, step)["r"], 2.25, 0.75)


@both_runners
@pytest.mark.parametrize(
    "make", [cs.Slice, cs.RandomWalk, cs.Multiplicative, lambda g: pm.Metropolis([g])]
)
def test_support_set_by_another_variable(make, runner):
    with pm.Model():
        g = pm.Gamma("g", 3, 2)
        u = pm.Uniform("u", 0, g)
        posterior = run(runner, [make(g), cs.Gibbs(u, pm.Uniform.dist(0, g))], 5000)
    assert (posterior["u"] < posterior["g"]).all()
    assert_distribution(posterior["g"], stats.gamma(3, scale=0.5))
    assert_moments(posterior["u"], 0.75, np.sqrt(1 - 0.75**2))


@both_runners
def test_independent_proposals_get_their_hastings_factor(runner):
    with pm.Model():
        x = pm.Exponential("x", 2)
        with pytest.raises(ValueError, match="not a free random variable"):
            cs.MetropolisHastings(pm.Exponential.dist(2, name="z"), pm.Exponential.dist(1))
        assert_moments(run(runner, cs.MetropolisHastings(x, pm.Exponential.dist(1)))["x"], 0.5, 0.5)


@both_runners
@pytest.mark.parametrize(
    "make", [cs.SiteFlip, lambda z: cs.SiteFlip(z, "random"), lambda _: cs.plan()]
)
def test_weights_that_underflow(make, runner):
    with pm.Model():
        z = pm.Bernoulli("z", 0.5)
        pm.Normal("y", z, observed=np.full(2000, 0.5005))
        assert_mean(run(runner, make(z))["z"], special.expit(1))


@both_runners
def test_every_state_impossible(runner):
    with pm.Model():
        z = pm.Bernoulli("z", 0.5)
        pm.Potential("never", pm.math.log(z * (1 - z)))
        with pytest.raises(ValueError, match=r"never \(given z\)"):
            run(runner, cs.SiteFlip(z))


@both_runners
@pytest.mark.parametrize("empty_component", [False, True])
def test_vague_gamma_without_data(empty_component, runner):
    with pm.Model():
        t = pm.Gamma("t", 0.001, 0.001, shape=2)
        if empty_component:
            pm.Normal("y", 0, tau=t[1], observed=[1.0, -2.0])
        posterior = run(runner, cs.plan(), idata_kwargs={"include_transformed": True})
    draws = posterior["t"].values[..., 0]
    assert_moments(posterior["t_log__"][..., 0], special.digamma(0.001) + np.log(1000), 1000)
    for level in (1e-250, 1e-50, 1):
        assert_mean(draws > level, stats.gamma(0.001, scale=1000).sf(level))


@both_runners
def test_tiny_concentrations(runner):
    with pm.Model():
        pm.Dirichlet("w", [0.0001, 0.0002, 0.0005])
        pm.Beta("p", 0.01, 0.01)
        posterior = run(runner, cs.plan())
    assert_mean(posterior["w"], [0.125, 0.25, 0.625])
    assert_moments(posterior["p"], 0.5, stats.beta(0.01, 0.01).std())


@both_runners
@pytest.mark.parametrize("order", ["systematic", "random"])
@pytest.mark.parametrize(
    "declare", [lambda: pm.Bernoulli("x", 0.5, shape=2), lambda: cs.Ising("x", 0, shape=(2, 2))]
)
def test_flips_that_are_always_accepted(declare, order, runner):
    with pm.Model():
        x = run(runner, cs.SiteFlip(declare(), order))["x"].values.reshape(2, -1)
    x = x.reshape(2, -1, 2)
    for chain in x:
        assert_mean([chain[:, 0] == chain[:, 1]], 0.5)


@both_runners
@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize("imputed", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        cs.Slice,
        cs.RandomWalk,
        lambda c: cs.MetropolisHastings(c, pm.DiscreteUniform.dist(c - 2, c + 2)),
        lambda _: cs.plan(),
    ],
)
def test_proposal_outside_the_support_is_never_an_index(make, imputed, runner):
    prior, m = np.array([0.2, 0.3, 0.5]), np.array([-2.0, 0.0, 2.0])
    with pm.Model() as model:
        c = pm.Categorical(
            "c", prior, observed=np.ma.masked_equal([-9, 1], -9) if imputed else None
        )
        pm.Normal("y", pm.math.constant(m)[c], observed=[1, 0] if imputed else 1)
        (free,) = model.free_RVs
        draws = run(runner, make(free))[free.name].values.reshape(2, -1, 1)
    assert_mean(draws == np.arange(3), special.softmax(np.log(prior) - (1 - m) ** 2 / 2))


@both_runners
def test_many_labels(runner):
    y = np.random.default_rng(0).normal(1.5, 0.7, 500)
    with pm.Model():
        pm.Normal("y", 3 * pm.Bernoulli("z", 0.5, shape=500), observed=y)
        draws = run(runner, cs.plan(), 1000)["z"].values
    # The labels are drawn independently, so each count is binomial.
    p = special.expit(3 * y - 4.5)
    levels = stats.binom(2000, p).cdf(
        draws.sum((0, 1)) - np.random.default_rng(1).integers(2, size=500)
    )
    assert stats.kstest(levels, "uniform").pvalue > 1e-5
    assert_moments(draws.sum(-1), p.sum(), np.sqrt(p @ (1 - p)))


def test_impossible_start():
    with pm.Model():
        k = pm.Poisson("k", 2)
        pm.Binomial("y", k, 0.5, observed=9)
        assert_moments(run()["k"], 10, 1)
        assert_moments(run("pm", cs.Slice(k), initvals={"k": 12})["k"], 10, 1)
        with pytest.raises(ValueError, match="k cannot be 2"):
            run("pm", cs.Slice(k))
        with pytest.raises(ValueError, match="k cannot be 3"):
            run(initvals={"k": 3})
