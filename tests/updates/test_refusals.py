"""Steps that would give a wrong posterior are refused, with the variable named."""

import numba
import numpy as np
import pymc as pm
import pytest
from agreement import TOY_DATA, assert_moments, run, toy_model

import custom_steps as cs


@pytest.fixture(scope="module")
def toy():
    return toy_model()


def rate(m):
    return 0.25 + ((TOY_DATA - m.mu) ** 2).sum() / 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda m: cs.Gibbs(m.phi, pm.Gamma.dist(10.25, 1 / rate(m))),
            "for phi is wrong.*changes by",
        ),
        (lambda m: cs.Gibbs(m.phi, pm.Gamma.dist(10.2, rate(m))), "for phi is wrong at mu ="),
        (
            lambda m: cs.Gibbs(m.mu, pm.Normal.dist(TOY_DATA.mean(), tau=20 * m.phi)),
            "for mu is wrong",
        ),
        (lambda m: cs.Gibbs(m.phi, pm.Normal.dist(-5, 1)), "for phi.*does not allow"),
        (lambda m: cs.Gibbs(m.phi, pm.Gamma.dist(10.25, -rate(m))), "for phi gives no draw"),
        (lambda m: cs.Gibbs(m.phi, pm.Poisson.dist(1)), "phi is continuous"),
        (lambda m: cs.Gibbs(m.mu, pm.Normal.dist(shape=2)), "mu has shape"),
        (lambda m: cs.Gibbs(m.mu, m.phi), r"for mu must come from \.dist"),
        (lambda m: cs.Gibbs(m.mu, 2 * m.phi), "for mu is not random"),
        (lambda m: cs.Gibbs(m.mu, pm.Normal.dist(pm.Normal.dist())), "random parameters"),
        (lambda m: cs.Gibbs(m.x, pm.Normal.dist()), "cannot update x"),
        (lambda m: cs.Slice(m.sigma), "cannot update sigma"),
        (lambda m: cs.Slice([m.mu, m.mu]), "distinct"),
        (lambda m: cs.MetropolisHastings(m.mu, [pm.Normal.dist()] * 2), "one proposal for each"),
        (lambda m: cs.RandomWalk(m.mu, scale=0), "scale for mu"),
        (lambda m: cs.RandomWalk(m.mu, scale=[1, 2]), "does not fit mu"),
        (lambda m: cs.RandomWalk([m.mu, m.phi], cov=[[1, 2], [2, 1]]), "positive definite"),
        (lambda m: cs.Multiplicative(m.phi, a=1), "a for phi"),
        (lambda m: cs.Multiplicative(m.mu), "mu must be real, of one sign"),
        (lambda m: cs.LogitWalk(m.mu), "mu is real"),
        (lambda m: cs.SiteFlip(m.mu), "mu is not"),
        (lambda m: cs.SwendsenWang(m.mu), "Ising lattice"),
        (lambda m: cs.ForwardBackward(m.mu), "mu: it is not discrete"),
    ],
)
def test_refused_when_built(toy, make, message):
    with toy, pytest.raises(ValueError, match=message):
        make(toy)


@pytest.mark.parametrize(
    ("prior", "conditional"),
    [
        (lambda: pm.Normal("x"), lambda: pm.HalfNormal.dist()),
        (lambda: pm.Normal("x"), lambda: pm.TruncatedNormal.dist(0, 1, upper=3)),
        (
            lambda: pm.Normal("x", shape=3),
            lambda: pm.TruncatedNormal.dist(0, 1, lower=[-99, -99, -2]),
        ),
        (lambda: pm.Uniform("x", 0, 1), lambda: pm.Uniform.dist(0, 0.95)),
        (lambda: pm.DiscreteUniform("x", 0, 50), lambda: pm.DiscreteUniform.dist(0, 49)),
    ],
)
def test_too_narrow_a_support(prior, conditional):
    with pm.Model(), pytest.raises(ValueError, match=r"for x is wrong.*too narrow"):
        cs.Gibbs(prior(), conditional())


def test_dependent_elements_redrawn_as_if_independent():
    with pm.Model():
        x = pm.MvNormal("x", [0, 0], [[1, 0.8], [0.8, 1]])
        with pytest.raises(ValueError, match="as if they were independent"):
            cs.Gibbs(x, pm.Normal.dist(0.8 * x[::-1], 0.6))
        with pytest.raises(ValueError, match="for x is wrong"):
            cs.Gibbs(x, pm.Normal.dist(0, 1))


def test_a_proposal_must_stay_on_the_simplex():
    with pm.Model():
        w = pm.Dirichlet("w", np.ones(3))
        with pytest.raises(ValueError, match="proposal for w leaves"):
            cs.MetropolisHastings(w, pm.Normal.dist(w, 0.1))


@pytest.mark.parametrize("runner", ["cs", "pm"])
def test_new_data_are_used_or_expose_a_stale_conditional(runner):
    with pm.Model():
        y, m = pm.Data("y", np.ones(3)), pm.Normal("m")
        pm.Normal("seen", m, observed=y, shape=y.shape)
        live = cs.Gibbs(m, pm.Normal.dist(y.sum() / (1 + y.size), tau=1 + y.size))
        stale = cs.Gibbs(m, pm.Normal.dist(0.75, 0.5))
        pm.set_data({"y": np.full(8, 9.0)})
        assert_moments(run(runner, live)["m"], 8, 1 / 3)
        with pytest.raises(ValueError, match="for m is wrong"):
            run(runner, stale)


def fails(state, rng):
    if state.phi > 0:
        raise ZeroDivisionError
    return 1.0


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda state, rng: np.nan, ValueError, "phi.*NaN"),
        (lambda state, rng: -1.0, ValueError, "phi.*does not allow"),
        (lambda state, rng: np.ones(2), ValueError, "phi.*shape"),
        (numba.njit(lambda state, rng: np.ones(2)), ValueError, "phi.*shape"),
        (fails, ZeroDivisionError, "updating phi"),
        (numba.njit(fails), ValueError, "phi.*raised an exception"),
    ],
)
def test_a_function_that_goes_wrong(toy, function, error, message):
    with toy, pytest.raises(error, match=message):
        run("cs", cs.FunctionStep(toy.phi, function))


@pytest.mark.parametrize("make", [cs.Slice, cs.RandomWalk, lambda _: None])
def test_a_possible_value_that_is_out_of_range_as_an_index(make):
    with pm.Model():
        k = pm.Poisson("k", 1)
        pm.Normal("y", pm.math.constant([0.0, 1.0, 2.0])[k], observed=1)
        with pytest.raises(IndexError, match=r"\bk\b.*out of range"):
            run("cs", make(k))
