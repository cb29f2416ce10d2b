"""The exam's formulas against the model, and its joint proposal against Gibbs steps."""

import numpy as np
import pandas as pd
from _linear_exact import posterior
from scipy import special
from three_groups import model

import custom_steps as cs
from custom_steps import views

exercise = "MSA101/MVE187 exam, October 2018"


def exact(data):
    """Given beta the groups are independent, and each mu integrates out in closed form."""
    groups = [y.to_numpy() for _, y in data.groupby("group")["y"]]
    least = 1e-5
    beta = np.geomspace(least, 40 + 2 * len(groups), 1500)
    fits = [posterior(np.ones((len(y), 1)), y, 1, 2, least) for y in groups]
    logs = [fit.log_weight - np.outer(beta - least, fit.tau) for fit in fits]
    evidence = sum(special.logsumexp(log, axis=1) + 2 * np.log(beta) for log in logs)
    weight = special.softmax(evidence + 2 * np.log(beta) - 2 * beta)
    of_tau = [weight @ special.softmax(log, axis=1) for log in logs]
    return {
        "mu": [w @ fit.mean[:, 0] for w, fit in zip(of_tau, fits, strict=True)],
        "tau": [w @ fit.tau for w, fit in zip(of_tau, fits, strict=True)],
        "beta": cs.Marginal(beta, weight),
    }


def f(data, mu, tau, beta):
    """The log posterior up to a constant. The groups are on the last axis."""
    group, y = data["group"].cat.codes.to_numpy(), data["y"].to_numpy()
    likelihood = np.nansum(
        np.log(tau[..., group]) - tau[..., group] * (y - mu[..., group]) ** 2, -1
    )
    prior = (np.log(tau) - mu**2 / 2).sum(-1) + (1 + 2 * mu.shape[-1]) * np.log(beta)
    return likelihood / 2 + prior - beta * (2 + tau.sum(-1))


def density_check(data, rng):
    size, logp = (
        len(data["group"].cat.categories),
        model(data.dropna()).compile_logp(jacobian=False),
    )

    def row(mu, tau, beta):
        point = {"mu": mu, "tau_log__": np.log(tau), "beta_log__": np.log(beta)}
        return {"f": f(data, mu, tau, beta), "log density": float(logp(point))}

    points = [(rng.normal(size=size), rng.gamma(2, size=size), rng.gamma(2)) for _ in range(4)]
    table = pd.DataFrame([row(*point) for point in points])
    return table.assign(difference=table["log density"] - table["f"])


def acceptance(run, rng):
    """The formula's mean over a run's draws, each with fresh proposals."""
    mu, tau, beta = (run.posterior[name].to_numpy() for name in ("mu", "tau", "beta"))
    old = f(run.data, mu, tau, beta) + 2 * (beta + tau.sum(-1))

    def chance():
        new_tau, new_beta = rng.exponential(1 / 2, tau.shape), rng.exponential(1 / 2, beta.shape)
        new = f(run.data, rng.normal(mu, 0.1**0.5), new_tau, new_beta)
        return np.exp(np.minimum(0, new + 2 * (new_beta + new_tau.sum(-1)) - old)).mean()

    return np.mean([chance() for _ in range(20)])


def rates(both, rng):
    by_formula = acceptance(both.one(sampler="gibbs"), rng)
    return [{"by the formula": by_formula, "in the run": both.one(sampler="joint").acceptance[0]}]


answers = ["mu", "tau", "beta"]


defaults = {"draws": 5000}


effort = {"joint": {"tune": 50_000, "thin": 300}}
comparison = {"draws": 1000, "tune": 500}

# Unthinned, so that the burn-in is exact to the sweep and the ESS has no ceiling.
grids = {
    "both": cs.grid(sampler="gibbs", thin=1)
    + cs.grid(sampler="joint", draws=200_000, tune=10_000, thin=1),
    "precise": cs.grid(data="simulated, sd 0.3", sampler=["gibbs", "joint"]),
}
show = {
    "density_table": views.table(density_check, caption="At four random points."),
    "rate_table": views.table(rates, caption="The joint proposal's acceptance rate."),
    "both_table": views.mixing("beta", of="both", caption="The first data set."),
    "both_intervals": views.forest(of="both", caption="The two samplers on the same data."),
    "precise_table": views.estimates("tau", of="precise"),
    "precise_traces": views.traces(
        "tau[1]", of="precise", caption="The first precision, on the second data set."
    ),
}
