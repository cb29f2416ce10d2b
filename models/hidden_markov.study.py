"""EM for the mode of tau, beside its exact posterior, and the cost of long series."""

import numpy as np
import pandas as pd
from _hidden_markov_exact import Chain
from hidden_markov import INITIAL, LEVELS, TRANSITION, datasets

import custom_steps as cs
from custom_steps import views

exercise = "MSA101/MVE187 exam, October 2018"
chain = Chain(LEVELS, INITIAL, TRANSITION)


def exact(data):
    return {"tau": chain.posterior(data)}


def climbs(**series):
    """EM from several starts, on each series."""
    starts = [0.01, 0.3, 1.0, 5.0, 50.0]
    paths = {name: pd.DataFrame(chain.em(y, starts), columns=starts) for name, y in series.items()}
    table = pd.concat(paths, names=["series", "iteration"]).rename_axis(columns="start")
    return table.stack().rename("tau").reset_index()


def limits(**series):
    ends = climbs(**series).groupby(["series", "start"], sort=False)["tau"].last().reset_index()
    density = [chain.log_density(series[row.series], row.tau) for row in ends.itertuples()]
    return ends.assign(**{"log density": np.ravel(density)})


def costs(lengths):
    def row(run):
        sweeps = run.settings["chains"] * (run.settings["tune"] + run.settings["draws"])
        cost = {"ns per sweep and observation": round(1e9 * run.seconds / sweeps / len(run.data))}
        return run.summary("tau")[["mean", "sd", "ess", "exact", "error"]].assign(**cost)

    return lengths.stack(row)


answers = ["tau"]


defaults = {"draws": 10_000, "var_names": ("tau", "level")}


comparison = {"draws": 1000, "tune": 250}

grids = {
    "lengths": cs.grid(
        data="simulated", length=[50, 500, 5000], var_names=("tau",), draws=1500, tune=200
    )
}
show = {
    "em_chart": views.chart(
        lambda data: climbs(main=data, zigzag=datasets["zigzag"]).query("iteration <= 15"),
        x="iteration",
        lines="tau",
        by="start",
        panels="series",
        log="y",
        caption="EM from five starts, on the main series and on a zigzag.",
    ),
    "em_table": views.table(
        lambda data: limits(main=data, zigzag=datasets["zigzag"]),
        caption="Where EM ends, and the log posterior density there, up to a constant.",
    ),
    "path_chart": views.chart(
        lambda main: main.frame("level").assign(y=main.data).rename_axis("i").reset_index(),
        x="i",
        lines="mean",
        points="y",
        band=("lower", "upper"),
        ylabel="level",
        caption="The observations, and the hidden level's posterior mean and 95% interval.",
    ),
    "cost_table": views.table(costs, caption="The posterior of tau in simulated series."),
}
