"""Compare draws with exact answers, within Monte Carlo error."""

import warnings
from contextlib import contextmanager, suppress

import arviz as az
import numpy as np
import pymc as pm
from scipy import special

import custom_steps as cs
from custom_steps.steps.foreign import NUTS

# Thousands of comparisons are made, so one in 500,000 may fail by chance.
MOST_ERRORS = 4.75

TOY_DATA = np.array([
    -0.111, 4.019, 1.128, 2.707, 1.86, 0.337, 0.383, 2.579, 0.357, 2.079,
    1.737, 1.234, -1.552, 2.991, 2.122, 1.387, 1.706, 2.562, 3.111, 0.284,
])  # fmt: skip
_RNG = np.random.default_rng(3)
NOISE = _RNG.normal(size=(4, 60))
UNIFORMS = _RNG.random(400)


def run(runner="cs", step=None, draws=None, **options):
    """The posterior through either runner. PyMC's is slower, so it makes fewer draws."""
    sample, default = (cs.sample, 20_000) if runner == "cs" else (pm.sample, 4000)
    quiet = {"progressbar": False, "compute_convergence_checks": False}
    defaults = {"chains": 2, "cores": 1, "random_seed": 20270102, **quiet}
    return sample(draws or default, step=step, **(defaults | options)).posterior


@contextmanager
def right_or_loud():
    """For a run with convergence checks: its warning excuses the assertions that follow it."""
    with warnings.catch_warnings(), suppress(cs.ConvergenceWarning):
        warnings.simplefilter("error", cs.ConvergenceWarning)
        yield


def assert_mean(draws, exact, least_ess=100):
    """Each element's mean agrees with `exact`, from chains that mixed well enough to tell."""
    values = np.asarray(draws, dtype=float)
    columns = values.reshape(*values.shape[:2], -1)
    for i, expected in enumerate(np.broadcast_to(exact, values.shape[2:]).ravel()):
        column = columns[..., i]
        ess = float(az.ess(column, method="mean"))
        assert ess >= least_ess, f"element {i} has an ESS of {ess:.0f}"
        # The floor is what one draw in the run would contribute, for events too rare to be seen.
        error = max(column.std() / np.sqrt(ess), 1 / ess if np.isin(column, (0, 1)).all() else 0)
        found = column.mean()
        assert abs(found - expected) <= MOST_ERRORS * error + 1e-12, (
            f"element {i}: {found:.6g} +- {error:.2g}, not {expected:.6g}"
        )


def assert_moments(draws, mean, sd, **options):
    values = np.asarray(draws, dtype=float)
    assert_mean(values, mean, **options)
    assert_mean((values - mean) ** 2, np.square(sd), **options)


def assert_distribution(draws, exact, **options):
    """The draws put the right mass below several quantiles of a frozen SciPy distribution."""
    for level in (0.05, 0.3, 0.6, 0.95):
        quantile = exact.ppf(level)
        assert_mean(np.asarray(draws) <= quantile, exact.cdf(quantile), **options)


def toy_model():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 1)
        phi = pm.Gamma("phi", 0.25, 0.25)
        pm.Normal("x", mu, tau=phi, observed=TOY_DATA)
        pm.Deterministic("sigma", phi**-0.5)
    return model


def toy_gibbs(model):
    mu, phi, x = model["mu"], model["phi"], TOY_DATA
    precision = 1 + len(x) * phi
    return [
        cs.Gibbs(mu, pm.Normal.dist(phi * x.sum() / precision, tau=precision), model=model),
        cs.Gibbs(
            phi, pm.Gamma.dist(0.25 + len(x) / 2, 0.25 + ((x - mu) ** 2).sum() / 2), model=model
        ),
    ]


def assert_toy_posterior(posterior):
    mu, sigma = posterior["mu"], posterior["sigma"]
    assert_moments(mu, 1.4103013, 0.29939893)
    assert_moments(posterior["phi"], 0.57326855, 0.18442597)
    assert_mean((mu - 1.4103013) * (sigma - 1.3749599), -0.14388248 * 0.29939893 * 0.23533273)


def by_nuts(variables, model=None):
    return cs.Step(variables, NUTS(), model=model)


def assert_weighted(draws, values, log_weights, **options):
    """The draws have the moments of `values` under a grid's or an enumeration's weights."""
    weights = special.softmax(np.ravel(log_weights))
    values = np.reshape(values, (weights.size, *np.shape(draws)[2:]))
    mean = np.tensordot(weights, values, 1)
    assert_moments(draws, mean, np.sqrt(np.tensordot(weights, (values - mean) ** 2, 1)), **options)


def grid(*ranges, points=80):
    axes = [np.linspace(low, high, 2 * points + 1)[1::2] for low, high in ranges]
    return [x.ravel() for x in np.meshgrid(*axes, indexing="ij")]
