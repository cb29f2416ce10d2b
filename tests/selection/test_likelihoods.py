"""Likelihoods with latent variables summed out, against formulas and against refits."""

import itertools

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from agreement import NOISE, UNIFORMS, grid
from scipy import special, stats

import custom_steps as cs

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")

VISITS = 1.0 * (UNIFORMS[:120].reshape(30, 4) < 0.5 * (UNIFORMS[120:150, None] < 0.6))
SHARES = np.array([0.2, 0.5, 0.9])


def summed(names, **draws):
    """The terms at some values, as if those were a chain's draws."""
    trace = az.from_dict({"posterior": {name: np.array([x]) for name, x in draws.items()}})
    (terms,) = cs.compute_log_likelihood(trace, names)["log_likelihood"].values()
    return terms[0]


def occupancy(y):
    with pm.Model(coords={"site": [f"s{k}" for k in range(len(y))], "visit": range(4)}) as model:
        z = pm.Bernoulli("z", pm.Beta("psi", 1, 1), dims="site")
        pm.Bernoulli("y", z[:, None] * pm.Beta("p", 1, 1), observed=y, dims=("site", "visit"))
    return model


def of_sites(y, psi, p):
    seen, missed = np.nansum(y, axis=1), np.nansum(1 - y, axis=1)
    psi, p = psi[:, None], p[:, None]
    return np.log(psi * p**seen * (1 - p) ** missed + (1 - psi) * (seen == 0))


@pytest.mark.parametrize("case", ["whole", "gaps", "all seen"])
def test_one_term_for_each_site(case):
    y, kept = VISITS.copy(), np.arange(30)
    if case == "gaps":
        y[UNIFORMS[200:320].reshape(30, 4) < 0.2], y[3] = np.nan, np.nan
        kept = np.flatnonzero(~np.isnan(y).all(axis=1))
    if case == "all seen":
        y[:, 0] = 1
    with occupancy(y):
        terms = summed(["z"], psi=SHARES, p=SHARES[::-1])
    assert list(terms["site"]) == [f"s{k}" for k in kept]
    np.testing.assert_allclose(terms, of_sites(y, SHARES, SHARES[::-1])[:, kept])


def assert_loo_matches_refits(trace, each, log_prior):
    """`each` has the log likelihood of each unit (columns) on a grid (rows)."""
    whole = each.sum(axis=1) + log_prior
    refits = special.logsumexp(whole) - special.logsumexp(whole[:, None] - each, axis=0)
    (terms,) = trace["log_likelihood"].values()
    inverse = np.exp(-terms.values)
    ess = [az.ess(inverse[..., k], method="mean") for k in range(refits.size)]
    errors = inverse.std(axis=(0, 1)) / inverse.mean(axis=(0, 1)) / np.sqrt(ess)
    assert (abs(az.loo(trace, pointwise=True).elpd_i - refits) < 4.75 * errors).all()


def test_loo_of_sites_matches_refits():
    with occupancy(VISITS):
        trace = cs.sample(5000, var_names=["psi", "p"], random_seed=1, progressbar=False)
        cs.compute_log_likelihood(trace, sum_out=["z"])
    assert_loo_matches_refits(trace, of_sites(VISITS, *grid((0, 1), (0, 1), points=200)), 0)


def test_loo_of_groups_matches_refits_and_feeds_compare():
    y, traces = 1.5 * NOISE[0, :15, None] + NOISE[1:, :15].T, {}
    for name, scale in ("wide", 2), ("narrow", 0.05):
        with pm.Model():
            u = pm.Normal("u", pm.Normal("mu", 0, 3), pm.HalfNormal("tau", scale), shape=15)
            pm.Normal("y", u[:, None], 1, observed=y)
            trace = cs.sample(5000, random_seed=1, progressbar=False)
            traces[name] = cs.compute_log_likelihood(trace, "u")
    mu, tau = grid((-4, 4), (0, 7), points=150)
    each = stats.norm.logpdf(y.mean(axis=1), mu[:, None], np.sqrt(tau[:, None] ** 2 + 1 / 3))
    each += -1.5 * y.var(axis=1) - np.log(2 * np.pi * 3**0.5)
    log_prior = stats.norm.logpdf(mu, 0, 3) + stats.norm.logpdf(tau, 0, 2)
    assert_loo_matches_refits(traces["wide"], each, log_prior)
    assert az.compare(traces).index[0] == "wide"


def test_a_mixtures_labels():
    y, mu = 2 * NOISE[0, :9], np.array([[-1, 0, 2], [0, 1, 40]])
    with pm.Model():
        z = pm.Categorical("z", pm.Dirichlet("w", np.ones(3)), shape=9)
        pm.Normal("y", pm.Normal("mu", shape=3)[z], 0.7, observed=y)
        terms = summed(["z"], w=[SHARES / 1.6] * 2, mu=mu)
    each = stats.norm.logpdf(y[:, None], mu[:, None], 0.7)
    np.testing.assert_allclose(terms, special.logsumexp(each, axis=-1, b=SHARES / 1.6))


@pytest.mark.parametrize(
    "labels",
    [
        lambda: pm.Bernoulli("z", 0.5, shape=6),
        lambda: pm.DiscreteUniform("z", 0, 1, shape=6),
        lambda: pm.Categorical("z", [0.5, 0.5], shape=6),
        lambda: cs.MarkovChain("z", [0.5, 0.5], np.full((2, 2), 0.5), shape=(6, 1))[:, 0],
    ],
)
def test_labels_whose_values_are_equally_likely(labels):
    y = NOISE[0, :6]
    with pm.Model():
        pm.Normal("y", labels() * pm.Normal("mu"), observed=y)
        terms = summed(["z"], mu=[2.0])
    np.testing.assert_allclose(terms[0], np.log((stats.norm.pdf(y) + stats.norm.pdf(y, 2)) / 2))


def test_a_trace_that_has_been_reordered_and_cut():
    with pm.Model(coords={"class": ["a", "b"]}):
        mu = pm.Normal("mu", [-1, 1], dims="class")
        pm.Normal("y", mu[pm.Bernoulli("z", 0.2, shape=6)], observed=NOISE[0, :6])
        trace = cs.sample(20, random_seed=1, progressbar=False, compute_convergence_checks=False)
        cut = xr.DataTree.from_dict(
            {"posterior": trace.posterior.sel({"class": ["b", "a"], "chain": 1})}
        )
        whole, part = (cs.compute_log_likelihood(x, "z").log_likelihood["y"] for x in (trace, cut))
    xr.testing.assert_allclose(part, whole.sel(chain=[1]))


def test_a_bugs_node_by_its_own_name(tmp_path):
    (path := tmp_path / "survival.bug").write_text(
        """model {
          phi ~ dunif(0, 1)
          for (i in 1:2) {
            z[i, 1] ~ dbern(0.5)
            for (t in 2:3) { z[i, t] ~ dbern(phi * z[i, t - 1]) }
            for (t in 1:3) { y[i, t] ~ dbern(0.6 * z[i, t]) }
          }
        }"""
    )
    with cs.read_bugs(path, {"y": [[1, 0, 1], [0, 1, 0]]}):
        terms = summed(["z"], phi=[0.7])
    exact = 0.5 * 0.6 * 0.4 * 0.7 * np.array([0.7 * 0.6, 0.7 * 0.4 + 0.3])
    np.testing.assert_allclose(terms[0], np.log(exact))


def test_hidden_chains_with_two_kinds_of_data():
    y, counts = NOISE[:, :5].copy(), (3 * UNIFORMS[:20].reshape(4, 5)).astype(int)
    y[1], counts[1] = y[0], counts[0]  # Equal animals share their work.
    moves = np.array([[0.9, 0.1], [0.3, 0.7]])
    with pm.Model():
        z = cs.MarkovChain("z", [0.4, 0.6], pm.Dirichlet("moves", np.ones((2, 2))), shape=(4, 5))
        pm.Normal("y", z, 1, observed=y)
        pm.Poisson("counts", 1 + z, observed=counts)
        terms = summed(["z"], moves=[moves])
    paths = np.array(list(itertools.product([0, 1], repeat=5)))[:, None]
    logs = (stats.norm.logpdf(y, paths) + stats.poisson.logpmf(counts, 1 + paths)).sum(axis=-1)
    prior = np.where(paths[..., 0], 0.6, 0.4) * moves[paths[..., :-1], paths[..., 1:]].prod(axis=-1)
    assert terms.name == "y+counts"
    np.testing.assert_allclose(terms[0], special.logsumexp(logs, axis=0, b=prior))


def test_intercepts_and_slopes_in_rows_of_any_order():
    group, x, y = np.array([2, 0, 2, 1, 0, 2, 1]), NOISE[0, :7], NOISE[1, :7]
    with pm.Model(coords={"group": list("abcd")}):
        a, b = pm.Normal("a", 1, pm.HalfNormal("s"), dims="group"), pm.Normal("b", dims="group")
        pm.Normal("y", a[group] + b[group] * x, 0.5, observed=y)
        terms = summed(["a", "b"], s=SHARES)
    assert list(terms["group"]) == list("cab")
    for (draw, s), (k, label) in itertools.product(enumerate(SHARES), enumerate("abc")):
        own = x[group == k]
        spread = s**2 + np.outer(own, own) + 0.25 * np.eye(own.size)
        exact = stats.multivariate_normal(np.ones(own.size), spread).logpdf(y[group == k])
        assert terms.sel(group=label)[draw] == pytest.approx(exact)


COUNTS = np.array([[0, 3, 2], [4, 1, 0], [5, 0, 0]])
Y, A = COUNTS[0], SHARES[:, None]
CONJUGATES = {
    "gamma": (
        lambda a: pm.Poisson("y", 2 * pm.Gamma("u", a, 3, shape=3), observed=Y),
        stats.nbinom.logpmf(Y, A, 0.6),
    ),
    "beta": (
        lambda a: pm.Binomial("y", 5, pm.Beta("u", a, 2, shape=3), observed=Y),
        stats.betabinom.logpmf(Y, 5, A, 2),
    ),
    "variance": (
        lambda a: pm.Normal("y", 0, pm.InverseGamma("u", a, a, shape=3) ** 0.5, observed=Y),
        stats.t.logpdf(Y, 2 * A),
    ),
    "sd": (
        lambda a: pm.HalfNormal("y", 1 / pm.HalfNormal("u", a, shape=3), observed=Y + 1),
        stats.halfcauchy.logpdf(Y + 1, scale=1 / A),
    ),
    "lognormal": (
        lambda a: pm.Normal("y", np.log(pm.LogNormal("u", a, 1, shape=3)), 1, observed=Y),
        stats.norm.logpdf(Y, A, 2**0.5),
    ),
    "dirichlet": (
        lambda a: pm.Multinomial("y", 5, pm.Dirichlet("u", a * np.ones((3, 3))), observed=COUNTS),
        [stats.dirichlet_multinomial.logpmf(COUNTS, np.full(3, a), 5) for a in SHARES],
    ),
}


@pytest.mark.parametrize("name", CONJUGATES)
def test_conjugate_effects(name):
    declare, exact = CONJUGATES[name]
    with pm.Model():
        declare(pm.HalfNormal("a"))
        np.testing.assert_allclose(summed(["u"], a=SHARES), exact)


def test_missing_parts_of_multivariate_rows_are_left_out():
    y, spread = NOISE[:3, :2].copy(), np.array([[1, 0.6], [0.6, 1]])
    y[1, 0] = np.nan
    with pm.Model():
        u = pm.Normal("u", pm.Normal("mu"), shape=3)
        pm.MvNormal("y", u[:, None] * np.ones(2), spread, observed=y)
        terms = summed(["u"], mu=[0.5])
    exact = stats.multivariate_normal([0.5, 0.5], spread + 1).logpdf(np.nan_to_num(y))
    exact[1] = stats.norm.logpdf(y[1, 1], 0.5, 2**0.5)
    np.testing.assert_allclose(terms[0], exact)


def test_other_data_keep_their_own_terms():
    with occupancy(VISITS) as model:
        pm.Binomial("trial", 10, model.p, observed=[4, 6])
        trace = cs.sample(20, random_seed=1, progressbar=False, compute_convergence_checks=False)
        expected = pm.stats.compute_log_likelihood(trace.copy(), progressbar=False).log_likelihood
        plain = cs.compute_log_likelihood(trace.copy())["log_likelihood"]
        xr.testing.assert_allclose(plain.dataset, expected.dataset, rtol=1e-12, atol=0)
        del trace["posterior"]["z"]
        terms = cs.compute_log_likelihood(trace, ["z"])["log_likelihood"]
    xr.testing.assert_allclose(terms["trial"], expected["trial"])
    assert terms["y"].dims == ("chain", "draw", "site")


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda a: pm.Poisson("y", np.exp(pm.Normal("u", a, shape=3)), observed=Y), "not Gaussian"),
        (lambda a: pm.Bernoulli("y", logit_p=pm.Normal("u", a), observed=1), "not Gaussian"),
        (lambda a: pm.Binomial("y", pm.Poisson("u", 9, shape=3), a, observed=Y), "too many values"),
        (lambda a: pm.Normal("y", pm.HalfNormal("u", a), observed=1), "exactly"),
        (
            lambda a: pm.Normal("y", pm.Normal("w", pm.Normal("u", a)), observed=1),
            "add it to sum_out",
        ),
        (lambda a: pm.Potential("y", -(pm.Normal("u", a) ** 2)), "y reads it and is a Potential"),
        (lambda a: pm.Normal("y", pm.Flat("u") + a, observed=1), "constant is unknown"),
        (lambda a: pm.Normal("y", pm.Normal("other", a), observed=1), "sum_out names u"),
        (lambda a: pm.Normal("y", pm.Normal("u", pm.Normal("b")), a, observed=1), "needs b"),
        (lambda a: pm.Normal("y", pm.Normal("u"), a - 0.5, observed=1), "values of a"),
    ],
)
def test_what_cannot_be_summed_is_refused(declare, words):
    with pm.Model():
        declare(pm.Uniform("a"))
        with pytest.raises(ValueError, match=words):
            summed(["u"], a=SHARES)
