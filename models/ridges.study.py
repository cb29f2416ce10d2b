"""The ridges' exact masses, and how step size, scheme and tempering help a chain between them."""

import numpy as np
import pandas as pd
import xarray as xr
from ridges import POWER, SIDE, samplers, starts
from scipy import integrate

import custom_steps as cs
from custom_steps import views

exercise = "Exercise F: Metropolis within Gibbs"
RIDGES = 7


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


def shares_by(runs):
    return {runs.label(run): masses(run) for run in runs}


def efficiency(long):
    def row(run):
        rate, each = np.mean(run.acceptance), len(run.acceptance)  # a proposal from each step
        moves, proposals = run.posterior[["x1", "x2"]].diff("draw"), each * run.posterior["x1"].size
        cells = {
            "accepted": rate,
            "accepted / rejected": rate / (1 - rate),
            "squared jump per proposal": float((moves["x1"] ** 2 + moves["x2"] ** 2).mean()) / each,
            "ESS per 1000 proposals": 1000 * run.ess / proposals if run.converged else np.nan,
            "verdict": run.diagnosis.verdict,
        }
        return pd.DataFrame([cells])

    return long.stack(row)


def speed(tempered):
    def row(run):
        cells = {
            "ess": run.ess,
            "rhat": run.rhat,
            "sampling_seconds": run.seconds,
            "ess_per_second": run.ess / run.seconds if run.converged else np.nan,
            "disagreement": run.disagreement,
            "verdict": run.diagnosis.verdict,
        }
        return pd.DataFrame([cells])

    return tempered.stack(row)


def close_up(sampler, kind, caption):
    def of(close):
        return close.where(sampler=sampler)

    return views.pair("x1", "x2", of=of, kind=kind, caption=caption)


answers = ["x1", "x2", "on_ridge"]


defaults = {"draws": 10_000, "thin": 25}


comparison = {"draws": 400, "tune": 200, "thin": 100}

scattered = {"sampler": list(samplers), "start": tuple(starts)}
grids = {
    "short": cs.grid(**scattered, scale=[0.1, 1.0, 4.0], thin=1, tune=0),
    "close": cs.grid(
        sampler=list(samplers), start="(3, 3)", scale=1.0, chains=1, draws=100, thin=1, tune=0
    ),
    "long": cs.grid(**scattered, scale=[1.0, 4.0], draws=100_000, thin=1),
    "tempered": cs.grid(
        **scattered, scale=[1.0, 4.0], tempering=[False, True], draws=50_000, thin=1
    ),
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
        lambda short: dict(list(shares_by(short.where(sampler="metropolis")).items())[:2]),
        caption="The share of the draws on each ridge (columns), from each start (rows).",
    ),
    "mass_table": views.estimates("on_ridge", columns=["mean", "mcse", "exact", "error"]),
    "stairs": close_up(
        "within_gibbs",
        "stairs",
        "Metropolis within Gibbs: one chain from the dot, recorded after each coordinate.",
    ),
    "diagonals": close_up("metropolis", "path", "2-D Metropolis, from the same start."),
    "short_table": views.mixing("x1", of="short"),
    "efficiency_table": views.table(efficiency),
    "tempered_table": views.table(speed, caption="A speed is given only for a run that converged."),
    "tempered_visits": views.heatmap(
        lambda tempered: shares_by(tempered.where(sampler="metropolis", scale=1.0)),
        caption="2-D Metropolis with steps of size 1: the share of each chain on each ridge.",
    ),
}
