"""The toy model's exact posterior, and what each tuning constant does to each sampler."""

import numpy as np
import pandas as pd
from scipy import stats

import custom_steps as cs
from custom_steps import views

exercise = "TMA4300 exercise 2: toy example, Ising model, microarray data"


def derived(posterior):
    return {"corr_mu_sigma": cs.correlation(posterior["mu"], posterior["sigma"])}


def exact(data):
    """Integrate mu out in closed form, and sum over a grid in log phi."""
    x = data[~np.isnan(data)]
    n, shape, rate = len(x), 0.25 + (len(x) - 1) / 2, 0.25 + len(x) * x.var() / 2
    phi = np.geomspace(1e-6 / (1 + np.mean(x**2)), (30 + 3 * shape) / rate, 6000)
    spread = np.sqrt(1 + 1 / (n * phi))
    log_weight = shape * np.log(phi) - rate * phi + stats.norm.logpdf(x.mean(), 0, spread)
    weight = np.exp(log_weight - log_weight.max())
    weight /= weight.sum()
    mean, variance = phi * x.sum() / (1 + n * phi), 1 / (1 + n * phi)
    sd = np.sqrt(weight @ (variance + (mean - weight @ mean) ** 2))
    grid = weight @ mean + sd * np.linspace(-12, 12, 401)
    mu = cs.Marginal(grid, stats.norm.pdf(grid[:, None], mean, np.sqrt(variance)) @ weight)
    sigma = cs.Marginal(phi**-0.5, weight)
    correlation = weight @ ((mean - mu.mean) * (phi**-0.5 - sigma.mean)) / (sd * sigma.sd)
    return {"mu": mu, "phi": cs.Marginal(phi, weight), "sigma": sigma, "corr_mu_sigma": correlation}


def against_gibbs(runs):
    def row(run):
        cells = {
            "acceptance": ", ".join(f"{rate:.2f}" for rate in run.acceptance) or None,
            "burn_in": run.burn_in,
            **{f"ESS of {name}": round(run[name].ess) for name in ("mu", "phi")},
            **{f"mean of {name}": run[name].mean for name in ("mu", "sigma")},
            "correlation": round(run["corr_mu_sigma"].mean, 3),
            "disagreement": run.disagreement,
        }
        return pd.DataFrame([cells])

    return runs.stack(row)


def table(function, walk):
    caption = f"{walk} against Gibbs. The gap is the largest error against an exact answer."
    return views.table(function, caption=caption)


def beginnings(label, of, caption):
    return views.traces(label, of=of, first=600, caption=f"The first 600 sweeps, {caption}.")


starts = {"far": {"mu": -4.0, "phi": 3.0}}
answers = ["mu", "phi", "sigma", "corr_mu_sigma"]


defaults = {"draws": 5000}


comparison = {"draws": 2500, "tune": 500}

# One length and one start for every sampler, so that their effective sample sizes compare.
alike = {"start": "far", "draws": 25_000, "tune": 10_000}
reference = cs.grid(sampler="gibbs", **alike)


def tuned(sampler, constant, small, middling, large):
    """Vary the proposal for mu and that for phi, each with the other held."""
    pairs = [(0.01, middling), (0.2, small), (0.2, middling), (0.2, large), (5, middling)]
    return reference + [{"sampler": sampler, "var_mu": v, constant: c, **alike} for v, c in pairs]


grids = {
    "gibbs_run": reference,
    "other_data": cs.grid(data="simulated", n=[5, 20, 200], true_mu=1.5, true_phi=0.5)
    + cs.grid(data="simulated", n=20, true_mu=[-1.5, 0], true_phi=0.5)
    + cs.grid(data="simulated", n=20, true_mu=1.5, true_phi=[0.05, 5]),
    "single_runs": tuned("single_site", "var_phi", 0.01, 0.2, 5),
    "block_runs": tuned("block", "var_phi", 0.01, 0.2, 5),
    "scaled_runs": tuned("multiplicative", "a", 1.15, 2, 30),
}
show = {
    "gibbs_start": views.traces(
        "mu", of="gibbs_run", first=30, caption="The start, as a dot, and the first 30 sweeps."
    ),
    "gibbs_histograms": views.histograms(
        "mu", "phi", of="gibbs_run", caption="Gibbs draws after the burn-in, and the exact density."
    ),
    "gibbs_table": views.estimates(of="gibbs_run"),
    "other_table": views.mixing(
        "mu", "sigma", "corr_mu_sigma", of="other_data", caption="Other simulated data sets."
    ),
    "other_intervals": views.forest(
        "mu", "sigma", of="other_data", caption="The posterior from each data set."
    ),
    "single_table": table(lambda single_runs: against_gibbs(single_runs), "The single-site walk"),
    "single_mu": beginnings(
        "mu",
        lambda single_runs: single_runs.where(sampler="single_site", var_phi=0.2),
        "with var_phi = 0.2",
    ),
    "single_phi": beginnings(
        "phi",
        lambda single_runs: single_runs.where(sampler="single_site", var_mu=0.2),
        "with var_mu = 0.2",
    ),
    "single_limits": views.histograms(
        "phi",
        of=lambda single_runs: single_runs.where(sampler="single_site", var_mu=0.2),
        caption="The same three runs after the burn-in: one limit for all.",
    ),
    "block_table": table(lambda block_runs: against_gibbs(block_runs), "The block walk"),
    "block_paths": views.pair(
        *("mu", "phi"),
        kind="path",
        of=lambda block_runs: block_runs.where(sampler="block"),
        first=1000,
        limits=(-5, 4, 0, 5.5),
        caption="The first 1,000 sweeps of each chain, from the dot at (-4, 3).",
    ),
    "scaled_table": table(
        lambda scaled_runs: against_gibbs(scaled_runs), "The multiplicative proposal"
    ),
    "scaled_traces": beginnings(
        "phi",
        lambda scaled_runs: scaled_runs.where(sampler="multiplicative", var_mu=0.2),
        "with var_mu = 0.2",
    ),
}
