"""Microarray data, all genes together.

A hierarchy lets thousands of genes share what they say about levels, differences and precisions.
The exercise's priors give no posterior, so proper ones are the default. The bundled data sets are
stand-ins for the course's, taken from the leukaemia study of Golub et al. (1999).
"""

from functools import cache

import _microarray as microarray
import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

import custom_steps as cs
from custom_steps import views

exercise = "TMA4300 exercise 2: toy example, Ising model, microarray data"
HYPER = ("mu", "rho", "m", "r", "alpha", "beta")
# The shape and rate of the gamma prior on rho and r, then the prior means of alpha and beta.
PRIORS = {
    "weak": (1, 0.01, 100, 10_000),
    "vague": (0.1, 0.0001, 1000, 1_000_000),
    "firm": (2, 0.5, 3, 10),
    "stated": (0, 0, np.inf, np.inf),
}


def hyperpriors(prior):
    if prior not in PRIORS:
        raise ValueError(f"prior must be one of {', '.join(PRIORS)}, not {prior!r}")
    if prior == "stated":
        rho, r, alpha, beta = map(pm.HalfFlat, ("rho", "r", "alpha", "beta"))
        pm.Potential("reciprocal_priors", -pm.math.log(rho) - pm.math.log(r))
        return rho, r, alpha, beta
    shape, rate, alpha, beta = PRIORS[prior]
    precisions = [pm.Gamma(name, shape, rate) for name in ("rho", "r")]
    return *precisions, pm.Exponential("alpha", 1 / alpha), pm.Exponential("beta", 1 / beta)


def model(data, prior="weak", genes="all"):
    if genes != "all":
        if not isinstance(genes, int) or genes < 3:
            raise ValueError(f"genes must be 'all' or a whole number of at least 3, not {genes!r}")
        data = data.first(genes)
    with pm.Model(coords={"gene": data.x.index}) as model:
        mu, m = pm.Flat("mu"), pm.Flat("m")
        rho, r, alpha, beta = hyperpriors(prior)
        nu = pm.Normal("nu", mu, tau=rho, dims="gene")
        delta = pm.Normal("delta", m, tau=r, dims="gene")
        tau = pm.Gamma("tau", alpha**2 / beta, alpha / beta, dims="gene")
        microarray.observe(nu, delta, tau, *data, dims=["gene"])
    return model


def gibbs(model, prior):
    mu, rho, m, r, alpha, beta = (model[name] for name in HYPER)
    count, (shape, rate, *_) = len(model.coords["gene"]), PRIORS[prior]
    steps = microarray.gene_steps(model, (mu, rho), (m, r), (alpha**2 / beta, alpha / beta))
    for values, mean, precision in ((model.nu, mu, rho), (model.delta, m, r)):
        squares = ((values - mean) ** 2).sum()
        steps += [
            cs.Gibbs(mean, pm.Normal.dist(values.mean(), tau=count * precision)),
            cs.Gibbs(precision, pm.Gamma.dist(shape + count / 2, rate + squares / 2)),
        ]
    return [*steps, cs.Multiplicative(alpha), cs.Multiplicative(beta)]


def caveat(prior):
    stated = "The stated priors give no posterior: whatever the checks say, this estimates nothing."
    return stated if prior == "stated" else ""


@cache
def genes_of(run):
    """A row per gene: its posterior here, and its exact posterior when taken alone."""

    def alone(x, y):
        fit = microarray.alone(x, y)
        mean = fit.weight @ fit.mean[:, 1]
        variance = fit.weight @ (fit.sd[:, 1] ** 2 + (fit.mean[:, 1] - mean) ** 2)
        return mean, variance**0.5, fit.chance_positive(1)

    table = run.frame("delta").set_index("gene")
    table["P(delta > 0)"] = (run.posterior["delta"] > 0).mean(("chain", "draw"))
    pairs = zip(*(group.to_numpy() for group in run.data.first(len(table))), strict=True)
    table[["mean alone", "sd alone", "P alone"]] = [alone(x, y) for x, y in pairs]
    return table


def ranked(run):
    table = run.frame("delta").set_index("gene")
    table["mean / sd"] = table["mean"] / table["sd"]
    return table.sort_values("mean / sd", key=abs, ascending=False).head(15)


def miss(estimates, data):
    """The root mean square error against the patients that the second stand-in leaves out."""
    x, y = (group.iloc[:, microarray.SUBSET :].mean(axis=1) for group in data)
    return np.sqrt(np.mean((estimates - (x - y) / 2) ** 2))


def plateau(main):
    """The likelihood of r from ten genes' differences, with tau and m at their posterior means."""
    x, y = main.data.first(10)
    tau = main.posterior["tau"].mean(("chain", "draw"))[:10].to_numpy()
    noise = (1 / x.count(axis=1) + 1 / y.count(axis=1)) / (4 * tau)
    half_gap, r = (x.mean(axis=1) - y.mean(axis=1)) / 2, np.geomspace(0.1, 1e5, 100)
    log = [stats.norm.logpdf(half_gap, main["m"].mean, (noise + 1 / at) ** 0.5) for at in r]
    log = np.nansum(log, axis=1)
    return pd.DataFrame({"r": r, "log likelihood, less its maximum": log - log.max()})


def sensitivity(priors):
    def row(run):
        medians = {name: run[name].median for name in ("rho", "r", "alpha", "beta")}
        first = run.posterior["delta"].isel(gene=0)
        gene = {"delta of gene 1": float(first.mean()), "its sd": float(first.std())}
        return pd.DataFrame([medians | gene | {"verdict": run.diagnosis.verdict}])

    return priors.stack(row)


def shrinkage(source):
    caption = "Each gene's posterior mean of delta. On the dotted line nothing is shrunk."
    options = {"reference": "diagonal", "ylabel": "mean in the hierarchy", "caption": caption}
    return views.chart(source, x="mean alone", points="mean", **options)


read, datasets = microarray.read, microarray.datasets
samplers = {"gibbs": gibbs}
answers = list(HYPER)
starts = {"ones": dict.fromkeys(("rho", "r", "alpha", "beta"), 1.0)}
defaults = {"draws": 500, "start": "ones"}
effort = {"gibbs": {"thin": 10}}
comparison = {"genes": 100, "draws": 750, "tune": 500}

compared = {"prior": ["weak", "vague", "firm"], "sampler": "gibbs", "var_names": (*HYPER, "delta")}
sweeps = {
    "second": cs.sweep(data="stand-in 2", sampler="gibbs", thin=40),
    "priors": cs.sweep(genes="all", **compared) + cs.sweep(genes=10, thin=500, **compared),
}
show = {
    "levelling": views.chart(
        plateau,
        x="r",
        lines="log likelihood, less its maximum",
        log="x",
        caption="The likelihood of r from the first ten genes, with tau and m held fixed.",
    ),
    "first_shrinkage": shrinkage(lambda main: genes_of(main)),
    "first_three": views.table(lambda main: genes_of(main).head(3)),
    "first_ranked": views.table(lambda main: ranked(main), caption="The leading genes' delta."),
    "second_table": views.estimates(of="second"),
    "second_traces": views.traces("beta", of="second", caption="The second stand-in."),
    "second_shrinkage": shrinkage(lambda second: genes_of(second[0])),
    "second_three": views.table(lambda second: genes_of(second[0]).head(3)),
    "second_ranked": views.table(lambda second: ranked(second[0]).head(5)),
    "prior_table": views.table(sensitivity, caption="Posterior medians of the hyperparameters."),
}
