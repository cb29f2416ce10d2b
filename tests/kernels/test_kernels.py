"""The kernels' special functions and generator against SciPy and NumPy."""

import numpy as np
import pytest
from scipy import special

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Memory
from custom_steps.kernels import draws, labels, polya_gamma, random, simd
from custom_steps.kernels import special as ours
from custom_steps.symbolic.expressions import Axis

SIZES = 10 ** np.random.default_rng(0).uniform(-300, 300, 2000)
MODERATE = np.random.default_rng(1).uniform(-1, 1, 4000) * np.repeat([1e-8, 1, 40, 700], 1000)
EDGES = np.array([0, 1, -1, np.inf, -np.inf, np.nan])


def mapped(kernel, values, *leading):
    code, out, memory = Code(), Buffer(values.size), Memory(0)
    with code.loop(Axis(values.size)) as i:
        code.store(out, i, code.invocation(kernel, *leading, f"{code.pointer(values)}[{i}]"))
    memory.link(code.routine())()
    return memory[out]


@pytest.mark.parametrize(
    ("kernel", "exact", "values", "rtol"),
    [
        (simd.exp, np.exp, np.r_[MODERATE, EDGES, 1e3, -1e3], 1e-15),
        (simd.log, np.log, np.r_[SIZES, 1 + MODERATE, EDGES, 5e-324], 1e-15),
        (simd.log1p, np.log1p, np.r_[SIZES, MODERATE, EDGES], 1e-15),
        (simd.softplus, lambda x: np.logaddexp(0, x), np.r_[MODERATE, EDGES], 2e-15),
        (simd.sigmoid, special.expit, np.r_[MODERATE, EDGES], 2e-15),
        (ours.log_ndtr, special.log_ndtr, MODERATE[MODERATE < 30], 1e-12),
        (ours.erfcx, special.erfcx, np.r_[SIZES, MODERATE[MODERATE > -20]], 1e-12),
    ],
)
def test_special_function(kernel, exact, values, rtol):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(mapped(kernel, values), exact(values), rtol=rtol)


def test_log_gamma_and_its_slope():
    x = np.r_[SIZES, abs(MODERATE), 0, 8, np.inf, -2.5]
    np.testing.assert_allclose(mapped(ours.gammaln, x), special.gammaln(x), rtol=1e-14, atol=1e-13)
    x = x[:-1]
    np.testing.assert_allclose(mapped(simd.digamma, x), special.digamma(x), rtol=1e-9, atol=1e-9)


def test_kernels_and_numpy_share_one_stream():
    code, words, memory = Code(), Buffer(5, np.uint64), Memory(7)
    code.call(random.fill_bits, RNG, words)
    memory.link(code.routine())()
    drawn = [*memory[words], memory.generator.bit_generator.random_raw()]
    assert drawn == list(np.random.SFC64(7).random_raw(6))


@pytest.mark.parametrize("p", [0.0, 0.01, 0.7, 1.0])
def test_bernoulli_draws_have_their_mean(p):
    drawn = mapped(draws.bernoulli, np.full(100_000, p), RNG)
    assert set(drawn) <= {0, 1}
    assert abs(drawn.mean() - p) <= 4.5 * np.sqrt(p * (1 - p) / drawn.size)


@pytest.mark.parametrize("tilt", [1e-3, 1.5, -4, 12, 80])
def test_polya_gamma_has_its_laplace_transform(tilt):
    drawn = mapped(polya_gamma.polya_gamma, np.full(200_000, float(tilt)), RNG, 2.0)
    for t in (0.5, 10):
        exact = (np.cosh(tilt / 2) / np.cosh(np.sqrt(tilt**2 / 4 + t / 2))) ** 2
        values = np.exp(-t * drawn)
        assert abs(values.mean() - exact) < 4.5 * values.std() / np.sqrt(values.size)


def test_the_rough_exponential_is_within_its_stated_error():
    x = np.linspace(-60, 0, 200_001)
    np.testing.assert_allclose(mapped(simd.rough_exp, x), np.exp(x), rtol=simd.ROUGHNESS)


@pytest.mark.parametrize("values", [2, 3, 8, 30])
@pytest.mark.parametrize("shared", [False, True])
def test_labels_are_those_of_the_exact_weights(values, shared):
    """Not merely in distribution: each is where its own uniform draw falls."""
    rng, n = np.random.default_rng(values), 200_000
    logs = rng.normal(size=(values, n)) * 10 ** rng.uniform(-1, 2.5, n) + rng.normal(0, 1e4, n)
    odd = rng.random((values - 1, n)) < 0.05
    logs[1:][odd] = rng.choice([-np.inf, np.inf, np.nan], odd.sum())
    logs = rng.permuted(logs, axis=0)
    code, memory, chosen, words = Code(), Memory(0), Buffer(n), Buffer(n, np.uint64)
    arrays = chosen, 5.0, logs.flatten(), words
    if shared:
        code.call(labels.pick_alike, RNG, STATUS, *arrays, np.arange(n, dtype="u4"), Buffer(2 * n))
    else:
        code.call(labels.pick_roughly, RNG, *arrays, values)
        code.call(labels.settle, STATUS, *arrays, Buffer(values))
    memory.link(code.routine())()
    sums = special.softmax(np.where(logs < np.inf, logs, -np.inf), axis=0).cumsum(axis=0)
    assert np.array_equal(memory[chosen], 5 + (sums <= memory[words] / 2.0**64).sum(axis=0))
    assert memory[STATUS] == 0
