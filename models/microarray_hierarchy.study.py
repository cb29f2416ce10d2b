"""What the hierarchy does to each gene, beside the gene taken alone, and how the priors matter."""

from functools import cache

import numpy as np
import pandas as pd
from _linear_exact import one_gene
from _microarray import SUBSET
from scipy import stats

import custom_steps as cs
from custom_steps import views

exercise = "TMA4300 exercise 2: toy example, Ising model, microarray data"
HYPER = ("mu", "rho", "m", "r", "alpha", "beta")


def caveat(prior):
    stated = "The stated priors give no posterior: whatever the checks say, this estimates nothing."
    return stated if prior == "stated" else ""


@cache
def genes_of(run):
    """A row per gene: its posterior here, and its exact posterior when taken alone."""

    def alone(x, y):
        fit = one_gene(x, y)
        mean = fit.weight @ fit.mean[:, 1]
        variance = fit.weight @ (fit.sd[:, 1] ** 2 + (fit.mean[:, 1] - mean) ** 2)
        return mean, variance**0.5, fit.chance_positive(1)

    table = run.frame("delta").set_index("gene")
    table["P(delta > 0)"] = (run.posterior["delta"] > 0).mean(("chain", "draw"))
    pairs = zip(*(group.to_numpy() for group in run.data.first(len(table))), strict=True)
    table[["mean alone", "sd alone", "P alone"]] = [alone(x, y) for x, y in pairs]
    return table


def beside_alone(run):
    """The genes of problem C, with a row for each model."""
    rows = []
    for number, (_, gene) in enumerate(genes_of(run).head(3).iterrows(), 1):
        alone = one_gene(*run.data.gene(number))
        delta, tau = alone.coefficient(1), run.posterior["tau"][..., number - 1]
        interval = delta.quantile(0.025), delta.quantile(0.975)
        exact = delta.mean, delta.sd, *interval, gene["P alone"], alone.weight @ alone.tau
        sampled = gene[["mean", "sd", "lower", "upper", "P(delta > 0)"]]
        rows += [(number, "alone", *exact), (number, "hierarchy", *sampled, float(tau.mean()))]
    columns = ["gene", "model", "delta", "sd", "lower", "upper", "P(delta > 0)", "tau"]
    return pd.DataFrame(rows, columns=columns).round(3)


def conclusion(alone, joint):
    """Say whether the two models agree that a gene's groups differ."""
    return {
        (True, True): "Both intervals leave out zero, so both models find a difference.",
        (True, False): "Alone it seemed to differ, but its interval now holds zero.",
        (False, True): "Only the hierarchy's interval leaves out zero.",
        (False, False): "Both intervals hold zero, so neither model finds a difference.",
    }[alone["lower"] * alone["upper"] > 0, joint["lower"] * joint["upper"] > 0]


def three_genes(source):
    caption = "Posterior means of delta and tau, and delta's spread. A gene alone is exact."
    return views.table(source, caption=caption)


def ranked(run):
    table = run.frame("delta").set_index("gene")
    table["mean / sd"] = table["mean"] / table["sd"]
    return table.sort_values("mean / sd", key=abs, ascending=False).head(15)


def miss(estimates, data):
    """The root mean square error against the patients that the second stand-in leaves out."""
    x, y = (group.iloc[:, SUBSET:].mean(axis=1) for group in data)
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


answers = list(HYPER)
starts = {"ones": dict.fromkeys(("rho", "r", "alpha", "beta"), 1.0)}


defaults = {"draws": 500, "start": "ones"}


effort = {"gibbs": {"thin": 10}}
comparison = {"genes": 100, "draws": 750, "tune": 500}

compared = {"prior": ["weak", "vague", "firm"], "sampler": "gibbs", "var_names": (*HYPER, "delta")}
grids = {
    "second": cs.grid(data="stand-in 2", sampler="gibbs", thin=40),
    "priors": cs.grid(genes="all", **compared)
    + cs.grid(genes=10, draws=2500, thin=500, **compared),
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
    "first_three": three_genes(lambda main: beside_alone(main)),
    "first_ranked": views.table(lambda main: ranked(main), caption="The leading genes' delta."),
    "second_table": views.estimates(of="second"),
    "second_traces": views.traces("beta", of="second", caption="The precisions' variance, beta."),
    "second_shrinkage": shrinkage(lambda second: genes_of(second[0])),
    "second_three": three_genes(lambda second: beside_alone(second[0])),
    "second_ranked": views.table(lambda second: ranked(second[0]).head(5)),
    "prior_table": views.table(sensitivity, caption="Posterior medians of the hyperparameters."),
}
