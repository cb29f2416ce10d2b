"""The two fits in grams and days, their residuals, and which predicts better."""

import numpy as np
import pandas as pd
import xarray as xr
from _rats_data import design, standardised
from _rats_exact import posterior as exact_posterior
from rats import RATE, SHAPE, VARIANCE
from scipy import special

import custom_steps as cs
from custom_steps import views

exercise = "37458 assignment 5: regression, rats"
MOST_PANELS = 30


def in_grams(b, day, weight):
    """Expand b's polynomial in the standardised day into powers of the day itself."""
    k, j = np.indices(2 * b.shape[-1:])
    expansion = special.comb(k, j) * (-day.mean()) ** np.maximum(k - j, 0) / day.std() ** k
    return weight.std() * b @ expansion + weight.mean() * (j[0] == 0)


def derived(posterior, data):
    b, sd = posterior["b"], data["weight"].std()
    return {
        "beta": b.copy(data=in_grams(b.to_numpy(), data["day"], data["weight"])),
        "sigma": sd * posterior["tau"] ** -0.5,
        "sigma_u": sd * posterior["tau_u"] ** -0.5,
    }


def exact(data, curve):
    weight, rat = data["weight"], data["rat"].cat.codes.to_numpy()
    y = standardised(weight, weight).to_numpy()
    tau, tau_u, joint, b = exact_posterior(design(data, curve), y, rat, VARIANCE, SHAPE, RATE)
    return {
        "beta": in_grams(b, data["day"], weight),
        "sigma": cs.Marginal(weight.std() * tau**-0.5, joint.sum(axis=1)),
        "sigma_u": cs.Marginal(weight.std() * tau_u**-0.5, joint.sum(axis=0)),
    }


def fitted(draws, run, rows):
    """The expected weight in each row, of a rat on a day."""
    X = xr.DataArray(design(run.data, run.settings["curve"], rows["day"]), dims=["row", "power"])
    u = draws["u"].sel(rat=xr.DataArray(rows["rat"].to_numpy(), dims="row"))
    return run.data["weight"].mean() + run.data["weight"].std() * (X @ draws["b"] + u)


def growth(run):
    data, rats = run.data, run.data["rat"].cat.categories[:MOST_PANELS]
    days = np.linspace(data["day"].min(), data["day"].max(), 15)
    rows = pd.MultiIndex.from_product([rats, days], names=["rat", "day"]).to_frame(index=False)
    draws = fitted(run.posterior, run, rows)
    rows["fitted"] = draws.mean(("chain", "draw"))
    rows["lower"], rows["upper"] = draws.quantile([0.025, 0.975], ("chain", "draw"))
    table = pd.concat([rows, data[data["rat"].isin(rats)]])
    return table.assign(rat="rat " + table["rat"].astype(str))


def residuals(fits):
    def rows(run):
        table = run.data.dropna()
        table["fitted weight"] = fitted(run.posterior.mean(("chain", "draw")), run, table)
        table["residual"] = table["weight"] - table["fitted weight"]
        periods = table.groupby(pd.cut(table["day"], 5))["residual"]
        mean, sd = periods.transform("mean"), periods.transform("std")
        return table.assign(mean=mean, sd=sd, lower=mean - 2 * sd, upper=mean + 2 * sd)

    return fits.stack(rows)


def by_period(fits):
    table = residuals(fits)
    periods = table.groupby(["curve", pd.cut(table["day"], 5).rename("period")])
    summary = periods.agg(day=("day", "mean"), mean=("mean", "first"), sd=("sd", "first"))
    return summary.round(2).droplevel("period").reset_index()


def back_transform(fits):
    run = fits.one(curve="quadratic")
    data, b = run.data, run.posterior["b"].mean(("chain", "draw")).to_numpy()
    day, weight = data["day"], data["weight"]
    rows = {}
    for name, x in {"as given": day, "from the first weighing": day - day.min()}.items():
        least_squares = np.polyfit(x[weight.notna()], weight.dropna(), 2)[1]
        rows[name] = *in_grams(b, x, weight), b[1] * weight.std() / x.std(), least_squares
    columns = ["beta0", "beta1", "beta2", "beta1 by the hint", "beta1 by least squares"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("days counted")


def curves(curve):
    return views.chart(
        lambda fits: growth(fits.one(curve=curve)),
        x="day",
        lines="fitted",
        band=("lower", "upper"),
        points="weight",
        panels="rat",
        ylabel="weight (g)",
        caption=f"Each rat's weights, and its {curve} fit inside a narrow 95% band.",
    )


answers = ["beta", "sigma", "sigma_u"]


defaults = {"sampler": "automatic", "draws": 2000}


effort = {"gibbs": {"thin": 10}}
comparison = {"draws": 1000, "tune": 500}

grids = {"fits": cs.grid(curve=["linear", "quadratic"])}
residual_plot = {"points": "residual", "panels": "curve", "reference": 0, "ylabel": "residual (g)"}
show = {
    "linear_table": views.estimates(of=lambda fits: fits.where(curve="linear")),
    "linear_curves": curves("linear"),
    "quadratic_table": views.estimates(of=lambda fits: fits.where(curve="quadratic")),
    "quadratic_curves": curves("quadratic"),
    "against_fitted": views.chart(
        residuals, x="fitted weight", **residual_plot, caption="Residuals against fitted weights."
    ),
    "against_day": views.chart(
        residuals,
        x="day",
        lines="mean",
        band=("lower", "upper"),
        **residual_plot,
        caption="Residuals by day, with their mean and two standard deviations on each side.",
    ),
    "period_table": views.table(by_period, caption="Residuals in each fifth of the study."),
    "scale_table": views.table(back_transform, caption="Posterior means of the quadratic model."),
    "loo_table": views.loo(of="fits", caption="The two models, best first."),
}
