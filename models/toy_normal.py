"""A normal sample with unknown mean and precision.

The smallest model with two parameters, sampled four ways and held against its exact posterior.
"""

import numpy as np
import pymc as pm
from scipy import stats

import custom_steps as cs
from custom_steps import views

exercise = "TMA4300 exercise 2: toy example, Ising model, microarray data"


def simulate(n=20, true_mu=1.5, true_phi=0.5):
    return true_mu + np.random.default_rng(4300).standard_normal(n) / np.sqrt(true_phi)


def read(file):
    return cs.read_table(file, {"x": "outcome"})["x"].to_numpy()


def model(data):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 1)
        phi = pm.Gamma("phi", 0.25, 0.25)
        pm.Normal("x", mu, tau=phi, observed=data)
        pm.Deterministic("sigma", phi**-0.5)
    return model


def gibbs(model, data):
    mu, phi, x, n = model.mu, model.phi, model.x, len(data)
    precision = 1 + n * phi
    return [
        cs.Gibbs(mu, pm.Normal.dist(phi * x.sum() / precision, tau=precision)),
        cs.Gibbs(phi, pm.Gamma.dist(0.25 + n / 2, 0.25 + ((x - mu) ** 2).sum() / 2)),
    ]


def single_site(model, variance=None):
    return [cs.RandomWalk(var, scale=_sd(variance)) for var in (model.mu, model.phi)]


def block(model, variance=None):
    return [cs.RandomWalk([model.mu, model.phi], scale=_sd(variance), blocked=True)]


def multiplicative(model, variance=None, a=None):
    return [cs.RandomWalk(model.mu, scale=_sd(variance)), cs.Multiplicative(model.phi, a=a)]


def _sd(variance):
    return None if variance is None else variance**0.5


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


datasets = {"simulated": simulate}
samplers = {
    "gibbs": gibbs,
    "single_site": single_site,
    "block": block,
    "multiplicative": multiplicative,
}
starts = {"far": {"mu": -4.0, "phi": 3.0}}
answers = ["mu", "phi", "sigma", "corr_mu_sigma"]
defaults = {"draws": 5000}
comparison = {"draws": 2500, "tune": 500}

tuning = {"start": "far", "draws": 25_000, "tune": 3000}
variances = [0.003, 0.2, 5]
sweeps = {
    "gibbs_run": cs.sweep(sampler="gibbs", start="far"),
    "other_data": cs.sweep(data="simulated", n=[5, 20, 200], true_mu=1.5, true_phi=0.5)
    + cs.sweep(data="simulated", n=20, true_mu=[-1.5, 0], true_phi=0.5)
    + cs.sweep(data="simulated", n=20, true_mu=1.5, true_phi=[0.05, 5]),
    "single_runs": cs.sweep(sampler="single_site", variance=variances, **tuning),
    "block_runs": cs.sweep(sampler="block", variance=variances, **tuning),
    "scaled_runs": cs.sweep(sampler="multiplicative", variance=0.2, a=[1.15, 2, 30], **tuning)
    + cs.sweep(sampler="multiplicative", variance=[0.003, 5], a=2, **tuning),
}
show = {
    "gibbs_start": views.traces(
        "mu", of="gibbs_run", first=30, caption="The first 30 Gibbs sweeps from a far start."
    ),
    "gibbs_histograms": views.histograms(
        "mu", "phi", of="gibbs_run", caption="Gibbs draws after the burn-in, and the exact density."
    ),
    "gibbs_table": views.estimates(of="gibbs_run"),
    "other_table": views.mixing(
        "mu", "sigma", "corr_mu_sigma", of="other_data", caption="Other simulated data sets."
    ),
    "other_intervals": views.forest("mu", "sigma", of="other_data"),
    "single_table": views.mixing("mu", "sigma", of="single_runs"),
    "single_traces": views.traces("mu", of="single_runs", first=1000, caption="Single-site walk."),
    "single_limits": views.histograms("phi", of="single_runs", caption="One limit for all three."),
    "block_table": views.mixing("mu", "sigma", of="block_runs"),
    "block_paths": views.pair(
        "mu", "phi", kind="path", of="block_runs", first=1500, caption="The first 1,500 sweeps."
    ),
    "scaled_table": views.mixing("mu", "sigma", of="scaled_runs"),
    "scaled_traces": views.traces(
        "phi", of="scaled_runs", first=1000, caption="The multiplicative proposal."
    ),
}
