"""Every PyMC distribution in every role that it can have.

Each has one parameter t ~ Uniform(1, 2). The answers come from PyMC alone: its log density on a
grid of t for what is observed, and its forward draws, weighted by a child, for what is not.
"""

import warnings
from functools import cache

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from agreement import MOST_ERRORS
from pymc.pytensorf import compile as compiled
from pytensor.compile.mode import Mode
from scipy import special, stats

import custom_steps as cs

SPREAD = np.array([[1.0, 0.4, 0.1], [0.4, 2.0, -0.3], [0.1, -0.3, 1.5]])
PATH = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
ONES, CUTS = np.ones(3), np.array([0.5, 2.0])
POINTS = np.linspace(-1, 3, 9)


def shares(t):
    return pt.stack([t, 1, 2]) / (t + 3)


def start(*shape):
    return pm.MvNormal.dist(np.zeros(2), np.eye(2)) if shape else pm.Normal.dist()


SCALARS = {
    "AsymmetricLaplace": lambda t: {"kappa": t, "mu": 0, "b": 1},
    "Bernoulli": lambda t: {"p": t / 3},
    "Beta": lambda t: {"alpha": t, "beta": 2},
    "BetaBinomial": lambda t: {"alpha": t, "beta": 2, "n": 9},
    "Binomial": lambda t: {"n": 9, "p": t / 3},
    "Categorical": lambda t: {"p": shares(t)},
    "Cauchy": lambda t: {"alpha": t, "beta": 1},
    "ChiSquared": lambda t: {"nu": 2 * t},
    "DiracDelta": lambda t: {"c": 2},
    "DiscreteUniform": lambda t: {"lower": 0, "upper": 8},
    "DiscreteWeibull": lambda t: {"q": 0.9, "beta": t},
    "ExGaussian": lambda t: {"mu": 0, "sigma": 1, "nu": t},
    "Exponential": lambda t: {"lam": t},
    "Gamma": lambda t: {"alpha": 2, "beta": t},
    "Geometric": lambda t: {"p": t / 5},
    "Gumbel": lambda t: {"mu": t, "beta": 1},
    "HalfCauchy": lambda t: {"beta": t},
    "HalfNormal": lambda t: {"sigma": t},
    "HalfStudentT": lambda t: {"nu": 4, "sigma": t},
    "HurdleGamma": lambda t: {"psi": t / 3, "alpha": 2, "beta": t},
    "HurdleLogNormal": lambda t: {"psi": t / 3, "mu": t, "sigma": 0.5},
    "HurdleNegativeBinomial": lambda t: {"psi": 0.7, "mu": 3 * t, "alpha": 4},
    "HurdlePoisson": lambda t: {"psi": 0.7, "mu": 3 * t},
    "HyperGeometric": lambda t: {"N": 20, "k": 9, "n": 8},
    "Interpolated": lambda t: {"x_points": POINTS, "pdf_points": stats.norm.pdf(POINTS)},
    "InverseGamma": lambda t: {"alpha": 3, "beta": t},
    "Kumaraswamy": lambda t: {"a": t, "b": 2},
    "Laplace": lambda t: {"mu": t, "b": 1},
    "LogNormal": lambda t: {"mu": t, "sigma": 0.5},
    "Logistic": lambda t: {"mu": t, "s": 1},
    "LogitNormal": lambda t: {"mu": t - 1, "sigma": 1},
    "Moyal": lambda t: {"mu": t, "sigma": 1},
    "NegativeBinomial": lambda t: {"mu": 3 * t, "alpha": 4},
    "Normal": lambda t: {"mu": t, "sigma": 1},
    "NormalMixture": lambda t: {"w": [0.6, 0.4], "mu": pt.stack([t, 40]), "sigma": 1},
    "OrderedLogistic": lambda t: {"eta": t, "cutpoints": CUTS},
    "OrderedProbit": lambda t: {"eta": t, "cutpoints": CUTS},
    "Pareto": lambda t: {"alpha": 2 * t, "m": 1},
    "Poisson": lambda t: {"mu": 3 * t},
    "Rice": lambda t: {"nu": t, "sigma": 1},
    "SkewNormal": lambda t: {"mu": t, "sigma": 1, "alpha": 2},
    "SkewStudentT": lambda t: {"a": 3, "b": 2, "mu": t, "sigma": 1},
    "StudentT": lambda t: {"nu": 4, "mu": t, "sigma": 1},
    "Triangular": lambda t: {"lower": 0, "c": t, "upper": 3},
    "TruncatedNormal": lambda t: {"mu": t, "sigma": 1, "lower": 0.5, "upper": 4},
    "Uniform": lambda t: {"lower": 0, "upper": 1 + t},
    "VonMises": lambda t: {"mu": t, "kappa": 1},
    "Wald": lambda t: {"mu": t, "lam": 2},
    "Weibull": lambda t: {"alpha": t, "beta": 2},
    "ZeroInflatedBinomial": lambda t: {"psi": 0.7, "n": 60, "p": t / 3},
    "ZeroInflatedNegativeBinomial": lambda t: {"psi": 0.7, "mu": 3 * t, "alpha": 4},
    "ZeroInflatedPoisson": lambda t: {"psi": t / 3, "mu": 40},
}
ARRAYS = {
    "AR": lambda t: {"rho": [t / 3], "init_dist": start(), "steps": 2, "ar_order": 1},
    "CAR": lambda t: {"mu": 0 * ONES, "W": PATH, "alpha": 0.6, "tau": t},
    "Dirichlet": lambda t: {"a": t * ONES},
    "DirichletMultinomial": lambda t: {"n": 7, "a": t * ONES},
    "EulerMaruyama": lambda t: {
        "dt": 0.5,
        "sde_fn": lambda x, k: (-k * x, 1.0),
        "sde_pars": (t,),
        "init_dist": start(),
        "steps": 2,
    },
    "GARCH11": lambda t: {"omega": t, "alpha_1": 0.2, "beta_1": 0.3, "initial_vol": 1, "steps": 2},
    "GaussianRandomWalk": lambda t: {"sigma": t, "init_dist": start(), "steps": 2},
    "KroneckerNormal": lambda t: {"mu": t * np.ones(4), "covs": [SPREAD[:2, :2]] * 2},
    "LKJCholeskyCov": lambda t: {"n": 2, "eta": 2, "sd_dist": pm.Gamma.dist(4, t, size=2)},
    "LKJCorr": lambda t: {"n": 3, "eta": 2},
    "MatrixNormal": lambda t: {
        "mu": t * np.ones((2, 3)),
        "rowcov": SPREAD[:2, :2],
        "colcov": SPREAD,
    },
    "Multinomial": lambda t: {"n": 7, "p": shares(t)},
    "MvGaussianRandomWalk": lambda t: {
        "mu": t * np.ones(2),
        "cov": SPREAD[:2, :2],
        "init_dist": start(2),
        "steps": 1,
    },
    "MvNormal": lambda t: {"mu": t * ONES, "cov": SPREAD},
    "MvStudentT": lambda t: {"nu": 5, "mu": t * ONES, "scale": SPREAD},
    "MvStudentTRandomWalk": lambda t: {
        "nu": 5,
        "mu": t * np.ones(2),
        "scale": SPREAD[:2, :2],
        "init_dist": start(2),
        "steps": 1,
    },
    "OrderedMultinomial": lambda t: {"eta": t, "cutpoints": CUTS, "n": 7},
    "RandomWalk": lambda t: {
        "init_dist": start(),
        "innovation_dist": pm.Laplace.dist(t, 1),
        "steps": 2,
    },
    "StickBreakingWeights": lambda t: {"alpha": t, "K": 2},
    "Wishart": lambda t: {"nu": 5, "V": t * SPREAD[:2, :2]},
    "ZeroSumNormal": lambda t: {"sigma": t, "support_shape": (3,)},
}
PARAMETERS = SCALARS | ARRAYS
# PyMC takes the constraint on their rows for granted, so it cannot impute a part of one either.
CONSTRAINED = {
    "Dirichlet",
    "StickBreakingWeights",
    "ZeroSumNormal",
    "Wishart",
    "LKJCorr",
    "LKJCholeskyCov",
}
OTHERS = {
    *("Censored", "Truncated", "Mixture"),  # They are roles.
    *("Flat", "HalfFlat", "ICAR"),  # They have no draws, and a test of their own below.
    *("CustomDist", "DensityDist", "Simulator"),  # In test_whole_support and test_fallbacks.
    *("Distribution", "Continuous", "Discrete", "SymbolicRandomVariable"),  # Base classes.
    *("Lognormal", "WishartBartlett"),  # Old names.
    "PolyaGamma",  # It needs another package.
}
GRID = 1 + (np.arange(40) + 0.5) / 40
REFUSALS = NotImplementedError, ValueError, TypeError, StopIteration, AssertionError
DRAWS_AT_EACH = 1000
PYTHON = Mode(linker="py", optimizer="fast_compile")


def test_no_distribution_is_left_out():
    assert set(pm.distributions.__all__) - OTHERS == set(PARAMETERS)


class Family:
    """A distribution, or a censored, truncated or mixed form of it."""

    def __init__(self, name, form):
        self.name, self.form = name, form
        base = base_draws(name)
        self.low, self.high = np.quantile(base, [0.25, 0.8], method="nearest")
        if name in ("Categorical", "OrderedLogistic", "OrderedProbit"):
            self.high = 1  # At the last category, PyMC's upper tail rounds to NaN.
        self.core_shape = base.shape[2:]

    def _base(self, t, name=None, **options):
        family, parameters = getattr(pm, self.name), PARAMETERS[self.name](t)
        if self.name == "LKJCholeskyCov":
            options |= {"compute_corr": False}
        if name and self.name == "ZeroSumNormal":
            options = {"observed": options["observed"]} if options else {"shape": 3}
            del parameters["support_shape"]
        if "observed" in options and "Walk" in self.name:  # The data give its shape.
            del parameters["steps"], options["size"]
        if name and self.name.startswith("Ordered"):
            options |= {"compute_p": False}
        return (
            family(name, **parameters, **options) if name else family.dist(**parameters, **options)
        )

    def __call__(self, t, name=None, **options):
        if self.form == "plain":
            return self._base(t, name, **options)
        if self.form == "mixed":
            family, arguments = (
                pm.Mixture,
                ([0.7, 0.3], [self._base(t), self._base(pt.as_tensor(1.9))]),
            )
        else:
            family = pm.Censored if self.form == "censored" else pm.Truncated
            arguments = self._base(t), self.low, self.high
        return family(name, *arguments, **options) if name else family.dist(*arguments, **options)

    def draws(self):
        """For each t, forward draws and whether each counts. The forms are worked out here."""
        x = base_draws(self.name)
        counts = np.ones(x.shape[:2], dtype=bool)
        if self.form == "censored":
            return np.clip(x, self.low, self.high), counts
        if self.form == "truncated":
            return x, (self.low <= x) & (x <= self.high)
        if self.form == "mixed":
            x = x.copy()
            x[:, :300] = base_draws(self.name, 1.9)[:, :300]
        return x, counts

    def log_likelihood(self, data):
        t, rows = pt.dscalar(), data if np.ndim(data) > len(self.core_shape) else [data]
        logp = pt.sum([pm.logp(self(t), row).sum() for row in rows])
        function = compiled([t], logp, mode=PYTHON, on_unused_input="ignore")
        return np.array([function(value) for value in GRID])


@cache
def base_draws(name, fixed=None):
    t, family = pt.dscalar(), Family.__new__(Family)
    family.name = name
    draw = family._base(t, size=DRAWS_AT_EACH)
    function = compiled(
        [t], draw, random_seed=[1, 2][bool(fixed)], mode=PYTHON, on_unused_input="ignore"
    )
    return np.array([function(fixed or value) for value in GRID])


def element(x, core_shape):
    """One element of a draw, which for a matrix lies below the diagonal."""
    return x[(..., 1, 0)[: len(core_shape) + 1]]


def assert_expectation(draws, values, log_weights):
    """The draws have the mean and the second moment of the weighted values, within both errors."""
    weights = special.softmax(log_weights)
    for power in (1, 2):
        ours, theirs = np.asarray(draws, float) ** power, values**power
        mean = (weights * theirs).sum()
        variance = (weights * (theirs - mean) ** 2).sum()
        ess = float(az.ess(ours, method="mean")) if ours.std() else ours.size
        own_error = (weights**2 * (theirs - mean) ** 2).sum() if values.ndim > 1 else 0
        assert ess > 100
        error = np.sqrt(variance / ess + own_error)
        assert abs(ours.mean() - mean) <= MOST_ERRORS * error + 2e-3, (ours.mean(), mean, error)


def sample():
    options = {"progressbar": False, "compute_convergence_checks": False}
    return cs.sample(1500, 500, chains=2, cores=1, random_seed=20270102, **options).posterior


def squasher(family):
    x, counts = family.draws()
    values = element(x, family.core_shape)[counts]
    centre, scale = np.median(values), np.ptp(np.quantile(values, [0.1, 0.9])) / 2 or 1.0
    return lambda x, tanh=np.tanh: tanh((x - centre) / scale)


def weighed_draws(family):
    x, counts = family.draws()
    with np.errstate(divide="ignore"):
        log_weights = np.log(counts / counts.sum(axis=1, keepdims=True))
    return squasher(family)(element(x, family.core_shape).astype(float)), log_weights


def pymc_can(compute):
    """PyMC lacks some CDFs, has others for scalars only, and cannot impute every family."""
    try:
        return bool(np.isfinite(compute()).any())
    except REFUSALS:
        return False


def observe(family, data):
    with pm.Model() as model:
        family(pm.Uniform("t", 1, 2), "y", observed=data, size=len(data))
    return model


def has_a_density(family, data):
    return pymc_can(lambda: observe(family, data).logp().ndim)


CASES = [
    *((name, form) for name in SCALARS for form in ("plain", "censored", "truncated", "mixed")),
    *((name, "plain") for name in ARRAYS),
    *((name, "mixed") for name in ("Dirichlet", "Multinomial", "MvNormal", "MvStudentT")),
]


def every_case(test):
    quick = {("HurdleGamma", "plain"), ("Normal", "censored"), ("Poisson", "mixed")}
    cases = [pytest.param(*case, marks=[] if case in quick else pytest.mark.slow) for case in CASES]
    return pytest.mark.filterwarnings("ignore")(
        pytest.mark.parametrize(("name", "form"), cases)(test)
    )


@every_case
def test_observed_missing_and_predicted(name, form):
    family = Family(name, form)
    x, counts = family.draws()
    data = x[10][counts[10]][-6:]
    if not has_a_density(family, data):
        with pytest.raises(REFUSALS), observe(family, data):
            sample()
        return
    gappy = np.concatenate([data, np.full((1, *family.core_shape), np.nan)])
    keeps_rows = form == "plain" and name in ("Dirichlet", "StickBreakingWeights")
    has_gap = (keeps_rows or name not in CONSTRAINED) and has_a_density(family, gappy)
    if not has_gap:
        with pytest.raises(REFUSALS), observe(family, gappy):
            sample()
    with observe(family, gappy if has_gap else data) as model:
        family(model["t"], "new")
        posterior = sample()
    log_likelihood = family.log_likelihood(data)
    assert_expectation(posterior["t"], GRID, log_likelihood)
    values, log_weights = weighed_draws(family)
    unseen = [posterior["new"].values, *([posterior["y"].values[:, :, -1]] if has_gap else [])]
    for draws in unseen:
        ours = squasher(family)(element(draws, family.core_shape))
        assert_expectation(ours, values, log_weights + log_likelihood[:, None])


@every_case
def test_latent_with_a_child(name, form):
    family = Family(name, form)
    x, counts = family.draws()
    if not pymc_can(lambda: family.log_likelihood(x[0][counts[0]][0])):
        with pytest.raises(REFUSALS), pm.Model():
            family(pm.Uniform("t", 1, 2), "x")
            sample()
        return
    squashed = squasher(family)
    with pm.Model():
        x = family(pm.Uniform("t", 1, 2), "x")
        pm.Normal("y", squashed(element(x, family.core_shape), pt.tanh), 0.6, observed=0.5)
        posterior = sample()
    values, log_weights = weighed_draws(family)
    log_weights = log_weights + stats.norm.logpdf(0.5, values, 0.6)
    assert_expectation(
        squashed(element(posterior["x"].values, family.core_shape)), values, log_weights
    )
    assert_expectation(posterior["t"], np.broadcast_to(GRID[:, None], values.shape), log_weights)


@pytest.mark.parametrize("name", sorted(CONSTRAINED - {"LKJCholeskyCov"}))
def test_a_missing_part_of_a_constrained_row_is_refused(name):
    data = base_draws(name)[0, :3].copy()
    data.flat[-2:] = np.nan
    with pm.Model(), warnings.catch_warnings(action="ignore"):
        Family(name, "plain")(pm.Uniform("t", 1, 2), "y", observed=data, size=3)
        with pytest.raises(ValueError, match="y has missing parts"):
            sample()


def test_distributions_without_draws():
    with pm.Model():
        pm.Normal("a", pm.Flat("flat"), observed=1.0)
        pm.Poisson("b", pm.HalfFlat("half"), observed=2)
        pm.Normal("c", pm.ICAR("field", PATH, zero_sum_stdev=0.1), observed=ONES * [1, 0, -1])
        posterior = sample()
    precision = np.diag(PATH.sum(0)) - PATH + np.eye(3) + 1 / 0.3**2
    covariance = np.linalg.inv(precision)
    exact = {
        "flat": stats.norm(1),
        "half": stats.gamma(3),
        "field": stats.norm(covariance[0] @ [1, 0, -1], covariance[0, 0] ** 0.5),
    }
    for name, dist in exact.items():
        draws, values = posterior[name].values.reshape(2, 1500, -1)[..., 0], dist.ppf(GRID - 1)
        assert_expectation(dist.cdf(draws), dist.cdf(values), np.zeros(40))
