"""A rolled model has the density and the Deterministics of the loop that it came from."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from custom_steps.graphs import interpreter
from custom_steps.graphs.model_graphs import ModelGraphs
from custom_steps.loops.rolling import rolled
from custom_steps.structure.model import structure_of

T = 7
LOOPS = {}


def loop(*arrays):
    def register(build):
        LOOPS[build.__name__] = build, set(arrays)

    return register


@loop("x0..x6")
def walk(rng):
    scale, x = pm.HalfNormal("scale"), 0
    for t in range(T):
        x = pm.Normal(f"x{t}", x, scale)
        pm.StudentT(f"y{t}", 4, mu=x, sigma=1 + t, observed=rng.normal())


@loop("x_0..x_6", "ratio0..ratio6")
def two_lags_and_a_covariate(rng):
    beta, xs = pm.Normal("beta", shape=3), [pm.Normal("first"), 1.5]
    design, rho = pm.Data("design", rng.normal(size=(T, 3))), pm.Normal("rho", shape=2)
    for t in range(T):
        mean = rho[0] * xs[-1] + rho[1] * xs[-2] + design[t] @ beta
        xs.append(pm.Normal(f"x_{t}", mean, 1))
        pm.Deterministic(f"ratio{t}", xs[-1] / xs[-2])
    pm.Poisson("y", pt.exp(pt.stack(xs[2:])), observed=rng.poisson(2, T))


@loop("survivors0..survivors6", "recruits0..recruits6")
def counts_that_read_each_other(rng):
    phi, size = pm.Beta("phi", 6, 4), 30
    for t in range(T):
        size = pm.Binomial(f"survivors{t}", size, phi) + pm.Poisson(f"recruits{t}", 0.4 * size)
        pm.Poisson(f"y{t}", size, observed=rng.poisson(30))


@loop("alive0..alive6", "phi0..phi6")
def vectors_with_dims(rng):
    pm.modelcontext(None).add_coord("bird", list("abcd"))
    alive, p = np.ones(4), pm.Uniform("p", size=T)
    for t in range(T):
        alive = pm.Bernoulli(f"alive{t}", alive * pm.Uniform(f"phi{t}", 0, 1 - t / 20), dims="bird")
        pm.Bernoulli(f"y{t}", alive * p[t], observed=np.arange(4) > t, dims="bird")


@loop("z0..z6")
def hidden_chain(rng):
    moves, mu, z = pm.Dirichlet("moves", np.ones((3, 3))), pm.Normal("mu", shape=3), 0
    for t in range(T):
        z = pm.Categorical(f"z{t}", moves[z])
        pm.Normal(f"y{t}", mu[z], 1, observed=rng.normal(size=2))


@loop("x0..x6")
def multivariate_states(rng):
    matrix, x = pm.Normal("matrix", 0, 0.3, shape=(2, 2)), np.ones(2)
    for t in range(T):
        x = pm.MvNormal(f"x{t}", matrix @ x, [[1, 0.3], [0.3, 2]])
        pm.Normal(f"y{t}", x[t % 2] + x.sum(), 1, observed=rng.normal())


@loop("mean_oslo..mean_bern", "sd_oslo..sd_bern")
def groups_of_unequal_size(rng):
    mu, slope = pm.Normal("mu"), pm.Normal("slope")
    for n, town in enumerate(["oslo", "rome", "lima", "baku", "bern"], 1):
        mean, sd = pm.Normal(f"mean_{town}", mu), pm.Gamma(f"sd_{town}", 2, n)
        pm.Normal(f"y_{town}", mean + slope * rng.normal(size=n), sd, observed=rng.normal(size=n))


@loop("w0..w6")
def simplexes_and_potentials(rng):
    strength = pm.Exponential("strength", 1)
    for t in range(T):
        w = pm.Dirichlet(f"w{t}", strength * np.arange(1, 4))
        pm.Potential(f"score{t}", rng.poisson(3, 3) * pt.log(w))


@loop("x0..x6")
def forecasts_stay_apart(rng):
    x = 1.0
    for t in range(2 * T):
        x = pm.LogNormal(f"x{t}", pt.log(x), 0.2, initval=1.0 + t)
        if t < T and t != 3:
            pm.Normal(f"y{t}", x, 1, observed=rng.normal())


@loop("noise0..noise6")
def observed_parents(rng):
    rho, y = pm.Normal("rho"), 0.0
    for t in range(T):
        y = pm.Normal(f"y{t}", rho * y, pm.HalfNormal(f"noise{t}"), observed=rng.normal())


@loop("x0..x6")
def joined_rows(rng):
    xs = [np.zeros(2)]
    for t in range(T):
        xs.append(pm.Normal(f"x{t}", xs[-1][::-1], 1))
    table = pm.Deterministic("table", pt.stack(xs[1:], axis=1))
    pm.Normal("y", table + pt.concatenate(xs[1:])[:T], observed=rng.normal(size=(2, T)))


@loop("shock0..shock6", "level0..level6")
def running_sum(rng):
    scale, level = pm.HalfNormal("scale"), pm.Normal("start", shape=2)
    for t in range(T):
        level = pm.Deterministic(f"level{t}", level + scale * pm.Normal(f"shock{t}", shape=2))
        pm.Poisson(f"y{t}", pt.exp(level), observed=rng.poisson(2, 2))


@loop()
def epidemic(rng):
    rates, well, ill = pm.HalfNormal("rates", 0.3, shape=2), 0.9, 0.1
    contact = pm.Beta("contact", 2, 2, shape=T)
    for t in range(T):
        new = rates[0] * contact[t] * well * ill
        well, ill = well - new + rng.random() / 100, ill + new - rates[1] * ill
        pm.Normal(f"y{t}", ill, 0.1, observed=rng.random())


@loop("u0..u6")
def beside_composed_distributions(rng):
    chol, *_ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    trend = pm.GaussianRandomWalk("trend", init_dist=pm.Normal.dist(), shape=T)
    for t in range(T):
        u = pm.MvNormal(f"u{t}", np.zeros(2), chol=chol)
        pm.Normal(f"y{t}", pt.concatenate([u, [trend[t]]]), observed=rng.normal(size=3))
    pm.ZeroInflatedPoisson("counts", 0.5, pt.exp(u[0]), observed=[0, 1, 3])
    pm.MvNormal("gaps", u, chol=chol, observed=[[0.1, np.nan], [1, 2]])


def density(graphs, state):
    known = dict(zip(graphs.values.values(), graphs.arguments(state), strict=True))
    return sum(np.sum(x) for x in interpreter.evaluate(list(graphs.terms.values()), known))


def value(graphs, name, state):
    known = dict(zip(graphs.values.values(), graphs.arguments(state), strict=True))
    return interpreter.evaluate([graphs.stored(name)], known)[0]


def by_member(loops, values):
    return {
        member: x[k] if name in loops.members else x
        for name, x in values.items()
        for k, member in enumerate(loops.source_names([name]))
    }


@pytest.mark.parametrize("name", LOOPS)
def test_the_density_is_the_same(name):
    build, arrays = LOOPS[name]
    with pm.Model() as model:
        build(np.random.default_rng(0))
    loops = rolled(model)
    assert set(loops.members) == arrays
    assert len(loops.model.observed_RVs + loops.model.potentials) <= 3
    source, structure = ModelGraphs(model), structure_of(loops.model)
    for state in structure.probes():
        apart = by_member(loops, state)
        assert np.isfinite(expected := density(source, apart))
        assert density(structure.graphs, state) == pytest.approx(expected)
        stored = {
            x.name: value(structure.graphs, x.name, state) for x in loops.model.deterministics
        }
        stored = by_member(loops, stored)
        assert stored.keys() == {x.name for x in model.deterministics}
        for member, found in stored.items():
            np.testing.assert_allclose(found, value(source, member, apart))


def test_the_parameters_of_one_formula_stay_apart():
    with pm.Model() as model:
        b = [pm.Normal(f"b{k}") for k in range(6)]
        pm.Normal("y", b[0] + b[1] * pt.exp(b[2]) + b[3] / b[4], b[5] ** 2, observed=1.0)
    assert rolled(model) is None


def test_a_rule_that_changes_a_value_is_not_used(monkeypatch):
    monkeypatch.setattr(np, "argsort", lambda x: np.arange(len(x))[::-1])
    with pm.Model() as model:
        LOOPS["walk"][0](np.random.default_rng(0))
    assert rolled(model) is None
