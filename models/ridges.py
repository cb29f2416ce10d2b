"""Ridges: a target with seven thin, curved modes.

The density is proportional to |cos(sqrt(x1 x2))|^50 on the square from 0 to 20.
"""

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import integrate

import custom_steps as cs
from custom_steps import views

exercise = "Exercise F: Metropolis within Gibbs"
SIDE, POWER, RIDGES = 20, 50, 7


def model():
    with pm.Model() as model:
        x1, x2 = pm.Uniform("x1", 0, SIDE), pm.Uniform("x2", 0, SIDE)
        pm.Potential("g", POWER * pm.math.log(abs(pm.math.cos(pm.math.sqrt(x1 * x2)))))
    return model


def metropolis(model, scale=4.0):
    return [cs.RandomWalk([model.x1, model.x2], scale=scale, blocked=True)]


def within_gibbs(model, scale=4.0):
    return [cs.RandomWalk([model.x1, model.x2], scale=scale)]


def nearest_ridge(x1, x2):
    return np.rint(np.sqrt(x1 * x2) / np.pi)


def derived(posterior):
    ridge = nearest_ridge(posterior["x1"], posterior["x2"])
    return {"on_ridge": ridge == xr.DataArray(range(RIDGES), dims="ridge")}


def exact():
    """The target depends on s = sqrt(x1 x2) alone, so every answer is an integral over s."""
    edges = np.linspace(0, SIDE, 100_001)
    s = (edges[1:] + edges[:-1]) / 2
    height = np.abs(np.cos(s)) ** POWER
    mass = height * s * np.log(SIDE / s)
    x1 = s**2 / SIDE  # where the contour through s meets the top of the square
    density = integrate.cumulative_trapezoid(height * s, s, initial=0) / x1
    marginal = cs.Marginal(x1, density * s)
    on_ridge = np.bincount(nearest_ridge(s, s).astype(int), mass) / mass.sum()
    return {"x1": marginal, "x2": marginal, "on_ridge": on_ridge}


def masses(run):
    """The share of each chain's draws on each ridge, above the exact masses."""
    rows = [*run.posterior["on_ridge"].mean("draw").to_numpy(), run.exact["on_ridge"]]
    return pd.DataFrame(rows, [*run.chain_labels, "exact"])


def efficiency(short, long):
    def row(run):
        sampler, scale, (rate,) = run.settings["sampler"], run.settings["scale"], run.acceptance
        each = 2 if sampler == "within_gibbs" else 1  # proposals in a sweep
        moves = short.one(sampler=sampler, scale=scale).posterior[["x1", "x2"]].diff("draw")
        proposals = each * run.posterior["x1"].size * run.settings["thin"]
        cells = {
            "accepted": rate,
            "accepted / rejected": rate / (1 - rate),
            "squared jump per proposal": float((moves["x1"] ** 2 + moves["x2"] ** 2).mean()) / each,
            "ESS per 1000 proposals": 1000 * run.ess / proposals if run.converged else np.nan,
        }
        return pd.DataFrame([cells])

    return long.stack(row)


samplers = {"metropolis": metropolis, "within_gibbs": within_gibbs}
starts = {f"({a}, {b})": {"x1": a, "x2": b} for a, b in [(3, 3), (5, 18), (16, 10), (19, 18)]}
answers = ["x1", "x2", "on_ridge"]
defaults = {"draws": 10_000, "thin": 25}
comparison = {"draws": 400, "tune": 200, "thin": 100}

scattered = {"sampler": list(samplers), "start": tuple(starts)}
sweeps = {
    "short": cs.sweep(**scattered, scale=[0.1, 1.0, 4.0], thin=1, tune=0),
    "long": cs.sweep(**scattered, scale=[1.0, 4.0]),
}
show = {
    "paths": views.pair(
        *("x1", "x2"),
        of=lambda short: short.where(sampler="metropolis"),
        kind="path",
        first=3000,
        limits=(0, SIDE, 0, SIDE),
        caption="2-D Metropolis: 3,000 sweeps from each of four starts, marked by dots.",
    ),
    "density": views.pair("x1", "x2", kind="hexbin", caption="The main run's draws."),
    "visits": views.heatmap(
        lambda short: {
            f"scale = {run.settings['scale']:g}": masses(run)
            for run in short.where(sampler="metropolis")[:2]
        },
        caption="The share of 10,000 draws on each ridge (columns), from each start (rows).",
    ),
    "mass_table": views.estimates("on_ridge", columns=["mean", "mcse", "exact", "error"]),
    "stairs": views.pair(
        *("x1", "x2"),
        of=lambda short: short.where(scale=1.0),
        kind="path",
        first=120,
        limits=(0, 8, 0, 8),
        caption="A corner of the square: the first 120 sweeps, with steps of size 1.",
    ),
    "short_table": views.mixing("x1", of="short", caption="Four chains of 10,000 sweeps."),
    "efficiency_table": views.table(efficiency, caption="Four chains of 250,000 sweeps."),
}
