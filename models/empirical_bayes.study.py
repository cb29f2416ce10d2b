"""The Bayes estimator by quadrature, and its estimate from simulated histories."""

import numpy as np
import pandas as pd
from scipy import integrate, stats

import custom_steps as cs
from custom_steps import views

exercise = "Assignment 8: blood types, a party, empirical Bayes"
SCIPY_PRIORS = {"inverse_gamma": stats.invgamma(3, scale=4), "gamma": stats.gamma(3, scale=1 / 2)}


def bayes(x, prior):
    """The Bayes estimator (1 - M) / m, with both marginals by quadrature over the prior."""

    def marginal(function):
        density = SCIPY_PRIORS[prior].pdf
        return integrate.quad_vec(lambda t: function(x, scale=t) * density(t), 0, np.inf)[0]

    return marginal(stats.expon.sf) / marginal(stats.expon.pdf)


def empirical_bayes(x, past):
    """The same ratio from past observations alone. The density is smoothed on the log scale."""
    survival = (past > x[:, None]).mean(axis=1)
    return survival / (stats.gaussian_kde(np.log(past))(np.log(x)) / x)


def simulate(n, prior, rng):
    return rng.exponential(SCIPY_PRIORS[prior].rvs(n, random_state=rng))


def exact(data, prior):
    return {"theta": bayes(data, prior)}


def identity(data):
    ratios = {t: stats.expon.sf(data, scale=t) / stats.expon.pdf(data, scale=t) for t in (0.3, 4)}
    columns = {f"(1 - F) / f at theta = {theta}": ratio for theta, ratio in ratios.items()}
    return pd.DataFrame({"x": data} | columns)


def curves(prior, rng):
    x = np.linspace(0.1, 8, 80)
    lines = {"x": x, "Bayes": bayes(x, prior)}
    return pd.concat(
        pd.DataFrame(lines | {"n": n, "empirical": empirical_bayes(x, simulate(n, prior, rng))})
        for n in (100, 3000, 100_000)
    )


def errors(data, prior, rng):
    target = bayes(data, prior)

    def rmse(n):
        estimates = [empirical_bayes(data, simulate(n, prior, rng)) for _ in range(50)]
        return np.sqrt(np.mean((estimates - target) ** 2, axis=0))

    sizes = [100, 1000, 10_000, 100_000]
    return pd.concat(pd.DataFrame({"n": n, "x": data, "error": rmse(n)}) for n in sizes)


answers = ["theta"]


defaults = {"draws": 5000, "thin": 10}


comparison = {"draws": 4000, "tune": 500}

grids = {"priors": cs.grid(prior=list(SCIPY_PRIORS))}
show = {
    "identity_table": views.table(identity, caption="The ratio does not depend on x."),
    "prior_table": views.estimates(
        of="priors",
        columns=["mean", "mcse", "exact", "error"],
        caption="Posterior means by sampling. The exact column is (1 - M) / m, by quadrature.",
    ),
    "curve_chart": views.chart(
        curves,
        x="x",
        lines=["Bayes", "empirical"],
        panels="n",
        ylabel="estimate of theta",
        caption="The estimator from one simulated history of each length n.",
    ),
    "error_chart": views.chart(
        errors,
        x="n",
        lines="error",
        by="x",
        log="xy",
        ylabel="root mean square error",
        caption="Distance from the Bayes estimator, over 50 simulated histories of each length.",
    ),
}
