"""Models of simulated data whose evidence is known, by a formula or by quadrature.

With `summed`, a model has its labels summed out by hand, which is the form that suits SMC.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import integrate, special, stats

import custom_steps as cs


@dataclass(frozen=True)
class Case:
    model: Callable[..., pm.Model]
    exact: Callable[[], float]


def regression() -> Case:
    rng = np.random.default_rng(1)
    x = rng.normal(size=(100, 5))
    y = x @ [1, -0.5, 0, 0.3, 2] + rng.normal(size=100)

    def model(summed: bool = False) -> pm.Model:
        with pm.Model() as model:
            variance = pm.InverseGamma("variance", 2, 2)
            beta = pm.Normal("beta", 0, 3 * variance**0.5, shape=5)
            pm.Normal("y", x @ beta, variance**0.5, observed=y)
        return model

    spread = np.eye(100) + 9 * x @ x.T
    return Case(model, lambda: stats.multivariate_t(shape=spread, df=4).logpdf(y))


def mixture() -> Case:
    rng = np.random.default_rng(2)
    y = rng.normal(np.where(rng.random(60) < 0.3, -2, 2))

    def model(summed: bool = False) -> pm.Model:
        with pm.Model() as model:
            w, mu = pm.Dirichlet("w", np.ones(2)), pm.Normal("mu", 0, 3, shape=2)
            if summed:
                pm.NormalMixture("y", w, mu, 1, observed=y)
            else:
                pm.Normal("y", mu[pm.Categorical("z", w, shape=y.size)], 1, observed=y)
        return model

    def likelihood(w: float, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.log(w * first + (1 - w) * second).sum(axis=0)

    return Case(model, lambda: _over_a_share_and_two_means(y, likelihood))


def hidden_markov() -> Case:
    rng = np.random.default_rng(3)
    y = rng.normal(np.cumsum(rng.random(60) < 0.15) % 2 * 3 - 1.5)

    def forward(stay, first, second, so_far):  # The two states' joint weights with the data.
        zero, one = so_far
        return (stay * zero + (1 - stay) * one) * first, (stay * one + (1 - stay) * zero) * second

    def model(summed: bool = False) -> pm.Model:
        with pm.Model() as model:
            stay, mu = pm.Beta("stay", 1, 1), pm.Normal("mu", 0, 3, shape=2)
            moves = pt.stack([[stay, 1 - stay], [1 - stay, stay]])
            if summed:
                last = pytensor.scan(
                    lambda each, before, log_moves: each + pt.logsumexp(before + log_moves, axis=1),
                    pm.logp(pm.Normal.dist(mu), y[:, None]),
                    pt.constant(np.log([0.5, 0.5])),
                    pt.log(moves),
                    return_updates=False,
                )[-1]
                pm.Potential("y", pt.logsumexp(last))
            else:
                z = cs.MarkovChain("z", [0.5, 0.5], moves, shape=y.size)
                pm.Normal("y", mu[z], 1, observed=y)
        return model

    def likelihood(stay: float, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        weights = 0.5, 0.5
        for first, second in zip(firsts, seconds, strict=True):
            weights = forward(stay, first, second, weights)
        return np.log(sum(weights) + np.finfo(float).tiny)

    return Case(model, lambda: _over_a_share_and_two_means(y, likelihood))


def _over_a_share_and_two_means(y: np.ndarray, log_likelihood: Callable[..., np.ndarray]) -> float:
    """The likelihood is a polynomial in the share, so Gauss's rule is exact for that."""
    shares, weights = special.roots_sh_legendre(y.size // 2 + 1)
    means, step = np.linspace(-6, 6, 101, retstep=True)
    each, prior = stats.norm.pdf(y[:, None], means), stats.norm.logpdf(means, 0, 3) + np.log(step)
    logs = np.array([log_likelihood(w, each[:, :, None], each[:, None]) for w in shares])
    return special.logsumexp(logs + prior + prior[:, None] + np.log(weights)[:, None, None])


def occupancy() -> Case:
    rng, sites, visits = np.random.default_rng(4), 100, 4
    y = rng.binomial(visits, 0.4 * (rng.random(sites) < 0.6))

    def model(summed: bool = False) -> pm.Model:
        with pm.Model() as model:
            psi, p = pm.Beta("psi", 1, 1), pm.Beta("p", 1, 1)
            if summed:
                pm.ZeroInflatedBinomial("y", psi, visits, p, observed=y)
            else:
                pm.Binomial("y", visits, p * pm.Bernoulli("z", psi, shape=sites), observed=y)
        return model

    def exact() -> float:
        seen = np.count_nonzero(y)
        occupied = np.arange(seen, sites + 1)
        terms = special.betaln(1 + occupied, 1 + sites - occupied)
        terms += special.betaln(1 + y.sum(), 1 + visits * occupied - y.sum())
        ways = special.comb(sites - seen, occupied - seen)
        return special.logsumexp(terms, b=ways) + np.log(special.comb(visits, y)).sum()

    return Case(model, exact)


def logistic() -> Case:
    rng = np.random.default_rng(5)
    x = rng.normal(size=200)
    y = 1 * (rng.random(200) < special.expit(0.5 + x))

    def model(summed: bool = False) -> pm.Model:
        with pm.Model() as model:
            a, b = pm.Normal("a", 0, 5), pm.Normal("b", 0, 5)
            pm.Bernoulli("y", logit_p=a + b * x, observed=y)
        return model

    def exact() -> float:
        values, step = np.linspace(-2, 3, 101, retstep=True)
        a, b = np.meshgrid(values, values)
        logs = special.log_expit((2 * y - 1) * (a[..., None] + b[..., None] * x)).sum(axis=-1)
        return special.logsumexp(logs + stats.norm.logpdf([a, b], 0, 5).sum(axis=0), b=step**2)

    return Case(model, exact)


def hierarchy() -> Case:
    rng, groups = np.random.default_rng(6), 12
    y = rng.normal(rng.normal(1, 1.5, groups))

    def model(summed: bool = False) -> pm.Model:
        with pm.Model() as model:
            mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 2)
            pm.Normal("y", mu + tau * pm.Normal("effect", shape=groups), 1, observed=y)
        return model

    def density(tau: float) -> float:
        spread = 25 + (1 + tau**2) * np.eye(groups)
        return stats.multivariate_normal(cov=spread).pdf(y) * stats.halfnorm.pdf(tau, scale=2)

    return Case(model, lambda: np.log(integrate.quad(density, 0, 20, epsabs=0)[0]))


CASES = {
    x.__name__: x for x in (regression, mixture, hidden_markov, occupancy, logistic, hierarchy)
}
