"""No floor, ceiling or guard changes the target, and a limit that remains is an error."""

import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from agreement import assert_mean, assert_moments, assert_weighted, grid, run
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import custom_steps as cs
from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer, Memory
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels.packing import BELOW_ONE, LARGEST, SMALLEST
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Variable

both_runners = pytest.mark.parametrize("runner", ["cs", "pm"])


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1e60, 1e60) | st.floats(-800, 800), min_size=20, max_size=20))
def test_packed_values_keep_their_logarithms_and_their_order(numbers):
    u, code, memory = Variable("u", [20]), Code(), Memory(0)
    positive = Variable("x", [20], SMALLEST, LARGEST, precise=True)
    unit = Variable("p", [20], SMALLEST, BELOW_ONE, precise=True)
    flat, logs = Tensor.reading(u, [20]).flat, [Buffer(20) for _ in range(3)]
    x, p = (Tensor.reading(v, [20]).at(flat.axis.index) for v in (positive, unit))
    values = [alg.exp(flat.value), alg.apply("sigmoid", flat.value), *map(alg.log, (x, p))]
    values.append(alg.log(alg.subtract(1, p)))
    for storage, value in zip([positive, unit, *logs], values, strict=True):
        code.fill(storage, type(flat)(flat.axis, value, flat.shape))
    memory[u][:] = numbers = np.sort(numbers)
    memory.link(code.routine())()
    exact = numbers, special.log_expit(numbers), special.log_expit(-numbers)
    np.testing.assert_allclose([memory[b] for b in logs], exact, rtol=1e-9, atol=1e-15)
    assert (np.diff([memory[positive], memory[unit]]) >= 0).all()


def perfect_scores(**options):
    b = pm.Exponential("b", 1)
    p = pm.Beta("p", 1, b, shape=2, **options)
    pm.Binomial("y", 12, p, observed=[12, 12])
    pm.Deterministic("log_b", pt.log(b))
    return b, p


def assert_perfect_scores(posterior):
    (t,) = grid((-25, 4), points=3000)
    weights = t - np.exp(t) + 2 * stats.betabinom.logpmf(12, 12, 1, np.exp(t))
    assert_weighted(posterior["log_b"], t, weights)


@both_runners
@pytest.mark.parametrize(
    "steps",
    [
        lambda b, p: cs.plan(),
        lambda b, p: [cs.Gibbs(p, pm.Beta.dist(13, b)), cs.Slice(b)],
        lambda b, p: [cs.Slice([p, b])],
        lambda b, p: [cs.MetropolisHastings(p, pm.Beta.dist(10, b)), cs.Multiplicative(b)],
    ],
    ids=["automatic", "gibbs", "slice", "hastings"],
)
def test_probabilities_that_round_to_one(steps, runner):
    with pm.Model():
        assert_perfect_scores(run(runner, steps(*perfect_scores()), 10_000))


def test_pymcs_own_step_sees_the_precise_values():
    with pm.Model():
        b, p = perfect_scores()
        steps = [cs.Gibbs(p, pm.Beta.dist(13, b)), pm.Slice([b])]
        assert_perfect_scores(run("cs", steps, 6000))


def test_a_variable_without_a_transform_is_right_or_refused():
    with pm.Model():
        perfect_scores(default_transform=None)
        assert_perfect_scores(run())
        with pytest.raises(ValueError, match=r"updating .*p.*default transform"):
            run("pm", cs.plan())


def test_a_function_whose_draws_round_is_refused():
    with pm.Model():
        _, p = perfect_scores()
        step = cs.FunctionStep(p, lambda state, rng: rng.beta(13, state.b, 2))
        with pytest.raises(ValueError, match=r"updating p .*precision that its parents need"):
            run(step=step)


@both_runners
@pytest.mark.slow
def test_a_sparse_dirichlet(runner):
    y, gammaln = np.r_[70, 25, 5, np.zeros(97, int)], special.gammaln
    with pm.Model():
        pm.Multinomial("y", 100, pm.Dirichlet("p", pm.Exponential("a") * np.ones(100)), observed=y)
        draws = run(runner, cs.plan(), 6000)["a"]
    (a,) = grid((0, 0.1), points=2000)
    fit = (gammaln(a + y[:3, None]) - gammaln(a)).sum(0)
    assert_weighted(draws, a, gammaln(100 * a) - gammaln(100 * a + 100) + fit - a)


@pytest.mark.parametrize("family", [pm.Gamma, pm.InverseGamma])
def test_a_small_shape_whose_draws_underflow_or_overflow(family):
    with pm.Model():
        shape = pm.LogNormal("shape", -6, 1)
        x = family("x", shape, 1, shape=3)
        pm.Potential("keeps_it_in_the_density", 0 * x.sum())
        posterior = run(step=[cs.Slice(shape), cs.Gibbs(x, family.dist(shape, 1))])
    assert_moments(np.log(posterior["shape"]), -6, 1)


def test_counts_beyond_32_bits_reach_the_model_whatever_the_order_of_imports():
    program = "import {}, numpy; print(pymc.pytensorf.convert_data(numpy.array([10**10, 1]))[0])"
    for order in ("custom_steps, pymc", "pymc, custom_steps"):
        output = subprocess.check_output([sys.executable, "-c", program.format(order)], text=True)
        assert output.strip() == "10000000000"
    assert pm.pytensorf.convert_data(np.array([1, 2])).dtype == np.int32


@pytest.mark.parametrize("size", [1e10, 1e14])
def test_large_counts(size):
    rng, group = np.random.default_rng(0), np.arange(60) % 2
    y, k = rng.poisson(size * (1 + group)), rng.binomial(int(size), 0.3, 12)
    with pm.Model():
        pm.Poisson("all", pt.exp(pm.Normal("level", 20, 10)), observed=y[::2])
        pm.Poisson("y", pt.exp(pm.Normal("a", 20, 10) + pm.Normal("b") * group), observed=y)
        pm.Binomial("k", int(size), logit_p=pm.Normal("odds", shape=12), observed=k)
        posterior = run(draws=4000)
    first, second = y[::2].sum(), y[1::2].sum()
    exact = {
        "level": (np.log(first / 30), first**-0.5),
        "b": (np.log(second / first), (1 / first + 1 / second) ** 0.5),
        "odds": (special.logit(k / size), (0.21 * size) ** -0.5),
    }
    for name, (mean, sd) in exact.items():
        assert_moments((posterior[name] - mean) / sd, 0, 1)


def separated():
    pm.Bernoulli("y", logit_p=pm.Flat("x") * np.array([-3.0, -1, 1, 2]), observed=[0, 0, 1, 1])


def only_successes():
    pm.Binomial("y", 5, logit_p=pm.Flat("x"), observed=5)


def scale_with_no_floor():
    x = pm.HalfFlat("x")
    pm.Potential("scale_free", -pt.log(x))
    pm.Normal("y", 0, pt.sqrt(1 + x**2), observed=[0.3, -0.5, 1.1])


def effect_beyond_every_float():
    pm.Normal("effect", 0, tau=pm.Gamma("x", 0.001, 0.001))


def comparison_of_values_that_round():
    x = pm.Beta("x", 0.01, 0.01, shape=2)
    pm.Binomial("y", 10, x, observed=[10, 10])
    pm.Deterministic("better", x[0] > x[1])


def mass_at_another_bound():
    x = pm.Uniform("x", 2, 3)
    pm.Potential("peak", -0.99 * pt.log(x - 2))


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (separated, "limit.*improper"),
        (only_successes, "limit.*improper"),
        (scale_with_no_floor, "limit.*improper"),
        (effect_beyond_every_float, "limit of floating point.*density of effect"),
        (comparison_of_values_that_round, "limit of floating point.*better needs more"),
        (mass_at_another_bound, "nearer to its bound of 2"),
    ],
)
def test_a_chain_that_reaches_a_limit_names_it(declare, words):
    with pm.Model():
        declare()
        with pytest.raises(ValueError, match=f"^x .*{words}") as error:
            run(draws=2000)
    assert error.value.trace["posterior"].sizes["draw"] == 2000


def test_pm_sample_names_a_limit_too():
    with pm.Model():
        separated()
        with pytest.raises(ValueError, match=r"^x .*limit.*improper"):
            run("pm", cs.plan())


def test_a_prediction_too_large_for_a_count_is_refused():
    with pm.Model():
        pm.Poisson("new", np.exp(pm.Normal("a", 0, 100)))
        with pytest.raises(ValueError, match=r"draw of new is beyond the limit .*2\^53"):
            run()


def test_an_empty_component_with_vague_priors_is_no_fault():
    y = np.random.default_rng(0).normal(size=30)
    with pm.Model():
        variance, z = pm.InverseGamma("v", 0.001, 0.001, shape=2), pm.Bernoulli("z", 1e-9, shape=30)
        pm.Normal("y", 0, pt.sqrt(variance[z]), observed=y)
        pm.Deterministic("sd", variance**0.5)
        pm.Deterministic("log_v", pt.log(variance))
        posterior = run(initvals={"z": 0})
    assert_moments(posterior["log_v"][..., 1], np.log(0.001) - special.digamma(0.001), 1000)
    assert_mean(1 / posterior["v"][..., 0], 15.001 / (0.001 + y @ y / 2))


def test_a_run_too_short_to_leave_a_far_start_reaches_no_limit():
    with pm.Model():
        x = pm.Normal("x")
        pm.Poisson("y", pt.exp(x), observed=3)
        draws = run(step=cs.RandomWalk(x, 0.01), draws=20, tune=0, initvals={"x": 40})["x"]
    assert draws.min() > 39


@pytest.mark.parametrize("runner", ["cs", "pm"])
def test_a_kumaraswamy_near_one(runner):
    with pm.Model():
        b = pm.LogNormal("b", -5, 1)
        pm.Bernoulli("y", pm.Kumaraswamy("p", 2, b), observed=1)
        draws = np.log(run(runner, cs.plan(), 10_000)["b"])
    (t,) = grid((-11, 1), points=500)
    assert_weighted(draws, t, stats.norm.logpdf(t, -5) + t + special.betaln(1.5, np.exp(t)))


def test_large_overdispersed_counts_and_a_prediction(caplog):
    shares = np.array([1.1, 0.8, 1.4, 0.9])
    with pm.Model():
        a, mean = pm.Gamma("a", 4, 0.2), pt.exp(pm.Normal("m", np.log(1e14), 0.5))
        pm.NegativeBinomial("y", mu=mean, alpha=a, observed=(1e14 * shares).astype(int))
        pm.Poisson("new", mean / 10)
        draws = run(draws=5000)["a"]
    a, m = (x[:, None] for x in grid((0, 90), (-1.5, 1.5), points=200))
    fit = stats.gamma.logpdf(shares, a, scale=np.exp(m) / a).sum(1, keepdims=True)
    assert_weighted(draws, a, fit + stats.gamma.logpdf(a, 4, scale=5) - 2 * m**2)
    assert "Sampling again" not in caplog.text


def test_a_label_of_counts_too_large_for_its_table_is_refused():
    with pm.Model():
        pm.Poisson("y", 1e15 + 4e7 * pm.Bernoulli("z", 0.5), observed=np.array(10**15))
        with pytest.raises(ValueError, match=r"^z .*density of y has terms past the limit"):
            run()


def test_a_flat_prior_under_a_likelihood_that_levels_off():
    with pm.Model():
        pm.Binomial("y", 80, 0.1 + 0.8 * pm.math.sigmoid(pm.Flat("b")), observed=40)
        with pytest.warns(cs.ConvergenceWarning, match="b has a flat prior.*improper"):
            run(compute_convergence_checks=True)
