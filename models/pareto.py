"""The upper end of a uniform, with a Pareto prior.

The posterior is again Pareto, so a rejection sampler can be held against exact draws. The bundled
observations are made up.
"""

import numba
import numpy as np
import pandas as pd
import pymc as pm
from scipy import integrate, stats

import custom_steps as cs
from custom_steps import views

exercise = "MSA101/MVE187 exam, October 2018"


def read(file):
    return cs.read_table(file, {"x": "positive"})["x"].to_numpy()


def edge(data, minimum):
    """The least value of theta that both the prior and the data allow."""
    return float(max(minimum, data.max()))


def model(data, sampler, minimum=2.0, alpha=3.0):
    least = edge(data, minimum)
    # NUTS diverges at the likelihood's cliff, unless a transform moves that out of its reach.
    beyond_cliff = pm.distributions.transforms.Interval(least, None)
    options = {"default_transform": beyond_cliff} if sampler in ("nuts", "nutpie") else {}
    with pm.Model() as model:
        theta = pm.Pareto("theta", alpha, minimum, initval=1.5 * least, **options)
        pm.Uniform("x", 0, theta, observed=data)
    return model


def exact_draw(model, data, minimum, alpha):
    return [cs.Gibbs(model.theta, pm.Pareto.dist(alpha + len(data), edge(data, minimum)))]


def rejection(model, data, minimum, alpha):
    least, n = edge(data, minimum), len(data)

    @numba.njit
    def propose_until_accepted(state, rng):
        while True:
            theta = least * (1 + rng.pareto(alpha))
            if rng.random() < (least / theta) ** n:
                return theta

    return [cs.FunctionStep(model.theta, propose_until_accepted)]


def exact(data, minimum, alpha):
    """Prior times likelihood on a grid, with no use of conjugacy."""
    excess = np.geomspace(1e-10, 1e6, 8000)
    theta = edge(data, minimum) * (1 + excess)
    log_density = stats.pareto.logpdf(theta, alpha, scale=minimum) - len(data) * np.log(theta)
    return {"theta": cs.Marginal(theta, np.exp(log_density - log_density.max()) * excess)}


def predictive(minimum, alpha):
    def quadrature(x):
        prior = stats.pareto(alpha, scale=minimum)
        return integrate.quad(lambda theta: prior.pdf(theta) / theta, max(x, minimum), np.inf)[0]

    x = minimum * np.array([0.25, 0.5, 1, 1.5, 2.5, 5])
    formula = alpha * minimum**alpha / ((alpha + 1) * np.maximum(minimum, x) ** (alpha + 1))
    return pd.DataFrame({"x": x, "formula": formula, "quadrature": map(quadrature, x)})


def darts(data, minimum, alpha, rng):
    """Proposals as points under the envelope; those under the posterior too are accepted."""
    least, n = edge(data, minimum), len(data)
    proposal, target = (stats.pareto(shape, scale=least) for shape in (alpha, alpha + n))
    theta = proposal.rvs(1000, random_state=rng)
    envelope, posterior = (alpha + n) / alpha * proposal.pdf(theta), target.pdf(theta)
    height = pd.Series(rng.uniform(0, envelope))
    curves = {"theta": theta, "envelope": envelope, "posterior": posterior}
    kept = height < posterior
    return pd.DataFrame(curves | {"accepted": height[kept], "rejected": height[~kept]})


datasets = {"made_up": np.array([1.2, 3.7, 0.4, 2.9, 3.1])}
samplers = {"exact_draw": exact_draw, "rejection": rejection}
answers = ["theta"]
defaults = {"draws": 10_000, "tune": 0}
comparison = {"draws": 1000, "tune": 500}

sweeps = {"both": cs.sweep(sampler=list(samplers))}
show = {
    "predictive_table": views.table(predictive, caption="The prior predictive density."),
    "dart_chart": views.chart(
        darts,
        x="theta",
        lines=["envelope", "posterior"],
        points=["accepted", "rejected"],
        log="x",
        ylabel="density",
        caption="1,000 proposals, each at a uniform height under the envelope.",
    ),
    "marginals": views.histograms(of="both", caption="The draws, and the exact posterior."),
    "both_table": views.estimates(of="both"),
}
