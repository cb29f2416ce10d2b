"""Derived conditionals against PyMC's own log density, on listed and on random models."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from agreement import assert_distribution, assert_moments, run
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.compile.mode import Mode
from scipy import stats

import custom_steps as cs
from custom_steps.structure.conjugacy import conjugate
from custom_steps.structure.factors import Declined
from custom_steps.structure.gaussian import GaussianSystem, is_unbounded
from custom_steps.structure.model import structure_of
from custom_steps.structure.sites import Site
from custom_steps.symbolic.expressions import Flat
from custom_steps.symbolic.rewriting import at_state, evaluate
from custom_steps.updates import Conjugate
from custom_steps.updates.conditional import Conditional

Y, K = np.array([0.5, 1.0, 2.5]), np.array([1, 4, 2])
S = (Y**2).sum()


class Mapped:
    """A SciPy distribution after an increasing or decreasing map, and truncation."""

    def __init__(self, base, lower=-np.inf, upper=np.inf, power=1):
        self.base, self.power = base, power
        self.low, self.high = base.cdf(lower), base.cdf(upper)

    def ppf(self, level):
        return self.base.ppf(self.low + level * (self.high - self.low)) ** self.power

    def cdf(self, x):
        return (self.base.cdf(x ** (1 / self.power)) - self.low) / (self.high - self.low)


def gamma(shape, rate):
    return stats.gamma(shape, scale=1 / rate)


# Each case: the prior of x, its children, the family to be found and the exact posterior.
PAIRS = {
    "normal": (
        lambda: pm.Normal("x"),
        lambda x: pm.Normal("y", 2 * x, 2, observed=Y),
        "Normal",
        stats.norm(0.5, 0.5),
    ),
    "flat": (
        lambda: pm.Flat("x"),
        lambda x: pm.LogNormal("y", x, 3**0.5, observed=np.exp(Y)),
        "Normal",
        stats.norm(4 / 3, 1),
    ),
    "far from zero": (
        lambda: pm.Flat("x"),
        lambda x: pm.Normal("y", x, 3**0.5, observed=Y + 1e9),
        "Normal",
        stats.norm(1e9 + 4 / 3, 1),
    ),
    "half normal": (
        lambda: pm.HalfNormal("x"),
        lambda x: pm.Normal("y", x, observed=-Y),
        "truncated Normal",
        Mapped(stats.norm(-1, 0.5), 0),
    ),
    "log normal": (
        lambda: pm.LogNormal("x"),
        lambda x: pm.Normal("y", np.log(x), observed=Y),
        "LogNormal",
        stats.lognorm(0.5, scale=np.e),
    ),
    "precision": (
        lambda: pm.Gamma("x", 2, 1),
        lambda x: pm.Normal("y", tau=x, observed=Y),
        "Gamma",
        gamma(3.5, 1 + S / 2),
    ),
    "variance": (
        lambda: pm.InverseGamma("x", 2, 1),
        lambda x: pm.Normal("y", 0, x**0.5, observed=Y),
        "InverseGamma",
        stats.invgamma(3.5, scale=1 + S / 2),
    ),
    "uniform sd": (
        lambda: pm.Uniform("x", 0, 3),
        lambda x: pm.Normal("y", 0, x, observed=Y),
        "truncated Gamma for x^-2",
        Mapped(stats.invgamma(1, scale=S / 2), upper=9, power=0.5),
    ),
    "mixed rates": (
        lambda: pm.Exponential("x", 1),
        lambda x: [
            pm.Poisson("k", x * Y, observed=K),
            pm.Exponential("y", x, observed=Y),
            pm.Gamma("g", 2, 3 * x, observed=Y),
        ],
        "Gamma",
        gamma(17, 21),
    ),
    "censored": (
        lambda: pm.Gamma("x", 20, 1),
        lambda x: pm.Censored("y", pm.Exponential.dist(x), upper=2.5, observed=Y),
        "Gamma",
        gamma(22, 5),
    ),
    "zero exposure": (
        lambda: pm.Gamma("x", 2, 1),
        lambda x: pm.Poisson("k", x * np.array([0, 2]), observed=[0, 3]),
        "Gamma",
        gamma(5, 3),
    ),
    "gamma in its tail": (
        lambda: pm.Truncated("x", pm.Gamma.dist(2, 1), lower=6),
        lambda x: pm.Poisson("k", x, observed=K),
        "truncated Gamma",
        Mapped(gamma(9, 4), 6),
    ),
    "mixed trials": (
        lambda: pm.Uniform("x"),
        lambda x: [
            pm.Bernoulli("a", x, observed=[1, 0]),
            pm.Binomial("b", 5, 1 - x, observed=K),
            pm.NegativeBinomial("c", n=2, p=x, observed=K),
            pm.Geometric("d", x, observed=K),
        ],
        "Beta",
        stats.beta(19, 20),
    ),
    "truncated beta": (
        lambda: pm.Uniform("x", 0.5, 0.9),
        lambda x: pm.Binomial("k", 5, x, observed=K),
        "truncated Beta",
        Mapped(stats.beta(8, 9), 0.5, 0.9),
    ),
    "pareto": (
        lambda: pm.Pareto("x", 3, 2),
        lambda x: pm.Uniform("y", 0, x, observed=Y),
        "Pareto",
        stats.pareto(6, scale=2.5),
    ),
}


@pytest.mark.parametrize("case", PAIRS)
def test_pair(case):
    prior, children, family, exact = PAIRS[case]
    with pm.Model():
        children(prior())
        (step,) = cs.plan()
        assert (step.kind, step.conditional) == ("Conjugate", family)
        assert_distribution(run()["x"], exact)


def test_dirichlet_rows_with_several_kinds_of_children():
    path = [0, 0, 1, 2, 2, 0, 1, 1]
    with pm.Model():
        w = pm.Dirichlet("w", np.ones((3, 3)))
        cs.MarkovChain("path", np.ones(3) / 3, w, observed=path)
        pm.Categorical("labels", w[0], observed=[2, 2])
        pm.Multinomial("counts", 4, w[2], observed=[0, 3, 1])
        assert cs.plan()[0].conditional == "Dirichlet"
        draws = run()["w"]
    a = np.array([[2, 3, 3], [1, 2, 2], [2, 4, 3]])
    exact = stats.beta(a, a.sum(1, keepdims=True) - a)
    assert_moments(draws, exact.mean(), exact.std())


def test_wishart_precision():
    y = np.random.default_rng(0).normal(size=(8, 2)) @ [[1, 0.5], [0, 1]]
    with pm.Model():
        pm.MvNormal("y", np.zeros(2), tau=pm.Wishart("x", 4, np.eye(2) / 2), observed=y)
        assert cs.plan()[0].conditional == "Wishart"
        draws = run()["x"]
    exact = stats.wishart(12, np.linalg.inv(2 * np.eye(2) + y.T @ y))
    assert_moments(draws, exact.mean(), np.sqrt(exact.var()))


def test_equivalent_spellings_give_one_plan():
    x, group = np.linspace(-1, 1, 12), np.arange(12) % 3
    X = np.column_stack([np.ones(12), x])
    means = [
        lambda b, u: X @ b + u[group],
        lambda b, u: b[0] + b[1] * pm.Data("x", x) + pt.tile(u, 4),
        lambda b, u: pm.Deterministic("fit", (X * b).sum(1) - (-np.eye(3)[group]) @ u),
        lambda b, u: pt.dot(b, X.T) + pt.where(group == 0, u[0], pt.where(group == 1, u[1], u[2])),
    ]
    spreads = [
        lambda t: {"tau": t},
        lambda t: {"sigma": t**-0.5},
        lambda t: {"sigma": 1 / pt.sqrt(t)},
        lambda t: {"sigma": pt.exp(-pt.log(t) / 2)},
    ]
    plans = set()
    for mean, spread in zip(means, spreads, strict=True):
        with pm.Model():
            t = pm.Gamma("t", 1, 1)
            pm.Normal(
                "y",
                mean(pm.Normal("b", shape=2), pm.Normal("u", shape=3)),
                **spread(t),
                observed=x**3,
            )
            plans.add(tuple((tuple(step.names), step.kind, step.conditional) for step in cs.plan()))
    assert plans == {
        ((("b", "u"), "Gaussian", "multivariate Normal"), (("t",), "Conjugate", "Gamma"))
    }


def random_model(rng):
    """Parameters that reach children through random operations, near misses included."""
    n = 8

    def one_of(*options):
        return options[rng.integers(len(options))]()

    labels = pm.Categorical("z", pm.Dirichlet("w", np.ones(3)), shape=n)
    gate = pm.Bernoulli("gate", 0.5, shape=n)

    def spread(v):
        return one_of(
            lambda: v[0],
            lambda: v[rng.integers(3, size=n)],
            lambda: v[labels],
            lambda: pt.where(rng.random(n) < 0.5, v[1], v[2]),
            lambda: pt.where(gate, v[rng.integers(3, size=n)], 0.5),
            lambda: pt.concatenate([v, v, v[:2]]),
        )

    rate = one_of(
        lambda: pm.Gamma("r", 2, 2, shape=3),
        lambda: pm.InverseGamma("r", 3, 2, shape=3),
        lambda: pm.Uniform("r", 0, 4, shape=3),
    )
    mean = one_of(
        lambda: pm.Normal("m", shape=3),
        lambda: pm.Normal("m", pm.Normal("top"), tau=rate[0], shape=3),
        lambda: pm.TruncatedNormal("m", 0, 1, lower=-1, shape=3),
        lambda: pm.GaussianRandomWalk("m", init_dist=pm.Normal.dist(), shape=3),
    )
    p = one_of(lambda: pm.Beta("p", 2, 3, shape=3), lambda: pm.Uniform("p", 0.1, 1, shape=3))

    def location():
        m, data = spread(mean), rng.normal(size=n)
        return one_of(
            lambda: m,
            lambda: 2 - data * m,
            lambda: m * gate,
            lambda: rng.normal(size=(n, 3)) @ mean,
            lambda: m + spread(mean),
            lambda: m**2,
            lambda: m / spread(rate),
        )

    def positive():
        r, data = spread(rate), rng.uniform(0.5, 2, n)
        return one_of(
            lambda: r,
            lambda: r * data,
            lambda: 1 / r,
            lambda: r**0.5,
            lambda: r + 1,
            lambda: r * spread(p),
            lambda: pt.exp(spread(mean)),
        )

    def probability():
        q = spread(p)
        return one_of(
            lambda: q,
            lambda: 1 - q,
            lambda: q / 2,
            lambda: q * spread(p),
            lambda: pt.sigmoid(location()),
        )

    reals, counts = rng.uniform(0.2, 2, n), rng.integers(1, 4, n)
    for name in "abc"[: rng.integers(1, 4)]:
        one_of(
            lambda name=name: pm.Normal(name, location(), tau=positive(), observed=reals),
            lambda name=name: pm.LogNormal(name, location(), positive(), observed=reals),
            lambda name=name: pm.StudentT(name, 4, mu=location(), sigma=positive(), observed=reals),
            lambda name=name: pm.Poisson(name, positive(), observed=counts),
            lambda name=name: pm.Gamma(name, 2, positive(), observed=reals),
            lambda name=name: pm.Binomial(name, 4, probability(), observed=counts),
            lambda name=name: pm.Geometric(name, probability(), observed=counts),
            lambda name=name: pm.Bernoulli(name, probability() * gate, observed=counts == 1),
        )


@pytest.mark.parametrize(
    "seed", [*range(16), *(pytest.param(s, marks=pytest.mark.slow) for s in range(16, 200))]
)
def test_derived_conditionals_of_a_random_model(seed):
    rng = np.random.default_rng(seed)
    with pm.Model() as model:
        random_model(rng)
    structure = structure_of(model)
    logp = remove_value_transforms(model).compile_logp(mode=Mode("py", "fast_compile"))

    def truth(state):
        return logp({name: value.astype(model[name].dtype) for name, value in state.items()})

    state, other, _ = structure.probes()
    for name, variable in structure.variables.items():
        element = rng.integers(variable.size)
        changed = np.arange(variable.size).reshape(variable.shape) == element
        if variable.simplex:
            changed[:] = True
        moved = state | {name: np.where(changed, other[name], state[name])}
        expected = truth(moved) - truth(state)

        def change(site, density, variable=variable, name=name, changed=changed, moved=moved):
            flat, anchor = Flat(site.element, density, variable.shape), {site.anchor: other[name]}
            after, before = (
                structure.evaluate(flat, x, anchor)[changed].sum() for x in (moved, state)
            )
            return pytest.approx(after - before, rel=1e-6, abs=1e-6)

        site = Site(variable, structure.factors, anchored=True)
        if not variable.simplex:
            assert expected == change(site, site.density.expr), name
        site = structure.site(variable)
        if not variable.discrete and (conditional := attempt(conjugate, site)):
            found = change(site, conditional.log_kernel(site.value))
            # Without data, a uniform variable has no Normal mean.
            is_flat = str(conditional) == "truncated Normal" and np.isnan(found.expected)
            assert expected == found or is_flat, name
            assert (
                Conjugate.of(Conditional.full(structure, [variable])).form.family
                == conditional.family
            )

    block = [variable for variable in structure.variables.values() if is_unbounded(variable)]
    if block and (system := attempt(GaussianSystem, block, structure.factors)):
        moved = state | {variable.name: other[variable.name] for variable in block}
        found = quadratic(structure, system, moved) - quadratic(structure, system, state)
        assert found == pytest.approx(truth(moved) - truth(state), rel=1e-6, abs=1e-6)


def attempt(rule, *arguments):
    try:
        return rule(*arguments)
    except Declined:
        return None


def quadratic(structure, system, state):
    """The log density that a Gaussian system stands for, worked out densely."""
    at = at_state({structure.variables[name]: value for name, value in state.items()})
    values = system.assembly @ np.concatenate(
        [evaluate(at, w, *w.loops).ravel() for w in system.weights]
    )
    lower = np.zeros((system.size, system.size))
    lower[system.rows, np.repeat(np.arange(system.size), np.diff(system.starts))] = values[
        : system.rows.size
    ]
    x = np.zeros(system.size)
    for variable in system.variables:
        x[system.places(variable)] = state[variable.name]
    return values[system.rows.size :] @ x - x @ (lower + np.tril(lower, -1).T) @ x / 2


def test_a_scale_without_data_keeps_its_prior():
    with pm.Model():
        sd = pm.InverseGamma("sd", 3, 2, shape=2)
        pm.Normal("y", 0, sd[0], observed=Y)
        assert "rejection" in cs.plan()[0].conditional
        assert_distribution(run()["sd"][..., 1], stats.invgamma(3, scale=2))


def test_a_truncated_normal_a_million_deviations_out():
    with pm.Model():
        x = pm.Exponential("x", 1)
        pm.Normal("y", 1e-7 * x, 1, observed=0.0)
        assert cs.plan()[0].conditional == "truncated Normal"
        assert_distribution(run()["x"], stats.expon())
