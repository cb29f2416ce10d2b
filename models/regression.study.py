"""The assignment's formula against the model, and one block against one coefficient at a time."""

import numpy as np
import pandas as pd
from _linear_exact import posterior
from regression import VARIANCE, A, B, design, model

import custom_steps as cs
from custom_steps import views

exercise = "37458 assignment 5: regression, rats"


def exact(data, centred):
    fit = posterior(design(data, centred), data["y"].to_numpy(), VARIANCE, A, B)
    return {"beta": fit.weight @ fit.mean, "sigma2": cs.Marginal(1 / fit.tau, fit.weight)}


def caveat(data):
    x, y = data.dropna().to_numpy().T
    swayed = np.abs(np.polyfit(x, y, 1)).max() > VARIANCE**0.5
    return "On this scale the prior on beta is not vague: use larger units." if swayed else ""


def quadratic_form(data, rng):
    """The formula of question 1(a) beside the model's own density, at random coefficients."""
    data = data.dropna()
    X = design(data, False)
    Q, h = X.T @ X + np.eye(2) / VARIANCE, X.T @ data["y"].to_numpy()
    logp = model(data).compile_logp()
    betas = rng.normal(size=(4, 2))
    table = pd.DataFrame(betas, columns=["beta0", "beta1"])
    table["formula"] = [beta @ Q @ beta - 2 * h @ beta for beta in betas]
    table["-2 log density"] = [-2 * float(logp({"beta": b, "sigma2_log__": 0.0})) for b in betas]
    return table.assign(difference=table["-2 log density"] - table["formula"])


def line(main, data, centred):
    beta = main.posterior["beta"].to_numpy().reshape(-1, 2)
    x = np.linspace(data["x"].min(), data["x"].max(), 50)
    heights = beta[:, :1] + beta[:, 1:] * (x - centred * data["x"].mean())
    lower, upper = np.quantile(heights, [0.025, 0.975], axis=0)
    fitted = {"x": x, "posterior mean": heights.mean(axis=0), "lower": lower, "upper": upper}
    return pd.concat([pd.DataFrame(fitted), data])


def memory(schemes):
    def row(run):
        x = design(run.data, run.settings["centred"])[:, 1]
        slope = run.posterior["beta"].to_numpy()[..., 1]
        cells = {
            "lag-1 autocorrelation": np.corrcoef(slope[:, 1:].flat, slope[:, :-1].flat)[0, 1],
            "in theory": (run.settings["sampler"] == "single_site") * x.mean() ** 2 / np.mean(x**2),
        }
        mixing = {"ess": run["beta[1]"].ess, "verdict": run.diagnosis.verdict}
        return pd.DataFrame([cells]).round(3).add(0.0).assign(**mixing)

    return schemes.stack(row)


answers = ["beta", "sigma2"]


defaults = {"draws": 5000}


effort = {"single_site": {"thin": 20}}
comparison = {"draws": 1000, "tune": 500}

unthinned = {"draws": 25_000, "thin": 1}
grids = {
    "schemes": cs.grid(sampler=["block", "single_site"], centred=False, **unthinned)
    + cs.grid(sampler="single_site", centred=True, **unthinned)
}
show = {
    "formula_check": views.table(quadratic_form, caption="At four random points, with sigma2 = 1."),
    "fitted_line": views.chart(
        line,
        x="x",
        lines="posterior mean",
        band=("lower", "upper"),
        points="y",
        ylabel="y",
        caption="The data, and the line with its 95% band.",
    ),
    "paths": views.pair(
        *("beta[0]", "beta[1]"),
        kind="path",
        of="schemes",
        first=30,
        caption="The first 30 sweeps of each chain. The panels' scales differ.",
    ),
    "memory_table": views.table(memory, caption="The draws of the slope."),
}
