"""The Pareto formulas against quadrature, and rejection sampling against exact draws."""

import numpy as np
import pandas as pd
from scipy import integrate, stats

import custom_steps as cs
from custom_steps import views

exercise = "MSA101/MVE187 exam, October 2018"


def edge(data, minimum):
    """The least value of theta that both the prior and the data allow."""
    return float(max(minimum, data.max()))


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


answers = ["theta"]


defaults = {"draws": 10_000, "tune": 0}


comparison = {"draws": 1000, "tune": 500}

grids = {"both": cs.grid(sampler=["exact_draw", "rejection"])}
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
