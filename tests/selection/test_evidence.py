"""The evidence against exact values, and what has none."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from agreement import MOST_ERRORS, NOISE, UNIFORMS, grid
from scipy import special, stats

import custom_steps as cs
from benchmarks.evidence.models import CASES

slow = pytest.mark.slow


def assert_evidence(exact, seed=1, **options):
    found = cs.evidence(random_seed=seed, progressbar=False, **options)
    assert found.mcse <= 0.05
    assert found.log_evidence == pytest.approx(exact, abs=MOST_ERRORS * found.mcse + 1e-8)


@pytest.mark.parametrize("name", ["regression", "mixture", "hidden_markov", "occupancy"])
def test_known_values(name):
    case = CASES[name]()
    assert_evidence(case.exact(), model=case.model())


@slow
@pytest.mark.parametrize("name", CASES)
def test_the_error_covers_the_truth_at_its_stated_rate(name):
    case = CASES[name]()
    model, exact = case.model(), case.exact()
    runs = [cs.evidence(model, random_seed=seed, progressbar=False) for seed in range(100)]
    scores = np.array([(run.log_evidence - exact) / run.mcse for run in runs])
    print(name, (abs(scores) < 1.96).sum(), scores.mean(), scores.std())
    for width in (1, 1.96):
        covered, rate = (abs(scores) < width).sum(), 1 - 2 * stats.norm.sf(width)
        assert stats.binomtest(covered, 100, rate).pvalue > 1e-3
    assert abs(scores.mean()) < 0.4


def test_one_seed_gives_one_result_and_a_smaller_error_can_be_asked_for():
    with CASES["hierarchy"]().model():
        usual, again = (cs.evidence(random_seed=3, progressbar=False) for _ in range(2))
        assert usual == again
        assert cs.evidence(random_seed=3, progressbar=False, mcse=0.015).mcse <= 0.015 < usual.mcse


def test_data_that_bound_a_real():
    y = 3 * UNIFORMS[:8]
    with pm.Model():
        pm.Uniform("y", 0, pm.Pareto("top", 2, 1), observed=y)
        assert_evidence(np.log(2 / 10) - 10 * np.log(y.max()))


def test_data_that_bound_counts():
    y = np.array([3, 0, 5, 2, 4, 1])
    with pm.Model():
        pm.Binomial("y", pm.Poisson("n", pm.Gamma("rate", 3, 0.5), shape=6), 0.5, observed=y)
        exact = stats.nbinom.logpmf(y.sum(), 3, 0.5 / 3.5)
        assert_evidence(exact + stats.multinomial.logpmf(y, y.sum(), np.full(6, 1 / 6)))


def test_data_that_rule_out_part_of_the_prior():
    with pm.Model():
        pm.Uniform("y", (mid := pm.Normal("a") + pm.Normal("b")) - 1, mid + 1, observed=[0.5, 1.2])
        assert_evidence(np.log(np.diff(stats.norm.cdf([0.2, 1.5], 0, 2**0.5))[0] / 4))


def test_an_ordered_prior_is_normalised():
    y = np.array([-1.0, 0.5])
    with pm.Model():
        ordered = {"transform": pm.distributions.transforms.ordered, "initval": [-1, 1]}
        pm.Normal("y", pm.Normal("mu", shape=2, **ordered), 1, observed=y)
        in_order = stats.norm.cdf((y[1] - y[0]) / 2)
        assert_evidence(stats.norm.logpdf(y, 0, 2**0.5).sum() + np.log(2 * in_order))


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_missing_values_and_predictions_count_for_nothing():
    with pm.Model():
        pm.Poisson("y", rate := pm.Gamma("rate", 2, 1), observed=[3, np.nan])
        pm.Normal("later", rate)
        assert_evidence(stats.nbinom.logpmf(3, 2, 0.5))


def test_labels_alone_are_summed_exactly():
    y = NOISE[0, :5]
    with pm.Model():
        pm.Normal("y", 2 * pm.Bernoulli("z", 0.3, shape=5), 1, observed=y)
        assert_evidence(np.log(0.7 * stats.norm.pdf(y) + 0.3 * stats.norm.pdf(y, 2)).sum())


def test_labels_of_latent_values_and_a_model_indicator():
    y = 2 * NOISE[0, :6]
    with pm.Model():
        z = pm.Bernoulli("z", pt.switch(pm.Bernoulli("m", 0.4), 0.8, 0.1), shape=6)
        pm.Normal("y", pm.Normal("b", 0, 0.5 + 2.5 * z), 1, observed=y)
        narrow, wide = stats.norm.pdf(y, 0, np.sqrt([[1.25], [10]]))
        each = [(p * wide + (1 - p) * narrow).prod() for p in (0.1, 0.8)]
        assert_evidence(np.log(np.dot([0.6, 0.4], each)))


@slow
def test_survival_from_a_bugs_file(tmp_path):
    y = 1 * (UNIFORMS[:120].reshape(30, 4) < [1, 0.5, 0.35, 0.25])
    (path := tmp_path / "survival.bug").write_text(
        """model {
          phi ~ dunif(0, 1); p ~ dunif(0, 1)
          for (i in 1:30) {
            z[i, 1] <- 1
            for (t in 2:4) { z[i, t] ~ dbern(phi * z[i, t - 1]); y[i, t] ~ dbern(p * z[i, t]) }
          }
        }"""
    )
    phi, p = grid((0, 1), (0, 1), points=200)
    alive, dead = np.ones((30, phi.size)), 0
    for seen in y.T[1:, :, None]:
        alive, dead = (
            alive * phi * np.where(seen, p, 1 - p),
            (dead + alive * (1 - phi)) * (1 - seen),
        )
    exact = special.logsumexp(np.log(alive + dead).sum(axis=0)) - np.log(phi.size)
    assert_evidence(exact, model=cs.read_bugs(path, {"y": y}))


def test_densities_that_the_user_vouches_for():
    with pm.Model():
        x = pm.CustomDist("x", logp=lambda x: pm.logp(pm.Normal.dist(), x))
        pm.Potential("data", pm.logp(pm.Normal.dist(x), 1.5) + 7)
        assert_evidence(stats.norm.logpdf(1.5, 0, 2**0.5) + 7, normalised=["x", "data"])
        with pytest.raises(ValueError, match="normalised names other"):
            cs.evidence(normalised=["other"])


RING = np.roll(np.eye(4, dtype=int), 1, 0) + np.roll(np.eye(4, dtype=int), -1, 0)


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: pm.Flat("x"), "x has an improper"),
        (lambda: pm.HalfFlat("x"), "x has an improper"),
        (lambda: pm.ICAR("x", RING), "x has an improper"),
        (
            lambda: pm.RandomWalk(
                "x", innovation_dist=pm.Normal.dist(), init_dist=pm.Flat.dist(), steps=3
            ),
            "x has an improper",
        ),
        (lambda: cs.Ising("x", 0.3, shape=(3, 3)), "x is an Ising lattice"),
        (lambda: pm.Potential("x", -(pm.Normal("w") ** 4)), "x is a Potential"),
        (lambda: pm.CustomDist("x", logp=lambda x: -(x**2)), "x is a custom density"),
        (
            lambda: pm.CustomDist("x", pm.Normal("w"), logp=lambda x, w: -abs(x - w), observed=1),
            "x is a custom density",
        ),
    ],
)
def test_an_unknown_constant_is_refused_by_name(declare, words):
    with pm.Model():
        pm.Normal("y", declare().sum(), observed=0.5)
        with pytest.raises(ValueError, match=words):
            cs.evidence()


def test_a_hierarchy_under_a_very_vague_prior():
    y, (log_tau,) = 2 * NOISE[0, :6], grid((-30, 15), points=4500)
    logs = stats.norm.logpdf(y[:, None], 0, np.sqrt(np.exp(-log_tau) + 1)).sum(axis=0)
    logs += stats.gamma.logpdf(np.exp(log_tau), 0.001, scale=1000) + log_tau
    with pm.Model():
        effects = pm.Normal("effects", 0, tau=pm.Gamma("tau", 0.001, 0.001), shape=6)
        pm.Normal("y", effects, 1, observed=y)
        assert_evidence(special.logsumexp(logs, b=0.01))


def test_priors_beyond_floating_point_are_refused():
    with pm.Model(), pytest.raises(ValueError, match="beyond floating point"):
        pm.Normal("y", pm.Poisson("n", np.exp(pm.Normal("x", 0, 100))), 1, observed=5)
        cs.evidence(random_seed=1, progressbar=False)


def test_a_ladder_that_nothing_climbs_is_refused():
    with pm.Model(), pytest.raises(ValueError, match="round trips"):
        start = {"initval": 10.0}
        mid = pm.Normal("a", **start) + pm.Normal("b", **start)
        pm.Uniform("y", mid - 3, mid + 3, observed=20.0)
        cs.evidence(random_seed=1, progressbar=False)
