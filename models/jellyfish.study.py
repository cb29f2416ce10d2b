"""The exact posterior of N and theta, and a demonstration that the printed sampler is biased."""

import math

import numba
import numpy as np
from jellyfish import MOST, draw_theta, samplers
from scipy import special, stats

import custom_steps as cs
from custom_steps import views

exercise = "Exercise F: Metropolis within Gibbs"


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


def before_sticking(sticking):
    """Estimates from independent chains, whose spread gives the standard errors."""
    (run,) = sticking
    size = run.posterior["N"].to_numpy()
    free = (size > np.nanmax(run.data)) & (size < MOST)
    stuck, totals, counts = size[:, -1] == MOST, (size * free).sum(axis=1), free.sum(axis=1)
    mean = totals.sum() / counts.sum()
    rows = {
        f"share of chains that end at {MOST}": (stuck.mean(), stats.sem(stuck)),
        "mean of N until a chain sticks": (mean, stats.sem(totals - mean * counts) / counts.mean()),
    }
    return [{"quantity": name, "estimate": x, "mcse": mcse} for name, (x, mcse) in rows.items()]


samplers = samplers | {"printed": printed}
starts = {"exercise": {"N": 50, "theta": 0.5}}
answers = ["N", "theta"]


defaults = {"draws": 10_000, "thin": 50}


comparison = {"draws": 2000, "thin": 50}

as_printed = {"data": "first", "start": "exercise", "thin": 20, "tune": 0}
grids = {
    "both": cs.grid(data=["first", "second"]),
    "faulty": cs.grid(sampler=["printed", "logit_walk"], scale=1.0, draws=10_000, **as_printed),
    "sticking": cs.grid(sampler="printed", chains=200, draws=5000, **as_printed),
}
hexagons = {"kind": "hexbin", "mark": "mode", "log": True}
show = {
    "joint": views.pair(
        "N", "theta", **hexagons, caption="The draws on logarithmic axes, and the exact joint mode."
    ),
    "summary_table": views.table(summaries, caption="Summaries of N."),
    "both_table": views.estimates(of="both"),
    "both_joint": views.pair(
        *("N", "theta"),
        of="both",
        **hexagons,
        limits=(25, 6000, 0.001, 1),
        caption="Each data set's draws and exact joint mode, over the whole range of N.",
    ),
    "both_marginals": views.histograms(of="both", caption="The draws, and the exact posterior."),
    "faulty_traces": views.traces("N", of="faulty", caption="Four chains of each, from N = 50."),
    "faulty_table": views.estimates(of="faulty"),
    "sticking_table": views.table(before_sticking, caption="The printed sampler."),
}
