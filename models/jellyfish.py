"""Jellyfish neurons: a binomial of unknown size.

Counts of fish-selective neurons are known, but neither the number tried, N, nor the hit rate theta.
"""

import math

import numba
import numpy as np
import pymc as pm
from scipy import special, stats

import custom_steps as cs
from custom_steps import views

exercise = "Exercise F: Metropolis within Gibbs"
MOST = 5600


def read(file):
    k = cs.read_table(file, {"k": "count outcome"})["k"].to_numpy()
    if np.nanmax(k) >= MOST:
        raise cs.DataError(f"{file}, column k: counts must be below the limit on N, {MOST}")
    return k


def model(data):
    with pm.Model() as model:
        theta = pm.Beta("theta", 2, 15)
        size = pm.DiscreteUniform("N", int(np.nanmax(data)), MOST)
        pm.Binomial("k", size, theta, observed=data)
    return model


def draw_theta(model, data):
    hits = model.k.sum()
    return cs.Gibbs(model.theta, pm.Beta.dist(2 + hits, 15 + len(data) * model.N - hits))


def logit_walk(model, data, scale=None):
    return [draw_theta(model, data), cs.LogitWalk(model.N, scale=scale)]


def printed(model, data):
    """The exercise's update of N, faults and all: no Hastings factor, and ends that absorb."""
    k = data[~np.isnan(data)]
    least = int(k.max())

    @numba.njit
    def update(state, rng):
        old = state.N
        if old in (least, MOST):  # the logit is infinite, so every proposal is the current value
            return old
        logit = math.log((old - least) / (MOST - old)) + rng.standard_normal()
        new = round(least + (MOST - least) / (1 + math.exp(-logit)))
        ratio = 0.0
        for hits in k:
            ratio += math.lgamma(new + 1) - math.lgamma(new - hits + 1)
            ratio -= math.lgamma(old + 1) - math.lgamma(old - hits + 1)
            ratio += (new - old) * math.log1p(-state.theta)
        return new if math.log(rng.random()) < ratio else old

    return [draw_theta(model, data), cs.FunctionStep(model.N, update)]


def caveat(sampler):
    return "This sampler is biased, and is here only to show that." if sampler == "printed" else ""


def exact(data):
    """Integrate theta out in closed form, and sum over N."""
    k = data[~np.isnan(data)]
    size = np.arange(int(k.max()), MOST + 1)
    a, b = 2 + k.sum(), 15 + len(k) * size - k.sum()
    ways = (special.gammaln(size + 1) - special.gammaln(size - k[:, None] + 1)).sum(axis=0)
    weight = special.softmax(ways + special.betaln(a, b))
    grid = special.expit(np.linspace(-12, 5, 800))
    density = np.exp(stats.beta.logpdf(grid[:, None], a, b)) @ weight
    peak = (a - 1) / (a + b - 2)
    mode = np.argmax(ways + (a - 1) * np.log(peak) + (b - 1) * np.log1p(-peak))
    return {
        "N": cs.Marginal(size, weight),
        "theta": cs.Marginal(grid, density * grid * (1 - grid)),
        "mode": (size[mode], peak[mode]),
    }


def summaries(both):
    def row(run):
        size = run.posterior["N"]
        return run.summary("N")[["mean", "median", "lower", "upper"]].assign(
            **{"exact median": run.exact["N"].quantile(0.5), "exact mode": run.exact["N"].mode},
            **{"P(N > 1000)": float((size > 1000).mean())},
        )

    return both.stack(row)


datasets = {"first": np.array([16, 18, 22, 25, 27]), "second": np.array([1, 42, 20, 18, 41])}
samplers = {"logit_walk": logit_walk, "printed": printed}
starts = {"exercise": {"N": 50, "theta": 0.5}}
answers = ["N", "theta"]
defaults = {"draws": 10_000, "thin": 50}
comparison = {"draws": 2000, "thin": 100}

long_run = {"data": "first", "start": "exercise", "draws": 10_000, "thin": 20, "tune": 0}
sweeps = {
    "both": cs.sweep(data=["first", "second"]),
    "faulty": cs.sweep(sampler=["printed", "logit_walk"], scale=1.0, **long_run),
}
show = {
    "joint": views.pair(
        *("N", "theta"), kind="hexbin", mark="mode", log=True, caption="With the exact joint mode."
    ),
    "summary_table": views.table(summaries, caption="Summaries of N."),
    "both_table": views.estimates(of="both"),
    "both_joint": views.pair(
        *("N", "theta"), of="both", kind="hexbin", mark="mode", limits=(0, 2500, 0, 0.4)
    ),
    "both_marginals": views.histograms(of="both", caption="The draws, and the exact posterior."),
    "faulty_traces": views.traces("N", of="faulty", caption="One sweep in 20, from N = 50."),
    "faulty_table": views.estimates(of="faulty"),
}
