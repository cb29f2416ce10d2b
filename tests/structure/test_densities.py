"""The scalar form of a model's density, as compiled, against PyMC's own."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.compile.mode import Mode
from scipy import sparse

import custom_steps as cs
from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Memory
from custom_steps.structure.factors import Density
from custom_steps.structure.model import structure_of
from custom_steps.structure.starts import find_start
from custom_steps.symbolic.expressions import Computed, Read
from custom_steps.updates.densities import finish

RNG = np.random.default_rng(1)
X, Y = RNG.normal(size=(12, 3)), RNG.normal(size=12)
GROUP, COUNTS = np.arange(12) % 3, RNG.poisson(2, size=12)
RING = np.roll(np.eye(6, dtype=int), 1, 0) + np.roll(np.eye(6, dtype=int), -1, 0)


def real_families():
    m, s = pm.Normal("m"), pm.Exponential("s", 2)
    for family in (pm.Normal, pm.Laplace, pm.Cauchy, pm.Logistic, pm.Gumbel, pm.Moyal):
        family(family.__name__, m, s, observed=Y)
    pm.StudentT("t", nu=s + 1, mu=m, lam=s, observed=Y)
    pm.SkewNormal("skew", mu=m, sigma=s, alpha=2, observed=Y)
    pm.TruncatedNormal("both", m, s, lower=-3, upper=3, observed=Y)
    pm.Censored("censored", pm.Normal.dist(m, s), lower=0, observed=np.maximum(Y, 0))


def positive_families():
    a, b = pm.Gamma("a", 3, 2), pm.InverseGamma("b", 3, 2)
    for family in (pm.Gamma, pm.InverseGamma, pm.Weibull, pm.LogNormal, pm.Wald):
        family(family.__name__, a, b, observed=np.exp(Y))
    pm.Beta("beta", a, b, observed=1 / (1 + np.exp(Y)))
    pm.Pareto("pareto", a, b)
    pm.HalfCauchy("half", a)
    pm.Uniform("uniform", -a, b)
    pm.Truncated("cut", pm.Exponential.dist(a), upper=30, observed=np.exp(Y))


def count_families():
    p, rate, n = pm.Beta("p", 2, 2), pm.HalfNormal("rate", 3), pm.DiscreteUniform("n", 0, 30)
    pm.Binomial("binomial", n, p, observed=COUNTS)
    pm.Poisson("exposed", rate * np.sign(COUNTS), observed=COUNTS)
    pm.NegativeBinomial("negative", mu=rate, alpha=p, observed=COUNTS)
    pm.Geometric("geometric", p, observed=COUNTS + 1)
    pm.BetaBinomial("beta_binomial", alpha=rate, beta=p, n=9, observed=COUNTS)
    pm.ZeroInflatedPoisson("inflated", p, rate, observed=COUNTS)
    pm.Bernoulli("seen", pm.Bernoulli("present", p, shape=12) * p, observed=COUNTS > 1)


def regressions():
    b, u = pm.Normal("b", shape=3), pm.Normal("u", shape=3)
    eta = X @ b + u[GROUP]
    pm.Normal("linear", eta, np.exp(X[:, 0]), observed=1e3 + Y)
    pm.Normal("repeated", (X @ b)[GROUP] + u[GROUP], observed=Y)
    pm.Bernoulli("logit", logit_p=eta, observed=Y > 0)
    pm.Bernoulli("probit", pm.math.invprobit(eta / 4), observed=Y > 0)
    pm.Binomial("by_hand", 9, pt.exp(eta) / (1 + pt.exp(eta)), observed=COUNTS)
    pm.Poisson("log", pt.exp(eta), observed=COUNTS)
    pm.Categorical("softmax", logit_p=X * b, observed=GROUP)
    cuts = pm.Normal("cuts", [-1, 1], transform=pm.distributions.transforms.ordered)
    pm.OrderedLogistic("ordered", eta, cuts, observed=GROUP, compute_p=False)


def indexing():
    w = pm.Dirichlet("w", np.ones((3, 3)))
    z = pm.Categorical("z", w[GROUP])
    chain = cs.MarkovChain("chain", w[0], w, shape=(2, 6))
    mu, s = pm.Normal("mu", shape=(3, 2)), pm.HalfNormal("s")
    pm.Normal("picked", mu[z, 0] + mu[chain.ravel() - 1, GROUP % 2], observed=Y)
    pm.Normal("stacked", pt.stack([s, mu[0, 0], 2.0])[z], observed=Y)
    pm.Normal("assigned", pt.zeros(12)[2:5].set(mu[:, 1])[[0, 3]].inc(s), observed=Y)
    pm.Normal("summed", pt.cumsum(mu, axis=0).T.ravel(), observed=Y[:6])
    pm.Normal("by_group", pt.zeros(3)[GROUP].inc(s * Y) + pt.zeros(3)[z].inc(Y), observed=Y[:3])
    change = pm.DiscreteUniform("change", 0, 11)
    pm.Poisson("before", pt.where(np.arange(12) < change, s, w[0, 0]), observed=COUNTS)
    pm.NormalMixture("mixed", w[1], mu[:, 0], sigma=s, observed=Y)
    pm.Normal("gappy", s, observed=np.where(GROUP == 0, np.nan, Y))


def multivariate():
    mean, s = pm.Normal("mean", shape=3), pm.HalfNormal("s")
    precision = pm.Wishart("precision", 5, np.eye(3))
    pm.MvNormal("by_precision", mean, tau=precision, observed=X)
    pm.MvNormal("fixed", mean, cov=X.T @ X, observed=X)
    pm.Multinomial("multinomial", 6, pm.Dirichlet("w", s * np.ones(3)), observed=[1, 5, 0])
    pm.ZeroSumNormal("zero_sum", s, shape=4)
    pm.CAR("car", np.zeros(6), RING, alpha=pm.Beta("alpha", 2, 2), tau=s)
    pm.ICAR("icar", RING, sigma=2, zero_sum_stdev=0.1)
    pm.GaussianRandomWalk("walk", sigma=s, init_dist=pm.Normal.dist(), steps=5)
    cs.Ising("lattice", 0.4, field=X[:3], periodic=True, shape=(3, 3))


def no_scalar_form():
    x, k = pm.Normal("x", shape=6), pm.DiscreteUniform("k", 1, 5)
    pm.Potential("sorted", pt.sort(pt.tile(x, 10))[1])
    pm.Potential("ragged", x[:k].sum())
    pm.Potential("bessel", pt.i0(x))
    pm.Potential("sparse", pytensor.sparse.dot(sparse.csr_matrix(RING * 1.0), x[:, None]) ** 2)
    smoothed = pytensor.scan(
        lambda new, old: new + old / 2, [x], [pt.zeros(())], return_updates=False
    )
    pm.Normal("y", smoothed, observed=Y[:6])


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize(
    "declare",
    [
        real_families,
        positive_families,
        count_families,
        regressions,
        indexing,
        multivariate,
        no_scalar_form,
    ],
)
def test_compiled_density_changes_as_pymcs_does(declare):
    with pm.Model() as model:
        declare()
    structure = structure_of(model)
    density = Density.of(structure.factors)
    memory = Memory(0)
    ours = memory.link(finish(Code(), density))
    theirs = remove_value_transforms(model).compile_logp(
        mode=Mode("py", "fast_run").excluding("fusion")
    )
    rng, gaps = np.random.default_rng(2), []
    for _ in range(6):
        state = find_start(structure, rng)
        for name, variable in structure.variables.items():
            memory[variable][:] = state[name].ravel()
        expected = theirs({name: state[name].astype(model[name].dtype) for name in state})
        assert np.isfinite(expected)
        gaps.append((ours() - expected, expected))
    differences, sizes = np.transpose(gaps)
    assert np.ptp(differences) < 1e-6 + 1e-10 * np.abs(sizes).max()

    sources = {node.source for node in density.expr.walk() if isinstance(node, Read)}
    in_python = [
        s.function.name for s in sources if isinstance(s, Computed) and not s.function.is_compiled
    ]
    assert bool(in_python) == (declare is no_scalar_form), in_python
