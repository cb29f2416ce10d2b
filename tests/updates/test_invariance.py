"""Every move, on every target that it accepts, must turn exact posterior draws into such draws.

The exact draws come from NumPy alone, by rejection from the prior.
"""

import itertools
from functools import cache

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import custom_steps as cs
from custom_steps import Target
from custom_steps import updates as u
from custom_steps.compiler.routines import Memory
from custom_steps.structure.model import structure_of

REPLICATES, TRANSITIONS, TUNING = 20_000, 4, 300
MOST_ERRORS = 5.2  # About 10,000 comparisons are made.
Y = np.array([-0.8, 0.3, 1.9])
COUNTS, GROUP = np.array([0, 1, 3, 1]), np.array([0, 1, 2, 2])


# Each model returns a function that draws from its prior, and gives the draws' log likelihoods.


def funnel():
    pm.Normal("x", 0, pm.HalfNormal("s"), shape=4)

    def prior(rng, n):
        s = abs(rng.normal(size=n))
        return {"s": s, "x": s[:, None] * rng.normal(size=(n, 4))}, np.zeros(n)

    return prior


def hierarchy():
    x = pm.Normal("x", pm.Normal("m"), pm.HalfNormal("s"), shape=3)
    pm.Normal("y", x, 1.5, observed=Y)

    def prior(rng, n):
        m, s = rng.normal(size=n), abs(rng.normal(size=n))
        x = m[:, None] + s[:, None] * rng.normal(size=(n, 3))
        return {"m": m, "s": s, "x": x}, stats.norm.logpdf(Y, x, 1.5).sum(1)

    return prior


def bounded_mean():
    x = pm.Normal("x", pm.Uniform("m", -0.5, 1), shape=3)
    pm.Normal("y", x, 1.5, observed=Y)

    def prior(rng, n):
        m = rng.uniform(-0.5, 1, n)
        x = m[:, None] + rng.normal(size=(n, 3))
        return {"m": m, "x": x}, stats.norm.logpdf(Y, x, 1.5).sum(1)

    return prior


def heavy_tails():
    x = pm.StudentT("x", 4, mu=pm.Normal("m"), sigma=pm.HalfNormal("s"), shape=3)
    pm.Normal("y", x, 1.5, observed=Y)

    def prior(rng, n):
        m, s = rng.normal(size=n), abs(rng.normal(size=n))
        x = m[:, None] + s[:, None] * rng.standard_t(4, (n, 3))
        return {"m": m, "s": s, "x": x}, stats.norm.logpdf(Y, x, 1.5).sum(1)

    return prior


def rates():
    x = pm.Gamma("x", pm.Gamma("a", 2, 1), pm.Gamma("b", 3, 2), shape=3)
    pm.Poisson("y", x[GROUP], observed=COUNTS)

    def prior(rng, n):
        a, b = rng.gamma(2, 1, n), rng.gamma(3, 0.5, n)
        x = rng.gamma(a[:, None], 1 / b[:, None], (n, 3))
        return {"a": a, "b": b, "x": x}, stats.poisson.logpmf(COUNTS, x[:, GROUP]).sum(1)

    return prior


def spike():
    """The spike is so narrow that the slab's values are 1e10 of its widths away."""
    x = pm.Normal("x", 0.2, pt.where(pm.Bernoulli("z", 0.4, shape=3), 2, 1e-10))
    pm.Normal("y", x, observed=Y)

    def prior(rng, n):
        z = rng.random((n, 3)) < 0.4
        x = rng.normal(0.2, np.where(z, 2, 1e-10))
        return {"z": z, "x": x}, stats.norm.logpdf(Y, x).sum(1)

    return prior


def logit():
    a, s = pm.Normal("a"), pm.HalfNormal("s")
    pm.Binomial("y", 3, logit_p=a + s * pm.Normal("x", shape=3)[GROUP], observed=COUNTS)

    def prior(rng, n):
        a, s, x = rng.normal(size=n), abs(rng.normal(size=n)), rng.normal(size=(n, 3))
        p = special.expit(a[:, None] + s[:, None] * x[:, GROUP])
        return {"a": a, "s": s, "x": x}, stats.binom.logpmf(COUNTS, 3, p).sum(1)

    return prior


def mixture():
    w, m = pm.Beta("w", 2, 3), pm.Normal("m", 1, 1)
    pm.Normal("y", m * pm.Bernoulli("z", w, shape=3), observed=Y)

    def prior(rng, n):
        w, m = rng.beta(2, 3, n), rng.normal(1, 1, n)
        z = rng.random((n, 3)) < w[:, None]
        return {"w": w, "m": m, "z": z}, stats.norm.logpdf(Y, m[:, None] * z).sum(1)

    return prior


def many_labels():
    z = pm.DiscreteUniform("z", 0, 11, shape=3)
    pm.Normal("y", pm.Normal("m") + pm.HalfNormal("s") * (z - 5) / 4, observed=Y)

    def prior(rng, n):
        z, m, s = rng.integers(12, size=(n, 3)), rng.normal(size=n), abs(rng.normal(size=n))
        mean = m[:, None] + s[:, None] * (z - 5) / 4
        return {"z": z, "m": m, "s": s}, stats.norm.logpdf(Y, mean).sum(1)

    return prior


def hidden_chain():
    p = pm.Dirichlet("p", [2, 1, 1.5])
    rows = pt.stack([p, p[[2, 0, 1]], p[[1, 2, 0]]])
    z = cs.MarkovChain("z", np.full(3, 1 / 3), rows, shape=3)
    pm.Normal("y", pm.HalfNormal("s") * (z - 1), observed=Y)

    def prior(rng, n):
        p, s = rng.dirichlet([2, 1, 1.5], n), abs(rng.normal(size=n))
        steps = (rng.random((n, 2, 1)) > p.cumsum(1)[:, None, :2]).sum(2)
        z = np.c_[rng.integers(3, size=n), steps].cumsum(1) % 3
        return {"p": p, "s": s, "z": z}, stats.norm.logpdf(Y, s[:, None] * (z - 1)).sum(1)

    return prior


def counts():
    """Some of the mass lies beyond the counts that are summed."""
    n = pm.Poisson("n", pm.Gamma("rate", 16, 0.4), shape=2)
    pm.Binomial("y", n, pm.Beta("p", 2, 30), observed=[1, 4])

    def prior(rng, size):
        rate, p = rng.gamma(16, 2.5, size), rng.beta(2, 30, size)
        n = rng.poisson(rate[:, None], (size, 2))
        return {"rate": rate, "p": p, "n": n}, stats.binom.logpmf([1, 4], n, p[:, None]).sum(1)

    return prior


def gate():
    n = pm.Poisson("n", 0.3 + 3 * pm.Bernoulli("z", [0.3, 0.6]))
    pm.Normal("y", n, 2, observed=[2.5, 0.4])

    def prior(rng, size):
        z = rng.random((size, 2)) < [0.3, 0.6]
        n = rng.poisson(0.3 + 3 * z)
        return {"z": z, "n": n}, stats.norm.logpdf([2.5, 0.4], n, 2).sum(1)

    return prior


def fixed_sum():
    n = pm.Binomial("n", 4, [0.2, 0.5, 0.7])
    pm.Potential("sum", pt.where(pt.eq(n.sum(), 5), 0, -np.inf))

    def prior(rng, size):
        n = rng.binomial(4, [0.2, 0.5, 0.7], (size, 3))
        return {"n": n}, np.where(n.sum(1) == 5, 0, -np.inf)

    return prior


def lattice():
    cs.Ising("z", 0.6, field=0.2, shape=(2, 3))

    def prior(rng, n):
        z = rng.integers(2, size=(n, 2, 3))
        unlike = sum(abs(np.diff(z, axis=axis)).sum((1, 2)) for axis in (1, 2))
        return {"z": z}, 0.2 * z.sum((1, 2)) - 0.6 * unlike

    return prior


MOVES = {
    "slice": u.Slice(),
    "walk": u.RandomWalk(),
    "block walk": u.RandomWalk(blocked=True),
    "multiplicative": u.Multiplicative(),
    "logit walk": u.LogitWalk(),
    "independence": u.Independence(),
    "dense": u.Hamiltonian(u.Dense, most_steps=15),
    "diagonal": u.Hamiltonian(u.LowRank, most_steps=15),
    "sparse": u.Hamiltonian(u.Sparse),
    "newton": u.Newton(),
    "conjugate": u.Draw(u.Conjugate),
    "gaussian": u.Draw(u.Gaussian),
    "labels": u.Draw(u.Labels),
    "network": u.Draw(u.Network),
    "sites": u.SiteFlip(),
    "flips": u.SiteFlip("random"),
    "clusters": u.SwendsenWang(),
    "exchange": u.Exchange(),
    "prior": u.PriorProposal(),
}

# A model, a target, and moves that must accept it. The quick tests take the first of those.
CASES = [
    (funnel, Target(["s", "x"]), ["dense", "diagonal", "independence", "block walk"]),
    (funnel, Target("s"), ["multiplicative", "conjugate", "newton"]),
    (funnel, Target(["x", "s"]).along(u.rescaling), ["slice", "walk", "dense"]),
    (hierarchy, Target(["m", "x"]), ["gaussian", "sparse"]),
    (hierarchy, Target("s").without(["m", "x"], u.Gaussian), ["independence", "multiplicative"]),
    (hierarchy, Target(["m", "s"]).without("x", u.Gaussian), ["slice", "block walk"]),
    (rates, Target(["a", "b"]).without("x", u.Conjugate), ["diagonal", "slice"]),
    (rates, Target("b").without("x", u.Conjugate), ["newton", "slice"]),
    (spike, Target("z").without("x", u.Conjugate), ["labels", "flips"]),
    (hierarchy, Target(["x", "m"]).along(u.shifting), ["gaussian", "block walk"]),
    (bounded_mean, Target(["x", "m"]).along(u.shifting), ["gaussian", "slice"]),
    (hierarchy, Target(["x", "s"]).along(u.rescaling), ["dense", "slice"]),
    (heavy_tails, Target(["x", "s"]).along(u.rescaling), ["slice", "walk"]),
    (logit, Target(["a", "x"]), ["sparse", "gaussian", "dense"]),
    (logit, Target("x"), ["newton", "gaussian"]),
    (logit, Target(["x", "a"]).along(u.shifting), ["walk", "gaussian", "newton"]),
    (logit, Target(["x", "s"]).along(u.rescaling), ["slice"]),
    (mixture, Target("w"), ["conjugate", "multiplicative"]),
    (mixture, Target("z"), ["flips", "labels", "network", "sites"]),
    (mixture, Target(["w", "m"]).without("z", u.Labels), ["slice", "dense", "independence"]),
    (mixture, Target("z").without("m", u.Gaussian), ["labels", "flips", "slice"]),
    (mixture, Target("z").without("w", u.Conjugate), ["sites", "labels"]),
    (many_labels, Target(["m", "s"]).without("z", u.Labels), ["dense"]),
    (many_labels, Target("z").without("m", u.Gaussian), ["logit walk", "labels"]),
    (hidden_chain, Target("z"), ["network", "labels"]),
    (hidden_chain, Target("p"), ["dense", "walk"]),
    (hidden_chain, Target(["p", "s"]).without("z", u.Network), ["slice", "independence"]),
    (counts, Target(["rate", "p"]).without("n", u.Labels), ["independence", "dense"]),
    (counts, Target("n").without("p", u.Conjugate), ["slice", "walk"]),
    (gate, Target(["z", "n"]), ["prior", "block walk"]),
    (fixed_sum, Target("n"), ["exchange", "network"]),
    (lattice, Target("z"), ["clusters", "sites", "flips", "network"]),
]
IDS = [
    "-".join([model.__name__, *x.variables, *(["without", *x.partners] if x.partners else [])])
    + (f"-{x.symmetry.__name__}" if x.symmetry else "")
    for model, x, _ in CASES
]


@cache
def built(declare):
    """The model, and twice `REPLICATES` independent draws from its posterior."""
    with pm.Model() as model:
        prior = declare()
    rng = np.random.default_rng(0)
    draws, logs = prior(rng, 1_500_000)
    kept = np.flatnonzero(rng.random(logs.size) < np.exp(logs - logs.max()))[: 2 * REPLICATES]
    assert kept.size == 2 * REPLICATES
    return model, {name: x[kept].reshape(kept.size, -1).astype(float) for name, x in draws.items()}


def features(states, reference):
    """Each element's rank, whether it is in either tail, and the products of all pairs of ranks."""
    pairs = zip(np.sort(reference, axis=0).T, states.T, strict=True)
    ranks = np.array([np.searchsorted(known, x, "right") / known.size - 0.5 for known, x in pairs])
    products = [a * b for a, b in itertools.combinations_with_replacement(ranks, 2)]
    sizes = [abs(a) * b for a, b in itertools.permutations(ranks, 2)]  # A funnel shows in these.
    tails = [sign * ranks > edge for sign in (-1, 1) for edge in (0.47, 0.499)]
    return np.vstack([ranks, *tails, *products, *sizes])


def largest_error(step, draws):
    """In standard errors, the largest change that the step makes to the mean of a feature."""
    structure, memory = structure_of(step.model), Memory(1)
    run = memory.link(step.update.routine(structure))
    variables = list(structure.variables.values())
    values = [memory[x] for x in variables]
    ends = np.cumsum([x.size for x in variables])
    before, reference = np.split(np.hstack([draws[x.name] for x in variables]), 2)

    def moved(state, times, tuning):
        for value, end in zip(values, ends, strict=True):
            value[:] = state[end - value.size : end]
        for _ in range(times):
            run(tuning)
        return np.concatenate(values)

    for state in reference[:TUNING]:
        moved(state, 1, True)
    after = np.array([moved(state, TRANSITIONS, False) for state in before])
    memory.raise_fault(step.update.activity)
    is_moving = (abs(after - before) > 1e-9).any(axis=1).mean() > 0.05
    changes = features(after, reference) - features(before, reference)
    errors = abs(changes.mean(1)) / np.maximum(changes.std(1), 1e-9) * np.sqrt(REPLICATES)
    return errors.max(), is_moving


def assert_invariant(step, draws, must_move=True):
    error, is_moving = largest_error(step, draws)
    assert error < MOST_ERRORS, f"{step.update.move}: {error:.1f} standard errors"
    assert is_moving or not must_move, f"{step.update.move} hardly moves"


@pytest.mark.parametrize(("declare", "target", "moves"), CASES, ids=IDS)
def test_one_move_on_each_target(declare, target, moves):
    model, draws = built(declare)
    assert_invariant(cs.Step(target, MOVES[moves[0]], model=model), draws)


@pytest.mark.slow
@pytest.mark.parametrize(("declare", "target", "moves"), CASES, ids=IDS)
def test_every_move_that_accepts_a_target(declare, target, moves):
    model, draws = built(declare)
    for name, move in MOVES.items():
        try:
            step = cs.Step(target, move, model=model)
        except u.Declined:
            assert name not in moves
        else:
            assert_invariant(step, draws, must_move=name in moves)


def test_the_cases_cover_every_move():
    assert {name for *_, moves in CASES for name in moves} == set(MOVES)
    public = (getattr(u, name) for name in u.__all__)
    kinds = {x for x in public if isinstance(x, type) and issubclass(x, cs.Move)}
    from_users = {u.Gibbs, u.Forward, u.MetropolisHastings, cs.Move}
    assert kinds - from_users == set(map(type, MOVES.values()))


def stretch(state, rng):
    log_factor = rng.normal(0.3, 0.7)
    back = -0.5 * ((-log_factor - 0.3) ** 2 - (log_factor - 0.3) ** 2) / 0.49
    factor = np.exp(log_factor)
    return (state.s * factor, state.x * factor), back + 5 * log_factor


@pytest.mark.parametrize("compiled", [False, True])
def test_a_function_with_its_hastings_ratio(compiled):
    model, draws = built(funnel)
    function = numba.njit(stretch) if compiled else stretch
    assert_invariant(cs.FunctionStep(model.free_RVs, function, hastings=True, model=model), draws)


@pytest.mark.parametrize("blocked", [False, True])
def test_a_proposal_from_a_distribution(blocked):
    model, draws = built(hierarchy)
    proposal = pm.Normal.dist(0.5 * model["x"] + 0.3, 0.8)
    assert_invariant(
        cs.MetropolisHastings(model["x"], proposal, blocked=blocked, model=model), draws
    )


def test_a_step_on_a_coin():
    model, draws = built(funnel)
    assert_invariant(cs.Step(model["s"], u.Slice(), cs.Schedule(0.3), model=model), draws)


def test_the_harness_sees_a_ratio_that_is_slightly_wrong():
    def wrong(state, rng):
        proposal, log_ratio = stretch(state, rng)
        return proposal, log_ratio + 0.2 * np.log(proposal[0] / state.s)

    model, draws = built(funnel)
    step = cs.FunctionStep(model.free_RVs, wrong, hastings=True, model=model)
    assert largest_error(step, draws)[0] > MOST_ERRORS
