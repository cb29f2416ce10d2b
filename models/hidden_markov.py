"""A hidden Markov model with unknown noise.

A chain moves among three levels and is seen through normal noise of precision tau. EM finds the
mode of tau, and a Gibbs sampler its whole posterior. The bundled series are made up or simulated.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from _hidden_markov_exact import Chain

import custom_steps as cs
from custom_steps import views

exercise = "MSA101/MVE187 exam, October 2018"
chain = Chain(
    levels=np.array([-1.0, 0.0, 2.0]),
    initial=np.array([0.5, 0.3, 0.2]),
    transition=np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.1, 0.2, 0.7]]),
)


def read(file):
    return cs.read_table(file, {"y": "outcome"})["y"].to_numpy()


def simulated(length=500, true_tau=2.0):
    rng = np.random.default_rng(0)
    path = cs.MarkovChain.dist(chain.initial, chain.transition, shape=length)
    return rng.normal(
        chain.levels[pm.draw(path, random_seed=rng, mode="FAST_COMPILE")], true_tau**-0.5
    )


def model(data):
    with pm.Model() as model:
        tau = pm.Gamma("tau", 1, 1)
        state = cs.MarkovChain("state", chain.initial, chain.transition, shape=len(data))
        level = pm.Deterministic("level", pt.as_tensor(chain.levels)[state])
        pm.Normal("y", level, tau=tau, observed=data)
    return model


def gibbs(model, data):
    squares = ((model.y - model.level) ** 2).sum()
    return [
        cs.ForwardBackward(model.state),
        cs.Gibbs(model.tau, pm.Gamma.dist(1 + len(data) / 2, 1 + squares / 2)),
    ]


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


datasets = {
    "short": np.array([-1.3, -0.6, 0.4, -0.2, 1.7, 2.5, 1.4, 0.3]),
    "zigzag": np.tile([-1.0, 2.0], 15),
    "simulated": simulated,
}
samplers = {"gibbs": gibbs}
answers = ["tau"]
defaults = {"draws": 10_000, "var_names": ("tau", "level")}
comparison = {"draws": 750, "tune": 250, "thin": 2}

sweeps = {
    "lengths": cs.sweep(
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
