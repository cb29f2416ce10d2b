"""The first three genes of each data set, against their exact posteriors."""

import numpy as np
import pandas as pd
from _linear_exact import one_gene

import custom_steps as cs
from custom_steps import views

exercise = "TMA4300 exercise 2: toy example, Ising model, microarray data"


def derived(posterior):
    return {"P_delta_positive": (posterior["delta"] > 0).assign_attrs(only_the_mean=1)}


def exact(data, gene):
    fit = one_gene(*data.gene(gene))
    return {
        "nu": fit.coefficient(0),
        "delta": fit.coefficient(1),
        "tau": cs.Marginal(fit.tau, fit.weight),
        "P_delta_positive": fit.chance_positive(1),
    }


def caveat(data):
    if np.nanmax(np.abs(np.c_[data.x, data.y])) > 50:  # five of the prior's standard deviations
        return "The priors are meant for log expression, and these values are far too large for it."
    return ""


def verdicts(runs):
    def row(run):
        delta = run["delta"]
        higher = "higher in x" if delta.lower > 0 else "higher in y" if delta.upper < 0 else None
        cells = {
            "name": run.data.gene(run.settings["gene"])[0].name,
            "delta": delta.mean,
            "lower": delta.lower,
            "upper": delta.upper,
            "P(delta > 0)": run["P_delta_positive"].mean,
            "exact P": run["P_delta_positive"].exact,
            "verdict": higher or "no clear difference",
        }
        return pd.DataFrame([cells])

    return runs.stack(row)


starts = {"far": {"nu": 10.0, "delta": -10.0, "tau": 100.0}}
answers = ["delta", "nu", "tau", "P_delta_positive"]


defaults = {"draws": 5000}


comparison = {"draws": 1500, "tune": 500}

grids = {
    "first": cs.grid(gene=[1, 2, 3], start="far"),
    "second": cs.grid(data="stand-in 2", gene=[1, 2, 3], start="far"),
}
show = {
    "first_start": views.traces(
        "delta", of="first", first=25, caption="The start, as a dot, and the first 25 sweeps."
    ),
    "first_mixing": views.mixing("nu", "delta", "tau", of="first"),
    "first_marginals": views.histograms(
        "nu", "delta", "tau", of="first", caption="The draws, under the exact posteriors."
    ),
    "first_verdicts": views.table(lambda first: verdicts(first)),
    "second_mixing": views.mixing("nu", "delta", "tau", of="second"),
    "second_marginals": views.histograms(
        "nu",
        "delta",
        "tau",
        of="second",
        caption="The second stand-in, under the exact posteriors.",
    ),
    "second_verdicts": views.table(lambda second: verdicts(second)),
}
