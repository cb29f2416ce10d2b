"""Each distribution and function, against SciPy and NumPy."""

import numpy as np
import pymc as pm
import pytest
from agreement import assert_mean, run
from programs import evaluated, read
from scipy import linalg, special, stats

from custom_steps.bugs import distributions, functions

P, V = np.array([0.2, 0.5, 0.3]), np.array([0.7, -1.2, 2.5])
S = np.array([[2.0, 0.3, -0.4], [0.3, 1.0, 0.2], [-0.4, 0.2, 1.5]])
DATA = {"P": P, "V": V, "S": S, "cuts": [-0.5, 1.0], "M": np.arange(6.0).reshape(2, 3)}


def ordered(cdf):
    return stats.rv_discrete(values=([1, 2, 3], np.diff([0, *cdf(np.array([-0.8, 0.7])), 1])))


SCALARS = {
    "dbeta(2, 3.5)": stats.beta(2, 3.5),
    "dchisqr(3)": stats.chi2(3),
    "ddexp(1, 4)": stats.laplace(1, 1 / 4),
    "dexp(4)": stats.expon(scale=1 / 4),
    "df(5, 12)": stats.f(5, 12),
    "dgamma(2.5, 4)": stats.gamma(2.5, scale=1 / 4),
    "dgen.gamma(2, 3, 1.5)": stats.gengamma(2, 1.5, scale=1 / 3),
    "dlnorm(0.5, 4)": stats.lognorm(0.5, scale=np.exp(0.5)),
    "dlogis(1, 4)": stats.logistic(1, 1 / 4),
    "dnchisqr(3, 2)": stats.ncx2(3, 2),
    "dnorm(1, 4)": stats.norm(1, 0.5),
    "dpar(5, 2)": stats.pareto(5, scale=2),
    "dscaled.gamma(2, 3)": stats.f(3, 1, scale=1 / 4),
    "dt(1, 4, 6)": stats.t(6, 1, 0.5),
    "dunif(-1, 3)": stats.uniform(-1, 4),
    "dweib(1.5, 4)": stats.weibull_min(1.5, scale=4 ** (-1 / 1.5)),
    "dbern(0.3)": stats.bernoulli(0.3),
    "dbetabin(2, 3, 9)": stats.betabinom(9, 2, 3),
    "dbin(0.3, 9)": stats.binom(9, 0.3),
    "dcat(5 * P)": stats.rv_discrete(values=([1, 2, 3], P)),
    "dhyper(6, 8, 5, 2)": stats.nchypergeom_fisher(14, 6, 5, 2),
    "dnegbin(0.4, 2.5)": stats.nbinom(2.5, 0.4),
    "dpois(3.5)": stats.poisson(3.5),
    "dordered.logit(0.3, cuts)": ordered(special.expit),
    "dordered.probit(0.3, cuts)": ordered(special.ndtr),
}
OTHERS = {
    "dflat()": (1.5, 0.0),
    "dnormmix(V, P, 2 * P)": (0.4, np.log(P @ stats.norm.pdf(0.4, V, P**-0.5))),
    "ddirch(4 * P)": (P[::-1], stats.dirichlet(4 * P).logpdf(P[::-1])),
    "dmnorm(V, S)": (P, stats.multivariate_normal(V, linalg.inv(S)).logpdf(P)),
    "dmnorm.vcov(V, S)": (P, stats.multivariate_normal(V, S).logpdf(P)),
    "dmt(V, S, 4)": (P, stats.multivariate_t(V, linalg.inv(S), 4).logpdf(P)),
    "dmulti(2 * P, 6)": ([1, 5, 0], stats.multinomial(6, P).logpmf([1, 5, 0])),
    "dwish(S, 4)": (S @ S, stats.wishart(4, linalg.inv(S)).logpdf(S @ S)),
}


def log_density(law, x):
    return (
        law.logpmf(x)
        if hasattr(law, "logpmf") and not hasattr(law, "pdf")
        else (law.logpmf(x) if isinstance(law.dist, stats.rv_discrete) else law.logpdf(x))
    )


def test_every_distribution_is_listed():
    listed = {distributions.DISTRIBUTIONS[call.partition("(")[0]] for call in SCALARS | OTHERS}
    assert listed == set(distributions.DISTRIBUTIONS.values())


@pytest.mark.parametrize("call", SCALARS)
def test_a_scalar_density_and_its_draws(call):
    law, levels = SCALARS[call], [0.1, 0.5, 0.9]
    x = law.ppf(levels)
    model = read(f"for (i in 1:3) {{ x[i] ~ {call} }}", **DATA)
    assert evaluated(model, {"x": x})[0] == pytest.approx(log_density(law, x).sum())
    draws = pm.draw(model["x"], 2000, random_seed=1, mode="FAST_COMPILE")
    assert_mean((draws <= x)[None, :, :2], law.cdf(x[:2]))


@pytest.mark.parametrize("call", OTHERS)
def test_other_densities(call):
    x, expected = OTHERS[call]
    assert evaluated(read(f"x ~ {call}", **DATA), {"x": x})[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    "call", [x for x in SCALARS if not x.startswith(("dnch", "dord", "dbern"))]
)
def test_truncation(call):
    law = SCALARS[call]
    lower, x, upper = law.ppf([0.25, 0.5, 0.69])
    mass = law.cdf(upper) - law.cdf(lower - 1e-12)
    model = read(f"x ~ {call} T(lower, upper)", x=x, lower=lower, upper=upper, **DATA)
    assert evaluated(model, {})[0] == pytest.approx(log_density(law, x) - np.log(mass))


X = 0.35
EXPRESSIONS = {
    "-x^2 + 2^-x - 1 / 4 * x": -(X**2) + 2**-X - X / 4,
    "2^x^2 + pow(x, 3) + x**2": 2**X**2 + X**3 + X**2,
    "(x < 1) + 2 * (x <= 0) + 4 * (x > 0) + 8 * (x >= 1) + 16 * (x == x) + 32 * (x != x)": 21,
    "(x || 0 && 0) + 2 * (!x) + 4 * equals(x, 1) + 8 * step(0 * x)": 9,
    "ifelse(V * x > 0, V, 9)": [0.7, 9, 2.5],
    "c(round(x - 2.85), round(x + 2.15), trunc(-x - 2), dround(x + 1, 0))": [-2, 3, -2, 1],
    "c(abs(-x), exp(x), log(x), sqrt(x))": [X, np.exp(X), np.log(X), X**0.5],
    "c(logit(x), ilogit(x), probit(x), phi(x))": [
        f(X) for f in (special.logit, special.expit, special.ndtri, special.ndtr)
    ],
    "c(cloglog(x), icloglog(x))": [np.log(-np.log(1 - X)), 1 - np.exp(-np.exp(X))],
    "c(loggam(x), logfact(x))": special.gammaln([X, X + 1]),
    **{f"{f}(x)": getattr(np, f)(X) for f in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{
        f"a{f}(x) + arc{f}(x)": 2 * getattr(np, f"arc{f}")(X)
        for f in ("sin", "cos", "tan", "sinh", "tanh")
    },
    "acosh(1 + x) + arccosh(1 + x)": 2 * np.arccosh(1 + X),
    "c(sum(x, M), prod(V, x), max(x, V), min(x, V, 0), dsum(x, 1))": [
        15 + X,
        V.prod() * X,
        2.5,
        -1.2,
        1 + X,
    ],
    "c(mean(x * M), sd(x * V), inprod(x * V, P))": [2.5 * X, X * V.std(ddof=1), X * V @ P],
    "dinterval(x, cuts)": 1,
    "x * M %*% S": X * DATA["M"] @ S,
    "(x * V) %*% S %*% P": X * V @ S @ P,
    "t(x * M)": X * DATA["M"].T,
    "inverse(x * S)": linalg.inv(X * S),
    "mexp(x * S)": linalg.expm(X * S),
    "logdet(x * S)": np.log(linalg.det(X * S)),
    "c(sort(x * V), order(x * V), rank(c(2, x, 2)))": [*np.sort(X * V), 2, 1, 3, 2, 1, 3],
    "c(rank(x * V, 1), ranked(x * V, 1))": [2, -1.2 * X],
    "c(x * M)": X * DATA["M"].T.ravel(),
    "c(rep(x * cuts, 2), rep(x * V, c(1, 0, 2)))": X * np.array([-0.5, 1, -0.5, 1, 0.7, 2.5, 2.5]),
    "c(interp.lin(x, sort(V), P), interp.lin(9 + x, sort(V), P))": np.interp([X, 9], np.sort(V), P),
    "c(length(x * M), dim(M))": [6, 2, 3],
    "x * sum(1:3 - 1) + V[c(1, 3)]": 3 * X + V[[0, 2]],
    "0 * x * log(0 * x)": 0,
    "c(dnorm(x, 1, 4), pnorm(x, 1, 4), qnorm(x, 1, 4))": [
        f(X, 1, 0.5) for f in (stats.norm.pdf, stats.norm.cdf, stats.norm.ppf)
    ],
    "logdensity.mnorm(x * P, V, S)": stats.multivariate_normal(V, linalg.inv(S)).logpdf(X * P),
    **{
        f"q{call[1:]}".replace("(", "(x, "): SCALARS[call].ppf(X)
        for call in ("dweib(1.5, 4)", "df(5, 12)", "dgen.gamma(2, 3, 1.5)")
    },
}


def test_every_function_is_listed():
    names = {*functions._ELEMENTWISE, *functions._ON_ARRAYS, *functions.OF_SHAPES}
    assert not [name for name in names if not any(name in text for text in EXPRESSIONS)]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_a_function_of_data_and_of_a_variable(expression):
    for data in ({"x": X}, {}):
        model = read(f"x ~ dunif(0, 1)\n a <- {expression}", **DATA, **data)
        found = evaluated(model, {"x": X}, ["a"])[1]["a"]
        np.testing.assert_allclose(found, EXPRESSIONS[expression], rtol=1e-7)
        assert found.shape == np.shape(EXPRESSIONS[expression])


MAP = {"adj": [2, 3, 1, 3, 1, 2, 6, 5], "num": [2, 2, 2, 0, 1, 1], "w": [1, 2, 1, 3, 2, 3, 4, 4]}


def test_the_constant_of_an_autoregression_on_islands():
    model = read("b[1:6] ~ car.normal(adj[], w[], num[], 2.5)", **MAP)
    weights = linalg.block_diag([[0, 1, 2], [1, 0, 3], [2, 3, 0]], [[0, 4], [4, 0]])
    covariance = linalg.pinv(2.5 * (np.diag(weights.sum(0)) - weights))
    b, (variable,) = np.array([0.3, -0.5, 0.2, 1, -1]), model.free_RVs
    found, values = evaluated(model, {variable.name: b}, ["b"])
    assert found == pytest.approx(
        stats.multivariate_normal(cov=covariance, allow_singular=True).logpdf(b)
    )
    np.testing.assert_array_equal(values["b"], np.insert(b, 3, 0))


def test_an_autoregression_leaves_the_prior_of_its_precision_alone():
    text = "tau ~ dgamma(6, 3)\n b[1:3] ~ car.normal(adj[], w[], num[], tau)"
    with read(text, adj=[2, 1, 3, 2], w=[1] * 4, num=[1, 2, 1]):
        posterior = run()
    assert_mean(posterior["tau"], 2)
    assert_mean(posterior["tau"] * (posterior["b"][..., 0] - posterior["b"][..., 1]) ** 2, 1)
    np.testing.assert_allclose(posterior["b"].sum("b_dim_0"), 0, atol=1e-9)
