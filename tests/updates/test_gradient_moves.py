"""Gradients against PyMC's, and the moves that follow them against importance sampling."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from agreement import NOISE, UNIFORMS, assert_mean, run
from pytensor.compile.mode import Mode
from scipy import optimize, special, stats

import custom_steps as cs
from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer, Memory
from custom_steps.structure.factors import involving
from custom_steps.structure.model import structure_of
from custom_steps.updates import Block
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.gradients import taped_density

N = 200
X = np.random.default_rng(5).normal(size=(N, 12))
REALS = X[:, 0] + stats.t(4).ppf(UNIFORMS[:N])
COUNTS = stats.nbinom.ppf(UNIFORMS[N:], 3, 3 / (3 + np.exp(1 + X[:, 0] / 2)))
CLASSES = np.searchsorted([-1, 0.5], REALS)
GROUP = np.arange(N) * 7 % 20


def ordered(name):
    return pm.Normal(name, [-1, 1], 2, transform=pm.distributions.transforms.ordered)


FAMILIES = {
    "Student": lambda eta: pm.StudentT(
        "y", pm.Gamma("nu", 4, 1), mu=eta, sigma=pm.HalfNormal("s"), observed=REALS
    ),
    "negative binomial": lambda eta: pm.NegativeBinomial(
        "y", mu=pt.exp(eta), alpha=pm.Gamma("alpha", 3, 1), observed=COUNTS
    ),
    "zero-inflated": lambda eta: pm.ZeroInflatedPoisson(
        "y", pm.Beta("psi", 4, 2), pt.exp(eta), observed=COUNTS
    ),
    "beta": lambda eta: pm.Beta(
        "y", mu=pt.sigmoid(eta), nu=pm.Gamma("k", 3, 1), observed=special.expit(REALS)
    ),
    "ordinal": lambda eta: pm.OrderedLogistic(
        "y", eta, ordered("c"), observed=CLASSES, compute_p=False
    ),
    "softmax": lambda eta: pm.Categorical(
        "y", logit_p=pt.stack([0 * eta, eta, pm.Normal("c") * X[:, 1]], 1), observed=CLASSES
    ),
    "probit": lambda eta: pm.Bernoulli("y", pm.math.invprobit(eta / 3), observed=REALS > 0),
    "Laplace": lambda eta: pm.Laplace("y", pt.tanh(eta), pm.HalfNormal("s"), observed=REALS),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_gradient_is_pymcs(family):
    with pm.Model() as model:
        effects = pm.Normal("u", 0, pm.HalfNormal("spread"), shape=20)
        FAMILIES[family](X @ pm.Normal("b", shape=12) + effects[GROUP])
    assert_gradient(model)


def scan(step, **inputs):
    return pytensor.scan(step, return_updates=False, **inputs)


def covariance(n):
    gaps = np.subtract.outer(X[:n, 0], X[:n, 0]) ** 2
    return pt.exp(-gaps / pm.Gamma("length", 4, 4)) + pm.Gamma("noise", 4, 4) * np.eye(n)


def two_lags():
    values, squares = scan(
        lambda y, older, old, w: (y + w[0] * older + w[1] * pt.tanh(old), old**2 * w[0]),
        sequences=[REALS[:30] - pm.Normal("mu")],
        outputs_info=[{"initial": pm.Normal("first", shape=3), "taps": [-3, -1]}, None],
        non_sequences=[pm.Normal("w", shape=2)],
    )
    return values + squares


def forward_algorithm(states):
    return scan(
        lambda y, last, moves, mu: pt.logsumexp(last[:, None] + moves, axis=0) - (y - mu) ** 2,
        sequences=[REALS[:15]],
        outputs_info=[np.zeros(states)],
        non_sequences=[pm.Normal("moves", shape=(states, states)), pm.Normal("mu", shape=states)],
    )[-1]


def stick_breaking():
    v = pm.Beta("v", 2, 3, shape=12)
    return pt.concatenate([v, [1]]) * pt.concatenate([[1], pt.cumprod(1 - v)])


SHAPES = {
    "two lags": two_lags,
    "three hidden states": lambda: forward_algorithm(3),
    "ten hidden states": lambda: forward_algorithm(10),
    "long cumsum": lambda: pm.Normal("z", shape=(2, 150)).cumsum(axis=1) * pm.HalfNormal("s"),
    "long cumprod": lambda: pm.LogNormal("z", shape=120).cumprod(),
    "short cumprod": stick_breaking,
    "Cholesky": lambda: pt.linalg.cholesky(covariance(14)) @ pm.Normal("z", shape=(14, 3)),
    "solve": lambda: pt.linalg.solve(covariance(5) + X[:5, :5] / 9, pm.Normal("z", shape=5)),
    "upper solve": lambda: pt.linalg.solve_triangular(covariance(4), X[0, :4], lower=False),
    "two solves": lambda: pt.linalg.cho_solve(
        (pt.tril(covariance(4)), True), pm.Normal("z", shape=4)
    ),
    "multivariate": lambda: pm.MvNormal("z", pm.Normal("mu"), covariance(10), shape=(3, 10)),
    "large simplex": lambda: pm.Dirichlet("p", np.full(60, 2), shape=(4, 60)),
    "long softmax": lambda: 900 * pt.special.softmax(pm.Normal("z", shape=(2, 1100)), axis=1),
    "scaled columns": lambda: X @ (pm.Normal("z", shape=12) * pm.HalfCauchy("s", 1, shape=12)),
    "by group": lambda: pm.LogNormal("a", shape=20)[GROUP] * (X[:, 0] - pm.Normal("b")),
    "within groups": lambda: pt.zeros(7)[GROUP % 7].inc(pt.exp(pm.Normal("b") * X[:, 0])) / 30,
    "distances": lambda: pt.exp(-((pm.Normal("c", shape=(15, 1)) - X[:12, 0]) ** 2)).sum(axis=1),
    "long mixture": lambda: pt.logsumexp(-((pm.Normal("m", shape=11) - X[:30, :1]) ** 2), axis=1),
    "powers": lambda: (abs(X[:9, 0]) + pm.Normal("b") ** 2) ** pm.Normal("p"),
    "incomplete beta": lambda: pt.betainc(3.0, 1.5, pm.Beta("x", 2, 2, shape=3)),
    "incomplete gamma": lambda: pt.gammaincc(3.0, pm.LogNormal("x", shape=3)),
    "trigonometry": lambda: sum(
        getattr(pt, f)(pm.Uniform(f, -0.9, 0.9))
        for f in ("tan", "sinh", "cosh", "arctan", "arcsin", "arccos", "arctanh", "erfcx")
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_gradient_passes_through_loops_sums_and_matrices(shape):
    with pm.Model() as model:
        values = SHAPES[shape]()
        pm.Potential("y", pt.sin(values).sum())
    assert not assert_gradient(model).calls_python


def assert_gradient(model):
    structure, code = structure_of(model), Code()
    names = [name for name in structure.variables if structure.has_chart(name)]
    variables = [
        structure.chart(name).coordinates if name in names else variable
        for name, variable in structure.variables.items()
    ]
    block = Block(
        Conditional(
            structure, variables, involving(structure.charted(names, structure.factors), variables)
        )
    )
    gradient, memory = Buffer(block.size), Memory(0)
    written = code.routine(code.result(taped_density(code, block, gradient)))
    routine = memory.link(written)
    logp, dlogp = (
        f(mode=Mode("py", "fast_compile")) for f in (model.compile_logp, model.compile_dlogp)
    )
    rng, offsets = np.random.default_rng(0), []
    for _ in range(2):
        point = {
            structure.graphs.point_name(v.name): rng.normal(0, 0.3, v.shape) for v in variables
        }
        for variable, value in zip(variables, point.values(), strict=True):
            memory[variable][:] = np.ravel(value)
        offsets.append(routine() - logp(point))
        np.testing.assert_allclose(memory[gradient], dlogp(point), rtol=1e-6, atol=1e-6)
    assert offsets[0] == pytest.approx(offsets[1], abs=1e-7)
    return written


def assert_agrees_with_importance_sampling(draws, log_density, least_ess):
    """`draws` has a last axis of the coordinates that `log_density` takes by rows."""
    size = draws.shape[-1]
    mode = optimize.minimize(lambda x: -log_density(x[None])[0], np.zeros(size))
    proposal = stats.multivariate_t(mode.x, 1.5 * mode.hess_inv, df=6, seed=0)
    points = proposal.rvs(100_000)
    logs = np.concatenate([log_density(part) for part in np.split(points, 20)])
    weights = special.softmax(logs - proposal.logpdf(points))
    assert 1 / (weights**2).sum() > 2 * draws[..., 0].size  # So its own error hardly counts.
    centre = weights @ points
    assert_mean(draws, centre, least_ess=least_ess)
    for shift in (0, 1):
        products = [(x - centre) * np.roll(x - centre, shift, -1) for x in (draws, points)]
        assert_mean(products[0], weights @ products[1])


@pytest.mark.parametrize("runner", ["cs", "pm"])
def test_robust_regression_is_one_block(runner):
    with pm.Model() as model:
        FAMILIES["Student"](X[:, :3] @ pm.Normal("b", 0, 10, shape=3))
        found = run(runner, cs.plan(model), draws=3000)

    def log_density(x):
        nu, s = np.exp(x[:, 3:4]), np.exp(x[:, 4:])
        data = stats.t.logpdf(REALS, nu, x[:, :3] @ X[:, :3].T, s).sum(1)
        return (
            data - (x[:, :3] ** 2).sum(1) / 200 + (4 * np.log(nu) - nu + np.log(s) - s**2 / 2)[:, 0]
        )

    draws = np.dstack([found["b"], np.log(found["nu"]), np.log(found["s"])])
    assert_agrees_with_importance_sampling(draws, log_density, least_ess=1500)


def test_a_dispersion_joins_its_coefficients():
    with pm.Model():
        FAMILIES["negative binomial"](pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * X[:, 0])
        found = run(draws=3000)

    def log_density(x):
        mean, alpha = np.exp(x[:, :1] + x[:, 1:2] * X[:, 0]), np.exp(x[:, 2:])
        data = stats.nbinom.logpmf(COUNTS, alpha, alpha / (alpha + mean)).sum(1)
        return data - (x[:, :2] ** 2).sum(1) / 200 + 3 * x[:, 2] - alpha[:, 0]

    draws = np.dstack([found["a"], found["b"], np.log(found["alpha"])])
    assert_agrees_with_importance_sampling(draws, log_density, least_ess=1500)


def test_positive_elements_with_much_data_get_newton_proposals():
    y, group = np.exp(NOISE.ravel() / 3), np.arange(240) % 6
    with pm.Model():
        pm.Weibull("y", pm.Gamma("k", 2, 1, shape=6)[group], 1, observed=y)
        draws = run(draws=5000)["k"]
    k = np.linspace(0.01, 8, 2000)
    logs = stats.weibull_min.logpdf(y.reshape(40, 6, 1), k).sum(0) + np.log(k) - k
    weights = special.softmax(logs, axis=1)
    assert_mean(draws, weights @ k, least_ess=2500)
    assert_mean(draws**2, weights @ k**2)


def test_a_random_walk_under_counts():
    """Against the forward and backward algorithms on a fine grid, for each of a grid of scales."""
    y = COUNTS[:30]
    with pm.Model():
        step = pm.Gamma("step", 6, 15)
        level = pm.GaussianRandomWalk("level", sigma=step, init_dist=pm.Normal.dist(0, 2), shape=30)
        pm.Poisson("y", pt.exp(level), observed=y)
        found = run(draws=8000)
    steps, h = np.linspace(0.03, 1.5, 148), np.linspace(-5, 5, 501)
    seen, log_weights, firsts = stats.poisson.pmf(y[:, None], np.exp(h)), [], []
    for s in steps:
        moves, message = stats.norm.pdf(h[:, None], h, s) * 0.02, seen[-1]
        for row in seen[-2::-1]:
            message = row * (moves @ message)
        message = message * stats.norm.pdf(h, 0, 2)
        log_weights.append(np.log(message.sum()) + 5 * np.log(s) - 15 * s)
        firsts.append(message @ np.c_[h, h**2] / message.sum())
    weights, first = special.softmax(log_weights), found["level"].values[..., 0]
    for power in (1, 2):
        assert_mean(found["step"] ** power, weights @ steps**power, least_ess=1000)
        assert_mean(first**power, weights @ np.array(firsts)[:, power - 1])
    assert_mean(first * found["step"].values, weights @ (np.array(firsts)[:, 0] * steps))


@pytest.mark.parametrize("seed", [1, 2])
def test_a_low_rank_metric_finds_long_and_narrow_directions(seed):
    axes = np.linalg.qr(X[:60, :2])[0]
    scales = np.geomspace(0.01, 100, 60)
    root = scales[:, None] * (np.eye(60) + axes * [20, -0.95] @ axes.T)
    with pm.Model():
        x = pm.Flat("x", shape=60)
        pm.Potential("y", -0.5 * ((np.linalg.inv(root) @ x) ** 2).sum())
        step = cs.Step(x, cs.updates.Hamiltonian(cs.updates.LowRank))
        draws = run(step=step, draws=3000, random_seed=seed)["x"].values
    along = draws @ np.linalg.inv(root).T @ axes
    assert_mean(along, 0, least_ess=1000)
    assert_mean(along**2, 1, least_ess=600)
    assert_mean(draws**2, (root**2).sum(axis=1), least_ess=600)


def test_a_path_escapes_from_a_start_that_overflows():
    with pm.Model():
        x = pm.Flat("x", shape=3)
        pm.Potential("y", (4 * x - pt.exp(x)).sum())
        step = cs.Step(x, cs.updates.Hamiltonian(cs.updates.LowRank))
        draws = run(step=step, draws=4000, initvals={"x": np.array([200.0, 0, 150])})["x"]
    assert_mean(np.exp(draws), 4)
    assert_mean((np.exp(draws) - 4) ** 2, 4)
