"""Automatic plans for discrete variables, against exact posteriors."""

import itertools

import arviz as az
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
from custom_steps.compiler.routines import Memory
from custom_steps.structure.model import structure_of
from custom_steps.updates import Draw, Network
from custom_steps.updates.conditional import Conditional


def test_jellyfish_mixes_at_default_settings():
    with pm.Model():
        n = pm.DiscreteUniform("N", 42, 5600)
        pm.Binomial("k", n, pm.Beta("theta", 2, 15), observed=[1, 42, 20, 18, 41])
        assert az.ess(run(draws=1000)["N"].values) > 400
        posterior = run()
    assert_moments(posterior["N"], 1531.8268, 1227.4802)
    assert_moments(posterior["theta"], 0.029616836, 0.024321706)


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
        posterior = run()
    joint = np.outer([0.9, 0.1], [0.8, 0.2]) * [[0.3, 0.9], [0.9, 0.9]]
    assert_mean(
        (2 * posterior["a"] + posterior["b"]).values[..., None] == np.arange(4),
        joint.ravel() / joint.sum(),
    )


@pytest.mark.parametrize("size", [5, 30])
def test_a_fixed_sum_does_not_trap_the_chain(size):
    p = np.linspace(0.1, 0.6, size)
    with pm.Model():
        pm.Potential("two", pt.where(pt.eq(pm.Bernoulli("x", p).sum(), 2), 0, -np.inf))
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
    assert_weighted(posterior["phi"], phi, log_weights, least_ess=12_000)
    assert_weighted(posterior["p"], p, log_weights)
    assert_weighted(posterior["phi"] * posterior["p"], phi * p, log_weights)
    assert_mean(
        posterior["alive2"][..., 7],
        special.softmax(log_weights) @ ((phi * (1 - p))[:, 0] ** 3 / likelihood[:, 7]),
    )


def test_a_markov_field_too_dense_for_elimination():
    with pm.Model():
        x = pm.Bernoulli("x", 0.4, shape=40)
        pm.Potential("attraction", 0.02 * x.sum() ** 2)
        draws = run(draws=5000)["x"].values.sum(-1)
    k = np.arange(41)
    assert_weighted(draws, k, stats.binom.logpmf(k, 40, 0.4) + 0.02 * k**2)


def test_overlapping_components_have_their_labels_summed_out():
    y = np.r_[NOISE[0] - 0.7, NOISE[1] - 0.7, NOISE[2] + 0.7]
    with pm.Model():
        w, gap = pm.Beta("w", 2, 2), pm.HalfNormal("gap")
        pm.Normal("y", gap * pm.Bernoulli("z", w, shape=y.size) - 0.7, observed=y)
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


@pytest.mark.parametrize("runner", ["cs", "pm"])
def test_a_faint_hidden_chain_is_summed_out(runner):
    y = (np.arange(120) // 10 % 2 * 0.5 + UNIFORMS[:120] > 0.75).astype(int)
    with pm.Model():
        stay, high = pm.Beta("stay", 2, 2), pm.Uniform("high", 0.3, 1)
        z = cs.MarkovChain("z", [0.5, 0.5], pt.where(np.eye(2), stay, 1 - stay), shape=120)
        pm.Bernoulli("y", pt.where(z, high, 0.25), observed=y)
        posterior = run(runner, cs.plan(), draws=4000)
    stay, high = grid((0, 1), (0.3, 1), points=120)
    last, log_weights = 0.5, np.log(stay * (1 - stay))
    for seen in y:
        ahead = last * stay + (1 - last) * (1 - stay)
        one, zero = ahead * stats.bernoulli.pmf(seen, high), (1 - ahead) * (0.25 if seen else 0.75)
        last, log_weights = one / (one + zero), log_weights + np.log(one + zero)
    assert_weighted(posterior["stay"], stay, log_weights, least_ess=1500)
    assert_weighted(posterior["high"], high, log_weights)
    joint = posterior["z"][..., -1] * posterior["high"]
    assert_mean(joint, special.softmax(log_weights) @ (last * high))


@pytest.mark.parametrize("seed", range(8))
def test_elimination_of_random_networks_with_repeats(seed):
    """Rows of four linked nodes, some rows alike. Steep weights force the work into logarithms."""
    rng, rows = np.random.default_rng(seed), 9
    counts, steepness = rng.integers(2, 4, 4) if seed % 2 else [3] * 4, [1, 300][seed // 4]
    pairs = [pair for pair in itertools.combinations(range(4), 2) if rng.random() < 0.6] or [(0, 3)]
    terms = []
    for nodes in [*pairs, (0,), (2,)]:
        shape = [counts[i] for i in nodes]
        tables = np.where(rng.random((2, *shape)) < 0.15, -np.inf, rng.normal(size=(2, *shape)))
        tables[..., 0] = 0 if len(nodes) == 1 else tables[..., 0].clip(-1)
        terms.append((nodes, steepness * tables[(rng.random(rows) < 0.15).astype(int)]))

    def log_weight(x):
        return sum(table[np.arange(rows), *(x[i] for i in nodes)] for nodes, table in terms)

    with pm.Model() as model:
        x = [pm.DiscreteUniform(f"x{i}", 0, counts[i] - 1, shape=rows) for i in range(4)]
        for k, (nodes, table) in enumerate(terms):
            pm.Potential(f"f{k}", pt.as_tensor(table)[np.arange(rows), *(x[i] for i in nodes)])
        draws = run(step=cs.Step(x, Draw(Network)), draws=3000)
    states = np.array(list(itertools.product(*map(range, counts))))
    logs = np.array([log_weight(state) for state in states])
    weights = special.softmax(logs, axis=0)
    for i, j in itertools.combinations_with_replacement(range(4), 2):
        both = (draws[f"x{i}"].values == 1) & (draws[f"x{j}"].values == 1)
        assert_mean(both, ((states[:, i] == 1) & (states[:, j] == 1)) @ weights, least_ess=0)
    across_rows = (draws["x0"].values[..., 0] == 1) & (draws["x0"].values[..., 1] == 1)
    assert_mean(across_rows, ((states[:, 0] == 1) @ weights)[:2].prod(), least_ess=0)

    structure = structure_of(model)
    variables = list(structure.variables.values())
    integral = Memory(0).link(Network(Conditional.full(structure, variables)).log_integral)()
    assert integral == pytest.approx(special.logsumexp(logs, axis=0).sum())


@pytest.mark.parametrize("typical", [6, 45], ids=["within the window", "across its edge"])
@pytest.mark.slow
def test_unbounded_counts_with_imperfect_detection(typical):
    y = np.array([[1, 3], [2, 2], [0, 1], [4, 2], [3, 3], [1, 0]])
    with pm.Model():
        rate, p = pm.Gamma("rate", 8, 8 / typical), pm.Beta("p", 1, 1)
        n = pm.Poisson("n", rate, shape=6, initval=np.full(6, typical))
        pm.Binomial("y", n[:, None], p, observed=y)
        posterior = run()
    rates, ps = np.linspace(0, 4 * typical, 301)[1:], np.linspace(0, 1, 802)[1:-1]
    n = np.arange(8 * typical)
    seen = stats.binom.pmf(y[:, None, None], n[:, None, None], ps[:, None]).prod(-1)
    prior = stats.poisson.pmf(n, rates[:, None])
    log_weights = np.log(prior @ seen + 1e-300).sum(0)
    log_weights += stats.gamma.logpdf(rates, 8, scale=typical / 8)[:, None]
    rate, p = np.meshgrid(rates, ps, indexing="ij")
    assert_weighted(posterior["rate"], rate, log_weights)
    assert_weighted(np.log(posterior["p"]), np.log(p), log_weights)
    first = (prior * n) @ seen[0] / (prior @ seen[0] + 1e-300)
    assert_mean(posterior["n"][..., 0], special.softmax(log_weights).ravel() @ first.ravel())


def test_occupancy_is_a_weighted_logistic_regression():
    w = NOISE[:3, :40].T
    y = (UNIFORMS[:120].reshape(40, 3) < special.expit(w)) & (np.arange(40) % 3 > 0)[:, None]
    with pm.Model():
        psi, slope = pm.Beta("psi", 1, 1), pm.Normal("slope", 0, 2)
        z = pm.Bernoulli("z", psi, shape=40)
        pm.Bernoulli("y", z[:, None] * pm.math.invlogit(slope * w), observed=y)
        assert "log(1" not in repr(cs.plan())
        posterior = run()
    psi, slope = grid((0, 1), (-1, 3))
    seen = stats.bernoulli.pmf(y, special.expit(slope[:, None, None] * w)).prod(-1)
    likelihood = psi[:, None] * seen + (1 - psi[:, None]) * ~y.any(1)
    log_weights = np.log(likelihood).sum(1) - slope**2 / 8
    assert_weighted(posterior["psi"], psi, log_weights)
    assert_weighted(posterior["slope"], slope, log_weights)


def stick_breaking(last):
    strength = pm.Gamma("strength", 2, 2)
    v = pm.Beta("v", 1, strength, shape=3)
    weights = pt.concatenate([v, [last]]) * pt.concatenate([[1], pt.cumprod(1 - v)])
    pm.Categorical("z", weights, observed=[0, 0, 1, 3, 3, 3, 0, 2])


def test_stick_breaking_is_conjugate():
    with pm.Model():
        stick_breaking(last=1)
        assert {step.conditional for step in cs.plan()[:2]} == {"Beta", "Gamma"}
        posterior = run()
    strength, own, later = np.linspace(1e-3, 15, 3000)[:, None], [3, 1, 1], [5, 4, 3]
    a, b = 1 + np.array(own), strength + later
    log_weights = (special.betaln(a, b) + np.log(strength)).sum(axis=1)
    log_weights += stats.gamma(2, scale=0.5).logpdf(strength[:, 0])
    assert_weighted(posterior["strength"], strength[:, 0], log_weights)
    assert_mean(posterior["v"], special.softmax(log_weights) @ (a / (a + b)))


def test_weights_that_miss_one_keep_their_check():
    with pm.Model() as model:
        stick_breaking(last=0.5)
    assert any(factor.is_constraint for factor in structure_of(model).factors)
