"""Recursions, Gaussian processes and hidden chains, against grids and enumerations."""

import itertools

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from agreement import NOISE, UNIFORMS, assert_mean, assert_weighted, grid, run
from pytensor.scan.utils import until
from scipy import signal, special, stats

import custom_steps as cs
from custom_steps.structure.model import structure_of

SEEDS = [1, pytest.param(2, marks=pytest.mark.slow), pytest.param(3, marks=pytest.mark.slow)]
SERIES = signal.lfilter([1, 0.4], [1, -0.6], NOISE[0])


def compiled_run(**options):
    structure = structure_of(pm.modelcontext(None))
    assert not any(step.update.body(structure)[0].calls_python for step in cs.plan())
    return run(**options)


def assert_pair(posterior, exact, log_weights):
    """Each of two scalars, and their product."""
    (a, x), (b, y) = exact.items()
    for draws, values in [
        (posterior[a], x),
        (posterior[b], y),
        (posterior[a] * posterior[b], x * y),
    ]:
        assert_weighted(draws, values, log_weights)


@pytest.mark.parametrize("seed", SEEDS)
def test_errors_that_scan_computes(seed):
    with pm.Model():
        rho, theta = pm.Uniform("rho", -1, 1), pm.Uniform("theta", -1, 1)
        errors = pytensor.scan(
            lambda surprise, last, weight: surprise - weight * last,
            sequences=[SERIES[1:] - rho * SERIES[:-1]],
            outputs_info=[np.float64(0)],
            non_sequences=[theta],
            return_updates=False,
        )
        pm.Potential("y", -0.5 * (errors**2).sum())
        posterior = compiled_run(random_seed=seed)
    rho, theta = grid((-1, 1), (-1, 1), points=150)
    error, log_weights = 0, 0
    for old, new in itertools.pairwise(SERIES):
        error = new - rho * old - theta * error
        log_weights -= error**2 / 2
    assert_pair(posterior, {"rho": rho, "theta": theta}, log_weights)


def test_a_distribution_that_scan_builds():
    def series(rho, sigma, size):
        def step(last, rng, rho, sigma):
            rng, value = pm.Normal.dist(rho * last, sigma, rng=rng, return_next_rng=True)
            return value, rng

        first = [np.float64(0), pytensor.shared(np.random.default_rng(0))]
        return pytensor.scan(step, None, first, [rho, sigma], n_steps=60, return_updates=False)[0]

    with pm.Model():
        parameters = pm.Uniform("rho", -1, 1), pm.Uniform("sigma", 0.5, 2)
        pm.CustomDist("y", *parameters, dist=series, observed=SERIES)
        posterior = compiled_run()
    rho, sigma = grid((-1, 1), (0.5, 2), points=150)
    means = np.outer(np.r_[0, SERIES[:-1]], rho)
    log_weights = stats.norm.logpdf(SERIES[:, None], means, sigma).sum(axis=0)
    assert_pair(posterior, {"rho": rho, "sigma": sigma}, log_weights)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("is_latent", [False, True])
def test_a_gaussian_process(is_latent, seed):
    x = np.linspace(0, 5, 12)[:, None]
    y = np.sin(x[:, 0]) + 0.5 * NOISE[1, :12]
    with pm.Model():
        kernel = pm.gp.cov.Exponential(1, pm.Uniform("length", 0.3, 3))
        sigma = pm.Uniform("sigma", 0.3, 1.5)
        if is_latent:
            pm.Normal("y", pm.gp.Latent(cov_func=kernel).prior("f", x), sigma, observed=y)
        else:
            pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x, y, sigma)
        posterior = compiled_run(random_seed=seed, draws=8000)
    length, sigma = grid((0.3, 3), (0.3, 1.5), points=40)
    log_weights = [
        stats.multivariate_normal.logpdf(y, cov=np.exp(-abs(x - x.T) / (2 * a)) + b**2 * np.eye(12))
        for a, b in zip(length, sigma, strict=True)
    ]
    assert_pair(posterior, {"length": length, "sigma": sigma}, log_weights)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_long_cumulative_sum(seed):
    y = 0.2 * NOISE[:2].ravel().cumsum() + NOISE[2:].ravel()
    with pm.Model():
        walk = pm.Uniform("step", 0.05, 0.8) * pm.Normal("z", shape=120).cumsum()
        pm.Normal("y", walk, pm.Uniform("sigma", 0.5, 1.8), observed=y)
        posterior = compiled_run(random_seed=seed, draws=5000)
    step, sigma = grid((0.05, 0.8), (0.5, 1.8))
    spectrum, axes = np.linalg.eigh(np.tri(120) @ np.tri(120).T)
    sds = np.sqrt(np.outer(spectrum, step**2) + sigma**2)
    log_weights = stats.norm.logpdf((y @ axes)[:, None], 0, sds).sum(axis=0)
    assert_pair(posterior, {"step": step, "sigma": sigma}, log_weights)


def test_a_scan_that_stops_early():
    with pm.Model():
        a = pm.Uniform("a", 0.1, 1.5)
        sums = pytensor.scan(
            lambda last, a: (last + a, until(last + a > 1)),
            outputs_info=[np.float64(0)],
            non_sequences=[a],
            n_steps=4,
            return_updates=False,
        )
        pm.Normal("y", sums[-1], 0.3, observed=1.0)
        posterior = run(draws=2000)
    (a,) = grid((0.1, 1.5), points=2000)
    ends = a * np.minimum(np.floor(1 / a) + 1, 4)
    assert_weighted(posterior["a"], a, stats.norm.logpdf(1, ends, 0.3))


def test_runs_of_columns_whose_change_point_could_pass_the_end():
    levels, y = np.array([[0, 1], [1, -1]]), NOISE[:2, :8]
    with pm.Model():
        k = pm.Poisson("k", 6)
        pm.Normal("y", pt.repeat(levels / 2, pt.stack([k, 8 - k]), axis=1), observed=y)
        posterior = compiled_run()
    means = [np.repeat(levels / 2, [k, 8 - k], axis=1) for k in range(9)]
    log_weights = stats.norm.logpdf(y, means).sum(axis=(1, 2)) + stats.poisson.logpmf(range(9), 6)
    assert_weighted(posterior["k"], np.arange(9), log_weights)


SPELLINGS = {
    "repeat": lambda a, b, k: pt.repeat(pt.stack([a, b]), pt.stack([k, 40 - k])),
    "set": lambda a, b, k: pt.full(40, b)[:k].set(a),
    "increment": lambda a, b, k: pt.full(40, a)[k - 40 :].inc(b - a),
    "join": lambda a, b, k: pt.concatenate([pt.ones(k) * a, pt.full((40 - k,), b)]),
    "join slices": lambda a, b, k: pt.concatenate([(a * np.ones(40))[:k], pt.full(40, b)[k:]]),
}


@pytest.mark.parametrize("spelling", [*SPELLINGS, "two sums"])
def test_every_spelling_of_a_change_point_is_compiled(spelling):
    y, places = stats.poisson.ppf(UNIFORMS[:40], np.repeat([4, 2], [15, 25])), np.arange(1, 40)
    with pm.Model():
        a, b, k = pm.Gamma("a", 2, 1), pm.Gamma("b", 2, 1), pm.DiscreteUniform("k", 1, 39)
        if spelling in SPELLINGS:
            pm.Poisson("y", SPELLINGS[spelling](a, b, k), observed=y)
        else:
            pm.Potential("before", pm.logp(pm.Poisson.dist(a), pt.as_tensor(y)[:k]))
            pm.Potential("after", pm.logp(pm.Poisson.dist(b), pt.as_tensor(y)[k:]).sum())
        pm.Deterministic("early mean", pt.as_tensor(y)[:k].mean())
        assert [step.kind for step in cs.plan()][:2] == ["Conjugate", "Conjugate"]
        posterior = run()
    before = np.cumsum(y)[:-1]
    sides = (before, places), (y.sum() - before, 40 - places)
    weights = sum(special.gammaln(2 + total) - (2 + total) * np.log(1 + n) for total, n in sides)
    assert_weighted(posterior["k"], places, weights)
    np.testing.assert_allclose(posterior["early mean"], (before / places)[posterior["k"] - 1])


def test_a_change_point_written_with_repeat():
    y = stats.poisson.ppf(UNIFORMS[:40], np.repeat([4, 2], [15, 25]))
    with pm.Model():
        rates, change = pm.Gamma("rates", 2, 1, shape=2), pm.DiscreteUniform("change", 0, 40)
        pm.Poisson("y", pt.repeat(rates, pt.stack([change, 40 - change])), observed=y)
        posterior = compiled_run()
    change, before = np.arange(41), np.r_[0, y.cumsum()]
    shapes, rates = 2 + np.c_[before, y.sum() - before], 1 + np.c_[change, 40 - change]
    log_weights = (special.gammaln(shapes) - shapes * np.log(rates)).sum(axis=1)
    assert_weighted(posterior["change"], change, log_weights)
    assert_mean(posterior["rates"], special.softmax(log_weights) @ (shapes / rates))


def test_censored_waiting_times():
    y = np.minimum(stats.gamma(3).ppf(UNIFORMS[:30]), 3)
    with pm.Model():
        waits = pm.Gamma.dist(pm.Uniform("shape", 1, 6), pm.Uniform("rate", 0.2, 3))
        pm.Censored("y", waits, None, 3, observed=y)
        posterior = compiled_run()
    shape, rate = grid((1, 6), (0.2, 3), points=150)
    law = stats.gamma(shape, scale=1 / rate)
    log_weights = law.logpdf(y[y < 3, None]).sum(axis=0) + (y == 3).sum() * law.logsf(3)
    assert_pair(posterior, {"shape": shape, "rate": rate}, log_weights)


FIRST, WEIGHT = np.arange(30) % 4, NOISE[3, :30]
AFTER = np.arange(5) > FIRST[:, None]
SEEN = AFTER & (UNIFORMS[:150].reshape(30, 5) < 0.6 * 0.8 ** (np.arange(5) - FIRST[:, None]))


def survival(slope, math):
    return math.expit(1 + slope * (WEIGHT[:, None] + np.linspace(-1, 1, 4)))


def recapture_model(**states):
    with pm.Model() as model:
        phi = survival(pm.Uniform("slope", -3, 3), pt)
        moves = pt.stack([pt.stack([1 + 0 * phi, 0 * phi], -1), pt.stack([1 - phi, phi], -1)], -2)
        states = states or {"shape": SEEN.shape}
        alive = cs.MarkovChain("alive", [0, 1], moves, by_time=True, start=FIRST, **states)
        pm.Bernoulli("y", pm.Uniform("p") * alive[AFTER], observed=SEEN[AFTER])
    return model


def assert_recapture_posterior(posterior):
    slope, p = grid((-3, 3), (0, 1))
    phi, log_weights = survival(slope[:, None, None], special), 0
    for i, first in enumerate(FIRST):
        dead, alive = 0, 1
        for t in range(first, 4):
            dead, alive = dead + alive * (1 - phi[:, i, t]), alive * phi[:, i, t]
            dead, alive = (0, alive * p) if SEEN[i, t + 1] else (dead, alive * (1 - p))
        log_weights += np.log(dead + alive)
    assert_pair(posterior, {"slope": slope, "p": p}, log_weights)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("names", [None, ["slope", "p"]])
def test_survival_by_time_and_by_animal(names, seed):
    with recapture_model():
        assert_recapture_posterior(run(var_names=names, random_seed=seed))


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning", "ignore:invalid value")
def test_states_that_are_partly_known():
    with recapture_model(observed=np.where(SEEN, 1, np.nan)):
        assert_recapture_posterior(run())


def test_states_whose_draws_are_put_off_survive_a_checkpoint(tmp_path):
    with recapture_model():
        whole = run(draws=300, var_names=["p"])
        run(draws=100, var_names=["p"], checkpoint=tmp_path / "run")
        resumed = run(draws=300, var_names=["p"], checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(resumed["p"], whole["p"])


def test_a_chain_is_drawn_from_its_density():
    moves = np.random.default_rng(0).dirichlet(np.ones(2), size=(3, 2))
    chain = cs.MarkovChain.dist([0.3, 0.7], moves, by_time=True, start=[0, 2], shape=(2, 4))
    draws = pm.draw(chain, 6000, random_seed=1)
    for path in itertools.product([0, 1], repeat=4):
        steps = moves[range(3), path[:-1], path[1:]]
        exact = [0.3, 0.7][path[0]] * np.r_[steps.prod(), (len(set(path[:3])) == 1) * steps[2]]
        np.testing.assert_allclose(np.exp(pm.logp(chain, np.array([path] * 2)).eval()), exact)
        assert_mean((draws == path).all(axis=-1)[None], exact)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by_time": True}, "one matrix fewer"),
        ({"start": 4}, "must be one of the times"),
        ({"start": -1}, "must be one of the times"),
        ({"start": [0, 1, 2]}, "are individuals"),
        ({"observed": np.full((4, 4), 0.9)}, "0.9 is no state"),
        ({"observed": np.where(np.eye(4), np.nan, 2)}, "2 is no state"),
    ],
)
def test_a_chain_whose_times_do_not_fit_is_refused(options, message):
    with pytest.raises((AssertionError, ValueError), match=message), pm.Model():
        cs.MarkovChain("z", [0.5, 0.5], np.full((4, 2, 2), 0.5), shape=(4, 4), **options)
        run(draws=10)


def test_topics_over_a_large_vocabulary():
    """Two uses of one word are likely to share a topic."""
    with pm.Model():
        phi = pm.Dirichlet("phi", np.full(1200, 0.5), shape=(2, 1200))
        z = pm.Categorical("z", [0.5, 0.5], shape=2)
        pm.Categorical("w", phi[z], observed=[7, 7])
        draws = run(draws=3000, var_names=["z"])["z"]
    together, apart = (0.5 * 1.5) / (600 * 601), (0.5 / 600) ** 2
    assert_mean(draws[..., 0] == draws[..., 1], together / (together + apart))
