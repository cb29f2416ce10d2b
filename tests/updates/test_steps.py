"""Each hand-picked step against exact answers, through both runners."""

import itertools

import numba
import numpy as np
import pymc as pm
import pytest
from agreement import (
    TOY_DATA,
    assert_distribution,
    assert_mean,
    assert_moments,
    assert_toy_posterior,
    run,
    toy_gibbs,
    toy_model,
)
from scipy import special, stats

import custom_steps as cs

both_runners = pytest.mark.parametrize("runner", ["cs", "pm"])


def draw_phi(state, rng):
    return rng.gamma(10.25, 1 / (0.25 + ((TOY_DATA - state.mu) ** 2).sum() / 2))


TOY_SAMPLERS = {
    "gibbs": toy_gibbs,
    "fixed walk": lambda m: [cs.RandomWalk([m.mu, m.phi], scale=[0.7, 0.4])],
    "adaptive walk": lambda m: [cs.RandomWalk(m.mu), cs.RandomWalk(m.phi)],
    "fixed block": lambda m: [cs.RandomWalk([m.mu, m.phi], cov=[[0.2, 0.02], [0.02, 0.1]])],
    "adaptive block": lambda m: [cs.RandomWalk([m.mu, m.phi], blocked=True)],
    "multiplicative": lambda m: [toy_gibbs(m)[0], cs.Multiplicative(m.phi, a=2.0)],
    "adaptive multiplicative": lambda m: [cs.Slice(m.mu), cs.Multiplicative(m.phi)],
    "asymmetric": lambda m: [
        cs.Slice(m.mu),
        cs.MetropolisHastings(m.phi, pm.Gamma.dist(4, 4 / m.phi)),
    ],
    "expression": lambda m: [
        cs.Slice(m.mu),
        cs.MetropolisHastings(m.phi, m.phi * pm.Uniform.dist(0.5, 2)),
    ],
    "joint": lambda m: [
        cs.MetropolisHastings([m.mu, m.phi], [pm.Normal.dist(m.mu, 0.3), pm.Exponential.dist(2)])
    ],
    "slice": lambda m: [cs.Slice([m.mu, m.phi])],
    "numpy function": lambda m: [cs.Slice(m.mu), cs.FunctionStep(m.phi, draw_phi)],
    "numba function": lambda m: [cs.Slice(m.mu), cs.FunctionStep(m.phi, numba.njit(draw_phi))],
}


@pytest.fixture(scope="module")
def toy():
    return toy_model()


@both_runners
@pytest.mark.parametrize("sampler", TOY_SAMPLERS)
def test_toy_posterior(toy, sampler, runner):
    with toy:
        assert_toy_posterior(run(runner, TOY_SAMPLERS[sampler](toy)))


def test_a_given_scale_stays_and_a_missing_one_adapts(toy):
    steps = [cs.RandomWalk(toy.mu, 5.0, model=toy), cs.Multiplicative(toy.phi, model=toy)]
    stats = cs.sample(5000, step=steps, model=toy, random_seed=1, progressbar=False).sample_stats
    assert (stats["RandomWalk_mu_scale"] == 5).all()
    assert stats["RandomWalk_mu_accept"].mean() < 0.15
    assert abs(stats["Multiplicative_phi_accept"].mean() - 0.44) < 0.1
    assert (stats["Multiplicative_phi_scale"].std("draw") < 1e-9).all()


THREE_GROUPS = np.array([[0.62, 1.35, 0.88], [-1.41, -0.27, -0.95], [2.1, 0.35, 1.22]])


@both_runners
@pytest.mark.parametrize("sampler", ["gibbs", "walks", "proposals"])
def test_arrays(sampler, runner):
    y = THREE_GROUPS
    with pm.Model():
        mu, beta = pm.Normal("mu", shape=3), pm.Gamma("beta", 2, 2)
        tau = pm.Gamma("tau", 2, beta, shape=3)
        pm.Normal("y", mu[:, None], tau=tau[:, None], observed=y)
        steps = [cs.Gibbs(beta, pm.Gamma.dist(8, 2 + tau.sum()))]
        if sampler == "gibbs":
            steps += [
                cs.Gibbs(mu, pm.Normal.dist(tau * y.sum(1) / (1 + 3 * tau), tau=1 + 3 * tau)),
                cs.Gibbs(tau, pm.Gamma.dist(3.5, beta + ((y - mu[:, None]) ** 2).sum(1) / 2)),
            ]
        elif sampler == "walks":
            steps += [cs.RandomWalk(mu), cs.Multiplicative(tau, a=[3, 4, 5])]
        else:
            steps += [
                cs.MetropolisHastings(mu, pm.Normal.dist(mu, 0.5), blocked=True),
                cs.MetropolisHastings(tau, pm.Normal.dist(tau, 1 + tau)),
            ]
        # The variances of the taus rest on long tails, which a short run would understate.
        posterior = run(runner, steps, 400_000 if runner == "cs" else 15_000)
    assert_moments(
        posterior["mu"], [0.82407485, -0.74346614, 0.98318822], [0.37458265, 0.39901155, 0.46308866]
    )
    assert_moments(
        posterior["tau"], [3.5046573, 2.7923342, 1.9148891], [2.7316379, 1.9710034, 1.2415795]
    )
    assert_moments(posterior["beta"], 0.91342519, 0.49579779)


@both_runners
@pytest.mark.parametrize("sampler", ["augmented", "dirichlet", "walk", "slice"])
def test_blood_types_on_the_simplex(sampler, runner):
    with pm.Model():
        p = pm.Dirichlet("p", np.ones(3))
        a, b, o = p[0], p[1], p[2]
        types = pm.math.stack([a**2 + 2 * a * o, b**2 + 2 * b * o, 2 * a * b, o**2])
        pm.Multinomial("counts", 521, types, observed=[186, 38, 13, 284])
        if sampler == "augmented":
            pure = pm.Binomial.dist([186, 38], p[:2] / (p[:2] + 2 * o))
            z = pm.Binomial("z", [186, 38], p[:2] / (p[:2] + 2 * o))
            alleles = pm.math.stack([200 + z[0], 52 + z[1], 793 - z.sum()])
            steps = [cs.Gibbs(z, pure), cs.Gibbs(p, pm.Dirichlet.dist(alleles))]
        elif sampler == "dirichlet":
            steps = [cs.MetropolisHastings(p, pm.Dirichlet.dist(500 * p + 1))]
        else:
            steps = [cs.RandomWalk(p) if sampler == "walk" else cs.Slice(p)]
        posterior = run(runner, steps)
    assert_moments(
        posterior["p"],
        [0.21402106, 0.050980415, 0.73499853],
        [0.013499914, 0.0068853845, 0.014452152],
    )


@both_runners
def test_regression_with_a_bivariate_conditional(runner):
    X = np.column_stack([np.ones(10), np.arange(1, 11)])
    y = np.array([2.9, 3.4, 4.9, 4.7, 6.2, 6.9, 7.3, 8.9, 9.1, 10.4])
    with pm.Model():
        beta, variance = pm.Normal("beta", 0, 1e5, shape=2), pm.InverseGamma("variance", 0.01, 0.01)
        pm.Normal("y", X @ beta, variance**0.5, observed=y)
        precision = X.T @ X / variance + 1e-10 * np.eye(2)
        block = pm.MvNormal.dist(
            pm.math.matrix_inverse(precision) @ X.T @ y / variance, tau=precision
        )
        spread = pm.InverseGamma.dist(5.01, 0.01 + ((y - X @ beta) ** 2).sum() / 2)
        posterior = run(runner, [cs.Gibbs(beta, block), cs.Gibbs(variance, spread)])
    assert_moments(posterior["beta"], [1.94, 0.82363636], [0.28324108, 0.045648434])
    assert_mean(posterior["variance"], 0.17191181)


@pytest.mark.parametrize(("runner", "draws"), [("cs", 2_000_000), ("pm", 40_000)])
def test_jellyfish_logit_walk(runner, draws):
    k = np.array([16, 18, 22, 25, 27])
    with pm.Model():
        n, theta = pm.DiscreteUniform("N", k.max(), 5600), pm.Beta("theta", 2, 15)
        pm.Binomial("k", n, theta, observed=k)
        steps = [cs.Gibbs(theta, pm.Beta.dist(2 + k.sum(), 15 + 5 * n - k.sum())), cs.LogitWalk(n)]
        posterior = run(runner, steps, draws)
    assert_mean(posterior["N"] > 1000, 0.23951854, least_ess=30)
    assert_mean(posterior["theta"] < 0.048405677, 0.5, least_ess=30)
    if runner == "cs":  # Only the long run sees enough of the tails.
        assert_moments(posterior["N"], 818.60025, 960.29329)
        assert_moments(posterior["theta"], 0.065204132, 0.057192204)


@both_runners
@pytest.mark.parametrize("make", [lambda n: cs.LogitWalk(n, 1.0), cs.Slice, cs.RandomWalk])
def test_integer_steps_reach_both_ends_equally(make, runner):
    with pm.Model():
        n = pm.DiscreteUniform("n", [0, -4], [9, 5])
        draws = run(runner, make(n))["n"].values - [0, -4]
    assert_mean(draws[..., None] == np.arange(10), 0.1)


def test_logit_walk_takes_its_bounds_from_keywords():
    with pm.Model():
        n = pm.Poisson("n", 30)
        with pytest.raises(ValueError, match="upper="):
            cs.LogitWalk(n)
        assert_distribution(
            run("cs", cs.LogitWalk(n, lower=2, upper=200), initvals={"n": 1})["n"],
            stats.poisson(30),
        )


def ising_exact(shape, beta, field=0.0, periodic=False):
    """Every configuration, with its probability."""
    x = np.array(list(itertools.product([0, 1], repeat=np.prod(shape)))).reshape(-1, *shape)
    energy = (field * x).sum((1, 2))
    for axis in (1, 2):
        unequal = (
            x != np.roll(x, 1, axis)
            if periodic and shape[axis - 1] > 2
            else np.diff(x, axis=axis) != 0
        )
        energy -= beta * unequal.sum((1, 2))
    return x, special.softmax(energy)


def lattice_statistics(x):
    x = np.asarray(x)
    vertical, corners = x[..., 1:, :] == x[..., :-1, :], x[..., 0, 0] == x[..., -1, -1]
    total = x.mean((-2, -1))
    return np.stack([total, total**2, vertical.mean((-2, -1)), corners, x[..., 0, -1]], -1)


LATTICE_STEPS = {
    "systematic": cs.SiteFlip,
    "random": lambda x: cs.SiteFlip(x, "random"),
    "clusters": cs.SwendsenWang,
}


@both_runners
@pytest.mark.parametrize("step", LATTICE_STEPS)
@pytest.mark.parametrize(
    ("beta", "agreement", "sd"), [(0.5, 0.63412191, 0.19725909), (1.0, 0.81081157, 0.34385491)]
)
def test_ising(beta, agreement, sd, step, runner):
    with pm.Model():
        x = run(runner, LATTICE_STEPS[step](cs.Ising("x", beta, shape=(4, 4))), 10_000)["x"].values
    assert_moments(x.mean((2, 3)), 0.5, sd)
    assert_mean(lattice_statistics(x)[..., 2], agreement)


@pytest.mark.parametrize("step", LATTICE_STEPS)
@pytest.mark.parametrize("observed", [False, True])
@pytest.mark.parametrize(
    ("shape", "periodic"), [((3, 5), True), ((4, 4), True), ((2, 4), True), ((5, 2), False)]
)
def test_ising_with_a_field_a_boundary_and_children(shape, periodic, observed, step):
    y = np.random.default_rng(0).normal(0.5, 1, shape)
    with pm.Model():
        x = cs.Ising("x", 0.6, field=0.2, periodic=periodic, shape=shape)
        if observed:
            pm.Normal("y", x, 1, observed=y)
        draws = run("cs", LATTICE_STEPS[step](x))["x"]
    states, probabilities = ising_exact(shape, 0.6, 0.2 + observed * (y - 0.5), periodic)
    assert_mean(lattice_statistics(draws), probabilities @ lattice_statistics(states))


@pytest.mark.parametrize("step", ["systematic", "clusters"])
def test_large_ising_lattice(step):
    with pm.Model():
        x = cs.Ising("x", 0.5, shape=(50, 50))
        pm.Deterministic("agreement", pm.math.eq(x[1:], x[:-1]).mean())
        posterior = run("cs", LATTICE_STEPS[step](x), 5000, var_names=["agreement"])
    assert_mean(posterior["agreement"], 0.63889544)


def test_antiferromagnet_has_flips_but_no_clusters():
    with pm.Model():
        x = cs.Ising("x", -0.7, shape=(3, 4))
        with pytest.raises(ValueError, match="beta >= 0"):
            cs.SwendsenWang(x)
        draws = run("cs", cs.SiteFlip(x))["x"]
    states, probabilities = ising_exact((3, 4), -0.7)
    assert_mean(lattice_statistics(draws), probabilities @ lattice_statistics(states))


@pytest.mark.parametrize("keyword", ["beta", "field"])
def test_ising_refuses_random_parameters(keyword):
    with pm.Model(), pytest.raises(ValueError, match="normalising constant"):
        cs.Ising("x", **{"beta": 0.5, keyword: 2 * pm.HalfNormal("s")}, shape=(3, 3))


@both_runners
@pytest.mark.parametrize("order", ["systematic", "random"])
def test_flips_in_a_network(order, runner):
    with pm.Model():
        p, d = pm.Bernoulli("P", 0.2), pm.Bernoulli("D", 0.4)
        u = pm.Bernoulli("U", pm.math.constant([[0.01, 0.9], [0.9, 0.999]])[p, d])
        pm.Bernoulli("H", pm.math.where(p, 0.9, 0.2), observed=1)
        pm.Bernoulli("A", 0.5 + 0.45 * u, observed=1)
        posterior = run(runner, cs.SiteFlip([p, d, u], order))
    code = (4 * posterior["P"] + 2 * posterior["D"] + posterior["U"]).values
    joint = [
        0.17441118,
        0.0033472852,
        0.011744861,
        0.20083711,
        0.019819452,
        0.33891263,
        0.00013212968,
        0.25079535,
    ]
    assert_mean(code[..., None] == np.arange(8), joint)


def hidden_markov(y, transition):
    tau = pm.Gamma("tau", 1, 1)
    x = cs.MarkovChain("x", [0.5, 0.3, 0.2], transition, shape=len(y))
    pm.Normal("y", pm.math.constant([-1.0, 0.0, 2.0])[x], tau=tau, observed=y)
    return x


@both_runners
def test_forward_backward(runner):
    with pm.Model():
        x = hidden_markov(
            [-1.3, -0.6, 0.4, -0.2, 1.7, 2.5, 1.4, 0.3],
            [[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.1, 0.2, 0.7]],
        )
        assert_moments(run(runner, cs.ForwardBackward(x))["tau"], 2.1840457, 1.307798)


def test_forward_backward_recovers_a_state_whose_filtered_probability_underflows():
    """The chain never changes state. Early data favour 0 by e^2000, and later data undo that."""
    y = np.r_[np.full(1000, -1.5), np.full(1000, 2.5)]
    y[0] += 1
    with pm.Model():
        x = cs.MarkovChain("x", [0.5, 0.5], np.eye(2), shape=y.size)
        pm.Normal("y", x, 1, observed=y)
        draws = run("cs", cs.ForwardBackward(x), 500, tune=0)["x"].values
    assert (draws == draws[..., :1]).all()
    assert_mean(draws[..., 0], special.expit(1))


@pytest.mark.parametrize(
    ("family", "parameters", "exact"),
    [
        (pm.HalfNormal, [2], stats.halfnorm(0, 2)),
        (pm.LogNormal, [1, 0.5], stats.lognorm(0.5, scale=np.e)),
        (pm.Gamma, [0.3, 2], stats.gamma(0.3, scale=0.5)),
        (pm.InverseGamma, [3, 2], stats.invgamma(3, scale=2)),
        (pm.Exponential, [2], stats.expon(scale=0.5)),
        (pm.Beta, [0.4, 3], stats.beta(0.4, 3)),
        (pm.Uniform, [-1, 3], stats.uniform(-1, 4)),
        (pm.Pareto, [3, 2], stats.pareto(3, scale=2)),
        (pm.StudentT, [4], stats.t(4)),
        (pm.Cauchy, [1, 2], stats.cauchy(1, 2)),
        (pm.HalfCauchy, [2], stats.halfcauchy(0, 2)),
        (pm.Laplace, [1, 2], stats.laplace(1, 2)),
        (pm.Logistic, [1, 2], stats.logistic(1, 2)),
        (pm.Gumbel, [1, 2], stats.gumbel_r(1, 2)),
        (pm.Weibull, [2, 3], stats.weibull_min(2, scale=3)),
        (pm.Binomial, [40, 0.3], stats.binom(40, 0.3)),
        (pm.Binomial, [900, 0.6], stats.binom(900, 0.6)),
        (pm.Poisson, [12], stats.poisson(12)),
        (pm.Geometric, [0.1], stats.geom(0.1)),
        (pm.NegativeBinomial, [6, 3], stats.nbinom(3, 1 / 3)),
        (pm.DiscreteUniform, [-3, 40], stats.randint(-3, 41)),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_gibbs_draws_from_each_family(family, parameters, exact):
    with pm.Model():
        x = family("x", *parameters)
        assert_distribution(
            run("cs", cs.Gibbs(x, family.dist(*parameters)), 5000, tune=0)["x"], exact
        )


def test_normal_draws_in_the_tails_and_between_bounds():
    lower, upper = np.array([[-40, -0.2, 0.1, 3, 30, -9, -3], [40, 0.3, 9, 3.1, 40, -5, 0.5]])
    with pm.Model():
        x, z = pm.TruncatedNormal("x", 0, 1, lower=lower, upper=upper), pm.Normal("z", shape=100)
        steps = [
            cs.Gibbs(x, pm.TruncatedNormal.dist(0, 1, lower=lower, upper=upper)),
            cs.Gibbs(z, pm.Normal.dist()),
        ]
        posterior = run("cs", steps)
    assert_distribution(posterior["x"], stats.truncnorm(lower, upper))
    z = posterior["z"].values.ravel()
    edges = np.r_[-np.inf, np.linspace(-4.2, 4.2, 85), np.inf]
    assert (
        stats.chisquare(np.histogram(z, edges)[0], z.size * np.diff(stats.norm.cdf(edges))).pvalue
        > 1e-5
    )


def test_gibbs_draws_vectors():
    p = np.array([[0.2, 0.0, 0.8], [0.5, 0.3, 0.2]])
    with pm.Model():
        c, m = pm.Categorical("c", p), pm.Multinomial("m", [5, 9], p)
        posterior = run(
            "cs", [cs.Gibbs(c, pm.Categorical.dist(p)), cs.Gibbs(m, pm.Multinomial.dist([5, 9], p))]
        )
    assert_mean(posterior["c"].values[..., None] == np.arange(3), p)
    assert_moments(posterior["m"], [[5], [9]] * p, np.sqrt([[5], [9]] * p * (1 - p)))


@pytest.mark.parametrize(
    ("declare", "make", "most"),
    [
        (lambda: pm.DiscreteUniform("x", 7, 16), cs.LogitWalk, 3),
        (lambda: pm.BetaBinomial("x", 0.5, 0.5, 9), cs.LogitWalk, 3),
        (lambda: pm.DiscreteUniform("x", 0, 2), cs.RandomWalk, 2),
        (lambda: pm.Beta("x", 2, 2), cs.RandomWalk, 1),
        (lambda: pm.Uniform("x", 1, 3), cs.Multiplicative, 3.001),
    ],
)
def test_every_one_of_many_chains_adapts_to_its_support(declare, make, most):
    with pm.Model():
        step = make(declare())
        trace = cs.sample(
            400,
            step=step,
            chains=300,
            random_seed=1,
            compute_convergence_checks=False,
            progressbar=False,
        )
    assert trace.sample_stats[f"{step.label}_scale"].max() <= most
    draws = trace.posterior["x"]
    assert ((draws > draws.min()) & (draws < draws.max())).mean("draw").min() > 0.1
