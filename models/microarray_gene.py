"""Microarray data, one gene at a time.

Does a gene's expression differ between two groups of patients? The bundled data sets are stand-ins
for the course's, taken from the leukaemia study of Golub et al. (1999).
"""

import _microarray as microarray
import numpy as np
import pandas as pd
import pymc as pm
from _microarray import RATE, SHAPE, VARIANCE

import custom_steps as cs
from custom_steps import views

exercise = "TMA4300 exercise 2: toy example, Ising model, microarray data"


def values(data, gene):
    """A gene's values in each group, by its name or its row, counted from 1."""
    if gene in data.x.index:
        return data.x.loc[gene], data.y.loc[gene]
    if gene in range(1, len(data.x) + 1):
        return data.x.iloc[gene - 1], data.y.iloc[gene - 1]
    raise ValueError(f"gene must be a row's name or a number from 1 to {len(data.x)}, not {gene!r}")


def model(data, gene=1):
    with pm.Model() as model:
        nu = pm.Normal("nu", 0, VARIANCE**0.5)
        delta = pm.Normal("delta", 0, VARIANCE**0.5)
        tau = pm.Gamma("tau", SHAPE, RATE)
        microarray.observe(nu, delta, tau, *values(data, gene))
    return model


def gibbs(model):
    return microarray.gene_steps(model, (0, 1 / VARIANCE), (0, 1 / VARIANCE), (SHAPE, RATE))


def derived(posterior):
    return {"P_delta_positive": (posterior["delta"] > 0).assign_attrs(only_the_mean=1)}


def exact(data, gene):
    fit = microarray.alone(*values(data, gene))
    return {
        "nu": fit.coefficient(0),
        "delta": fit.coefficient(1),
        "tau": cs.Marginal(fit.tau, fit.weight),
        "P_delta_positive": fit.chance_positive(1),
    }


def caveat(data):
    if np.nanmax(np.abs(np.c_[data.x, data.y])) > 5 * VARIANCE**0.5:
        return "The priors are meant for log expression, and these values are far too large for it."
    return ""


def verdicts(runs):
    def row(run):
        delta = run["delta"]
        higher = "higher in x" if delta.lower > 0 else "higher in y" if delta.upper < 0 else None
        cells = {
            "name": values(run.data, run.settings["gene"])[0].name,
            "delta": delta.mean,
            "lower": delta.lower,
            "upper": delta.upper,
            "P(delta > 0)": run["P_delta_positive"].mean,
            "exact P": run["P_delta_positive"].exact,
            "verdict": higher or "no clear difference",
        }
        return pd.DataFrame([cells])

    return runs.stack(row)


read, datasets = microarray.read, microarray.datasets
samplers = {"gibbs": gibbs}
starts = {"far": {"nu": 10.0, "delta": -10.0, "tau": 100.0}}
answers = ["delta", "nu", "tau", "P_delta_positive"]
defaults = {"draws": 5000}
comparison = {"draws": 1500, "tune": 500}

sweeps = {
    "first": cs.sweep(gene=[1, 2, 3], start="far"),
    "second": cs.sweep(data="stand-in 2", gene=[1, 2, 3], start="far"),
}
show = {
    "first_start": views.traces(
        "delta", of="first", first=25, caption="The first 25 sweeps from a far start."
    ),
    "first_mixing": views.mixing("nu", "delta", "tau", of="first"),
    "first_marginals": views.histograms(
        "nu", "delta", "tau", of="first", caption="The draws, under the exact posteriors."
    ),
    "first_verdicts": views.table(lambda first: verdicts(first)),
    "second_mixing": views.mixing("nu", "delta", "tau", of="second"),
    "second_marginals": views.histograms(
        "nu", "delta", "tau", of="second", caption="The second stand-in."
    ),
    "second_verdicts": views.table(lambda second: verdicts(second)),
}
