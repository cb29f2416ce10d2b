"""Simple linear regression, with the coefficients as one block.

The intercept and the slope are drawn together from a bivariate normal, and then one at a time.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from _linear_exact import posterior

import custom_steps as cs
from custom_steps import views

exercise = "37458 assignment 5: regression, rats"
VARIANCE, A, B = 1e10, 0.01, 0.01


def simulate():
    rng = np.random.default_rng(37458)
    x = rng.uniform(10, 20, 30)
    return pd.DataFrame({"x": x, "y": rng.normal(2 + 0.8 * x, 1)})


def read(file):
    table = cs.read_table(file, {"x": "number", "y": "outcome"})
    if table.dropna()["x"].nunique() < 2 or table["y"].count() < 3:
        raise cs.DataError(f"{file}: a line needs three values of y, at two or more values of x")
    return table


def design(data, centred):
    return np.vander(data["x"] - centred * data["x"].mean(), 2, increasing=True)


def model(data, sampler, centred=False):
    with pm.Model() as model:
        if sampler == "single_site":
            parts = [pm.Normal(name, 0, VARIANCE**0.5) for name in ("beta0", "beta1")]
            beta = pm.Deterministic("beta", pt.stack(parts))
        else:
            beta = pm.Normal("beta", 0, VARIANCE**0.5, shape=2)
        sigma2 = pm.InverseGamma("sigma2", A, B)
        pm.Normal("y", design(data, centred) @ beta, sigma2**0.5, observed=data["y"].to_numpy())
    return model


def normal_equations(X, y, sigma2):
    """The precision of beta's conditional, and that precision times its mean."""
    return X.T @ X / sigma2 + np.eye(2) / VARIANCE, X.T @ y / sigma2


def draw_variance(model, X):
    squares = ((model.y - X @ model.beta) ** 2).sum()
    return cs.Gibbs(model.sigma2, pm.InverseGamma.dist(A + len(X) / 2, B + squares / 2))


def block(model, data, centred):
    X = design(data, centred)
    Q, h = normal_equations(X, model.y, model.sigma2)
    conditional = pm.MvNormal.dist(pt.linalg.solve(Q, h), tau=Q)
    return [cs.Gibbs(model.beta, conditional), draw_variance(model, X)]


def single_site(model, data, centred):
    X = design(data, centred)
    Q, h = normal_equations(X, model.y, model.sigma2)
    return [
        cs.Gibbs(
            model.beta0, pm.Normal.dist((h[0] - Q[0, 1] * model.beta1) / Q[0, 0], tau=Q[0, 0])
        ),
        cs.Gibbs(
            model.beta1, pm.Normal.dist((h[1] - Q[1, 0] * model.beta0) / Q[1, 1], tau=Q[1, 1])
        ),
        draw_variance(model, X),
    ]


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
    Q, h = normal_equations(design(data, False), data["y"].to_numpy(), 1.0)
    logp = model(data, "block").compile_logp()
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


datasets = {"simulated": simulate}
samplers = {"block": block, "single_site": single_site}
answers = ["beta", "sigma2"]
defaults = {"draws": 5000}
effort = {"single_site": {"thin": 20}}
comparison = {"draws": 1000, "tune": 500}

unthinned = {"draws": 25_000, "thin": 1}
sweeps = {
    "schemes": cs.sweep(sampler=["block", "single_site"], centred=False, **unthinned)
    + cs.sweep(sampler="single_site", centred=True, **unthinned)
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
        caption="The first 30 sweeps of each chain, from a dot. The panels' scales differ.",
    ),
    "memory_table": views.table(memory, caption="The draws of the slope, unthinned."),
}
