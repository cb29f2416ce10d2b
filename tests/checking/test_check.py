"""`cs.check` passes right steps and catches wrong ones."""

import math
import random
from functools import partial

import numba
import numpy as np
import pymc as pm
import pytest
from agreement import TOY_DATA, toy_gibbs, toy_model
from scipy import stats

import custom_steps as cs
from custom_steps import updates
from custom_steps.checking import ranks

N, TOTAL = len(TOY_DATA), TOY_DATA.sum()
SPIKES = np.array([16, 18, 22, 25, 27])


def verdicts(steps, **options):
    return cs.check(steps, random_seed=2027, **options).table()


def assert_all_pass(steps, **options):
    result = cs.check(steps, random_seed=2027, **options)
    assert result, result


@pytest.fixture(scope="module")
def toy():
    return toy_model()


def draw_mu(state, rng, inflation=1):
    precision = 1 + N * state.phi
    return rng.normal(state.phi * TOTAL / precision, (inflation / precision) ** 0.5)


def rate_of_phi(state):
    return 0.25 + ((TOY_DATA - state.mu) ** 2).sum() / 2


def multiply_phi(state, rng, hastings=1):
    u = rng.uniform(0.5, 2)
    log_ratio = (N / 2 - 0.75 - hastings) * np.log(u) - rate_of_phi(state) * state.phi * (u - 1)
    return state.phi * u if np.log(rng.random()) < log_ratio else state.phi


def jellyfish_model(most=5600):
    with pm.Model() as model:
        n = pm.DiscreteUniform("N", SPIKES.max(), most)
        pm.Binomial("k", n, pm.Beta("theta", 2, 15), observed=SPIKES)
    return model


@numba.njit
def uncorrected_logit_walk(state, rng):
    """A walk on the logit scale that is accepted as if it were symmetric."""
    lower, upper = SPIKES.max(), 5600
    if state.N in (lower, upper):
        return state.N
    logit = np.log((state.N - lower) / (upper - state.N)) + 0.25 * rng.normal()
    new = round(lower + (upper - lower) / (1 + np.exp(-logit)))
    log_ratio = SPIKES.size * (new - state.N) * np.log1p(-state.theta)
    for k in SPIKES:
        log_ratio += math.lgamma(new + 1) - math.lgamma(new - k + 1)
        log_ratio -= math.lgamma(state.N + 1) - math.lgamma(state.N - k + 1)
    return new if np.log(rng.random()) < log_ratio else state.N


def test_functions_that_close_over_the_data_pass(toy):
    with toy:
        steps = [cs.FunctionStep(toy["mu"], draw_mu), cs.FunctionStep(toy["phi"], multiply_phi)]
    assert_all_pass(steps, replicates=2000)


@pytest.mark.parametrize(
    ("name", "function", "symptom"),
    [
        ("phi", lambda state, rng: multiply_phi(state, rng, hastings=0), "phi comes out too high"),
        ("phi", lambda state, rng: rng.gamma(0.25 + N / 2, rate_of_phi(state)), "too high"),
        ("mu", lambda state, rng: draw_mu(state, rng, inflation=2), "mu is spread too widely"),
        ("mu", lambda state, rng: draw_mu(state, rng, inflation=0.8), "too narrowly"),
        ("phi", lambda state, rng: rng.normal(), "model does not allow"),
    ],
    ids=["no Hastings factor", "rate as scale", "doubled variance", "small variance", "support"],
)
def test_wrong_steps_fail_and_their_neighbours_do_not(toy, name, function, symptom):
    right = next(step for step in toy_gibbs(toy) if step.names != [name])
    table = verdicts([cs.FunctionStep(toy[name], function, model=toy), right], replicates=1500)
    assert list(table["verdict"]) == ["fails", "passes"]
    assert symptom in table["note"][0]


@pytest.mark.slow
def test_the_uncorrected_jellyfish_sampler_fails_and_the_logit_walk_passes():
    with jellyfish_model() as model:
        steps = [cs.FunctionStep(model["N"], uncorrected_logit_walk), cs.LogitWalk(model["N"])]
    assert list(verdicts(steps)["verdict"]) == ["fails", "passes"]


def test_right_marginals_with_wrong_dependence_fail():
    with pm.Model():
        x = pm.Normal("x")
        y = pm.Normal("y", 0.8 * x, 0.6)
        table = verdicts(cs.FunctionStep([x, y], lambda _, rng: rng.normal(size=2)), replicates=300)
    assert set(table["note"]) == {"the log density comes out too low"}


def test_a_flat_prior_and_a_potential_are_no_obstacle():
    with pm.Model():
        x = pm.Flat("x")
        pm.Potential("well", -(x**2) / 2)
        steps = [cs.FunctionStep(x, lambda _, rng, sd=sd: rng.normal(0, sd)) for sd in (1, 1.5)]
    assert list(verdicts(steps, replicates=300)["verdict"]) == ["passes", "fails"]


def test_an_improper_posterior_is_untested():
    with pm.Model():
        result = cs.check(cs.RandomWalk(pm.Flat("x")), random_seed=1)
    assert not result
    assert "untested" in repr(result)
    assert "improper" in repr(result)


def test_a_step_that_outdoes_a_trapped_reference_is_not_condemned():
    with pm.Model():
        x = pm.NormalMixture("x", [0.9, 0.1], [-500, 500], 1, initval=500)
        exact = cs.FunctionStep(x, lambda _, rng: rng.normal(500 if rng.random() < 0.1 else -500))
    assert list(verdicts(exact, replicates=300)["verdict"]) == ["untested"]


def test_rounding_error_is_no_fault():
    with pm.Model():
        w = pm.Dirichlet("w", np.ones(3))
        assert_all_pass(cs.FunctionStep(w, lambda _, rng: rng.dirichlet([1] * 3)), replicates=1000)


def test_a_step_that_never_moves_does_not_pass(toy):
    stay = cs.FunctionStep(toy["mu"], lambda state, _: state.mu, model=toy)
    assert list(verdicts(stay, replicates=200)["note"]) == ["the step never moved it"]


def test_a_step_that_never_runs_does_not_pass(toy):
    idle = cs.Step(toy["mu"], updates.Slice(), cs.Schedule(share=0), model=toy)
    assert list(verdicts(idle)["note"]) == ["its share is 0, so it never runs"]


def stretch(state, rng):
    factor = np.exp(rng.normal())
    return state.x * factor, np.log(factor)


def walk(scale):
    return lambda state, rng: (state.x + scale * rng.normal(), 0.0)


@pytest.mark.parametrize(
    ("declare", "propose", "note"),
    [
        (lambda: pm.Normal("x", 1), stretch, "it never takes x from"),
        (lambda: pm.Normal("x"), walk(1e-5), "hardly moved"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                (lambda: pm.Poisson("x", 5), lambda s, r: (s.x + r.choice([-2, 2]), 0.0), "even"),
                (lambda: pm.Normal("x", shape=2), walk(np.array([1, 0])), "never moves x[1]"),
                (lambda: pm.Gamma("x", 0.5, 1), stretch, ""),
                (lambda: pm.Cauchy("x", 0, 1), walk(1), ""),
                (lambda: pm.Normal("x"), walk(1e-3), "hardly moved"),
                (lambda: pm.Normal("x"), walk(100), ""),
                (lambda: pm.Poisson("x", 50), lambda s, r: (s.x + r.choice([-1, 1]), 0.0), ""),
            ]
        ),
    ],
    ids=["sign", "crawl", "parity", "element", "positive", "tails", "timid", "bold", "unit"],
)
def test_a_proposal_fails_if_it_is_barred_and_not_if_it_is_slow(declare, propose, note):
    with pm.Model():
        step = cs.FunctionStep(declare(), propose, hastings=True)
    (row,) = verdicts(step, replicates=200).itertuples()
    verdict = {"": "passes", "hardly moved": "untested"}.get(note, "fails")
    assert row.verdict == verdict and note in row.note
    if verdict == "fails":
        assert_all_pass(step, replicates=200, reach=False)
        assert_all_pass([step, cs.Slice("x", step.model)], replicates=200)


@pytest.mark.parametrize("is_stale", [True, False])
def test_a_function_may_count_its_calls_but_not_reuse_a_state(toy, is_stale):
    seen = []

    def draw(state, rng):
        seen.append(state)
        if is_stale:
            return draw_mu(seen[-2:][0], rng)
        return draw_mu(state, rng) if len(seen) % 3 == 0 else state.mu

    (note,) = verdicts(cs.FunctionStep(toy["mu"], draw, model=toy), replicates=200)["note"]
    assert "stale value" in note if is_stale else not note


def log_density(b, a):
    return -((b - 0.8 * a) ** 2) / 0.72


def metropolis(state, rng, current, scale=1.5):
    new = state.b + scale * rng.normal()
    proposed = log_density(new, state.a)
    return (new, proposed) if np.log(rng.random()) < proposed - current else (state.b, current)


def keeps_density(state, rng, kept):
    current = kept.get("density", log_density(state.b, state.a))
    kept["b"], kept["density"] = metropolis(state, rng, current)
    return kept["b"]


def keeps_density_until_b_moves(state, rng, kept):
    if kept.get("b") != state.b:
        kept.clear()
    return keeps_density(state, rng, kept)


def keeps_density_until_either_moves(state, rng, kept):
    if kept.get("a") != state.a:
        kept.clear()
    new = keeps_density_until_b_moves(state, rng, kept)
    kept["a"] = state.a
    return new


def adapts(state, rng, kept):
    kept["calls"], scale = kept.get("calls", 0) + 1, kept.get("scale", 1)
    new, _ = metropolis(state, rng, log_density(state.b, state.a), scale)
    kept["scale"] = scale * np.exp(((new != state.b) - 0.44) / kept["calls"] ** 0.6)
    return new


def cycles(state, rng, kept):
    kept["turn"] = (kept.get("turn", 0) + 1) % 3
    return metropolis(state, rng, log_density(state.b, state.a), [0.5, 2, 4][kept["turn"]])[0]


def starts_a_search_from_its_last_result(state, rng, kept):
    kept["mode"] = 0.8 * state.a + 1e-6 * (kept.get("mode", 0) - 0.8 * state.a)
    return rng.normal(kept["mode"], 0.6)


def draws_with(normal, lags):
    def draw(state, _, kept):
        a, kept["a"] = kept.get("a", state.a) if lags else state.a, state.a
        return normal(0.8 * a, 0.6)

    return draw


@pytest.fixture(scope="module")
def pair():
    with pm.Model() as model:
        pm.Normal("b", 0.8 * pm.Normal("a"), 0.6)
    return model


WITH_MEMORY = {
    "density": (keeps_density, "fails"),
    "density by value": (keeps_density_until_b_moves, "fails"),
    "density by state": (keeps_density_until_either_moves, "passes"),
    "adaptive": (adapts, "passes"),
    "cycling": (cycles, "passes"),
    "warm start": (starts_a_search_from_its_last_result, "passes"),
    "np.random": (draws_with(np.random.normal, lags=False), "passes"),
    "stale np.random": (draws_with(np.random.normal, lags=True), "fails"),
    "stale random": (draws_with(random.normalvariate, lags=True), "fails"),
    "stale own generator": (draws_with(np.random.default_rng(0).normal, lags=True), "untested"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("function", "verdict"), WITH_MEMORY.values(), ids=WITH_MEMORY)
def test_only_what_is_stale_fails_a_function_with_a_memory(pair, function, verdict):
    np.random.seed(0)
    step = cs.FunctionStep(pair["b"], partial(function, kept={}), model=pair)
    (row,) = verdicts(step, replicates=200).itertuples()
    assert row.verdict == verdict
    assert ("stale value" in row.note) == (verdict != "passes")


def test_the_global_generators_are_left_as_they_were(toy):
    np.random.seed(1)
    random.seed(1)
    assert_all_pass(cs.FunctionStep(toy["mu"], draw_mu, model=toy), replicates=100)
    assert np.random.random() == np.random.RandomState(1).random()
    assert random.random() == random.Random(1).random()


@pytest.mark.slow
def test_a_function_is_called_only_at_states_that_the_model_allows():
    def draw(state, rng):
        assert state.x < state.top
        return rng.uniform(0, state.top)

    with pm.Model():
        x = pm.Uniform("x", 0, pm.Uniform("top", 1, 5))
        assert_all_pass(cs.FunctionStep(x, draw), replicates=200)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scale", "hastings", "verdict"),
    [(0.03, 0, "fails"), (0.03, 1, "passes"), (1e-3, 0, "untested")],
)
def test_small_steps_do_not_hide_a_missing_hastings_factor(scale, hastings, verdict):
    def propose(state, rng):
        jump = scale * rng.normal()
        return state.x * np.exp(jump), hastings * jump

    with pm.Model():
        step = cs.FunctionStep(pm.Gamma("x", 5, 2), propose, hastings=True)
    assert list(verdicts(step)["verdict"]) == [verdict]


def test_the_result_prints_and_plots(toy):
    wrong = cs.FunctionStep(toy["mu"], lambda _, rng: rng.normal(), model=toy)
    result = cs.check([wrong, toy_gibbs(toy)[1]], replicates=200, random_seed=1)
    assert "1 check in 1,000" in repr(result)
    assert "<td>fails</td>" in result._repr_html_()
    failed, passed = ([bar.get_height() for bar in a.containers[0]] for a in result.plot().axes)
    assert failed[0] > 0.5 > max(passed)


@pytest.mark.parametrize(
    "options", [{"replicates": 5}, {"transitions": 0}, {"false_alarm_rate": 2}]
)
def test_bad_keywords_are_named(toy, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cs.check(toy_gibbs(toy), **options)


def test_p_values_are_those_of_every_possible_outcome():
    outcomes = np.indices([ranks.RIVALS + 1] * 4).reshape(4, -1)
    for p in ranks.p_values(outcomes):
        for level in np.unique(p[p < 0.9]):
            assert np.mean(p <= level + 1e-12) == pytest.approx(level)


def test_ties_leave_ranks_uniform():
    rng = np.random.default_rng(0)
    draws = rng.random((ranks.RIVALS + 1, 50_000)) < 0.2
    assert stats.chisquare(np.bincount(ranks.rank_among(draws[0], draws[1:], rng))).pvalue > 1e-5


def real_steps():
    with toy_model() as model:
        mu, phi = model.free_RVs
        return [
            *toy_gibbs(model),
            cs.MetropolisHastings(phi, pm.Exponential.dist(1)),
            cs.RandomWalk([mu, phi]),
            cs.RandomWalk([mu, phi], blocked=True),
            cs.Multiplicative(phi),
            cs.Slice([mu, phi]),
        ]


def lattice_steps():
    with pm.Model():
        x = cs.Ising("x", 0.6, field=0.2, shape=(3, 4))
        return [cs.SiteFlip(x), cs.SiteFlip(x, order="random"), cs.SwendsenWang(x)]


def hidden_chain():
    with pm.Model() as model:
        z = cs.MarkovChain("z", [0.5, 0.5], [[0.8, 0.2], [0.3, 0.7]], shape=10)
        pm.Normal("y", 2 * z, 1, observed=TOY_DATA[:10])
    return cs.ForwardBackward(z, model=model)


def pymc_steps():
    with toy_model() as model:
        return cs.plan(step=[pm.Metropolis([model["phi"]]), pm.Slice([model["mu"]])])


def hierarchy(spread=lambda name: pm.LogNormal(name, -0.5, 0.5)):
    group = np.arange(N) % 4
    with pm.Model():
        effect = pm.Normal("effect", pm.Normal("mean"), spread("spread"), shape=4)
        pm.Normal("y", effect[group], tau=pm.Gamma("tau", 2, 2), observed=TOY_DATA)
        pm.Normal("prediction", effect[0], 1)
        return cs.plan()


def mixture():
    with pm.Model():
        z = pm.Categorical("z", pm.Dirichlet("w", [2, 2]), shape=N)
        pm.Normal("y", pm.Normal("mu", [0, 3], 0.5)[z], 1, observed=TOY_DATA)
        return cs.plan()


def regression(link, family):
    with pm.Model():
        b = pm.Normal("b", shape=2)
        family("y", link(b[0] + b[1] * np.linspace(-1, 1, N)), observed=TOY_DATA > 1)
        return cs.plan()


def robust_regression():
    with pm.Model():
        b, scale = pm.Normal("b", shape=2), pm.LogNormal("scale", 0, 0.5)
        pm.StudentT("y", 4, mu=b[0] + b[1] * np.linspace(-1, 1, N), sigma=scale, observed=TOY_DATA)
        return [cs.Step([b, scale], updates.Hamiltonian()), cs.Step(scale, updates.Newton())]


def field():
    with pm.Model():
        level = pm.GaussianRandomWalk("level", sigma=0.5, init_dist=pm.Normal.dist(), shape=6)
        pm.Poisson("y", pm.math.exp(level), observed=[0, 2, 1, 5, 3, 0])
        return cs.Step(level, updates.Hamiltonian(updates.Sparse))


def collapsed_moves():
    """Here they always run."""
    with pm.Model() as model:
        stay, gap = pm.Beta("stay", 3, 3), pm.Normal("gap", 1.5, 0.5)
        z = cs.MarkovChain("z", [0.5, 0.5], pm.math.switch(np.eye(2), stay, 1 - stay), shape=6)
        pm.Normal("y", gap * z, observed=TOY_DATA[:6])
        rate = pm.Gamma("rate", 4, 1)
        pm.Binomial("seen", counts := pm.Poisson("counts", rate, shape=2), 0.5, observed=[1, 3])
    targets = (
        cs.Target([stay, gap]).without(z, updates.Network),
        cs.Target(rate).without(counts, updates.Labels),
    )
    return [cs.Step(target, updates.Independence(), model=model) for target in targets]


SLOW_CASES = {
    "lattice": lattice_steps,
    "hidden chain": hidden_chain,
    "PyMC's": pymc_steps,
    "automatic toy": lambda: cs.plan(toy_model()),
    "automatic jellyfish": lambda: cs.plan(jellyfish_model(most=100)),
    "automatic hierarchy": hierarchy,
    "automatic mixture": mixture,
    "automatic logit": lambda: regression(pm.math.invlogit, pm.Bernoulli),
    "automatic probit": lambda: regression(pm.math.invprobit, pm.Bernoulli),
    "robust regression": robust_regression,
    "field": field,
    "moves on probation": collapsed_moves,
    "automatic counts": lambda: regression(pm.math.exp, pm.Poisson),
}


@pytest.mark.parametrize(
    "build",
    [real_steps, *(pytest.param(f, id=k, marks=pytest.mark.slow) for k, f in SLOW_CASES.items())],
)
def test_built_in_steps_pass(build):
    assert_all_pass(build())


@pytest.mark.slow
def test_a_funnel_condemns_no_right_step():
    """Its neck can trap the reference, where a step moves the scale and the effects together."""
    table = verdicts(hierarchy(pm.HalfNormal))
    assert "fails" not in set(table["verdict"])
    assert set(table["verdict"][table["step"].isin(["Gaussian", "Conjugate"])]) == {"passes"}


@pytest.mark.slow
def test_false_alarms_are_no_more_frequent_than_stated(toy):
    steps = [toy_gibbs(toy)[0], cs.RandomWalk(toy.free_RVs, blocked=True, model=toy)]
    runs, rate = 300, 0.05
    options = {"replicates": 100, "false_alarm_rate": rate}
    alarms = sum(not cs.check(steps, random_seed=seed, **options) for seed in range(runs))
    print(f"{alarms} false alarms in {runs} checks")
    assert stats.binomtest(alarms, runs, rate, alternative="greater").pvalue > 1e-3
