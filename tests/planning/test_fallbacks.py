"""No plan commits to a move that cannot run."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from agreement import assert_moments, assert_weighted, grid, run
from scipy import special, stats

import custom_steps as cs
from custom_steps.steps import gradients


def nan_gradient(with_label):
    """The branch that is never taken has no slope, and the gradient is NaN."""
    x = pm.Normal("x", shape=70)
    pm.Normal("y", x.sum() + pt.sqrt(pt.maximum(x - 50, 0) ** 2).sum(), observed=71)
    if with_label:
        pm.Normal("other", pm.Bernoulli("z", 0.5), observed=0.5)


@pytest.fixture
def without_our_gradient(monkeypatch):
    def decline(*_):
        raise cs.updates.Declined("no gradient")

    monkeypatch.setattr(cs.updates.Hamiltonian, "write", decline)


def test_a_gradient_that_is_no_number_does_no_harm():
    with pm.Model():
        nan_gradient(with_label=False)
        draws = run(draws=2000)["x"]
    assert_moments(draws[..., :3], 1, (70 / 71) ** 0.5)


def test_a_gradient_is_tried_before_nuts_is_chosen(without_our_gradient):
    with pm.Model():
        nan_gradient(with_label=False)
        assert "NUTS" not in str(cs.plan())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("with_label", [False, True])
def test_nuts_that_cannot_run_gives_way_to_slices(with_label, without_our_gradient, monkeypatch):
    monkeypatch.setattr(gradients, "_is_finite", lambda *_: True)
    with pm.Model():
        nan_gradient(with_label)
        assert "NUTS" in str(cs.plan())
        draws = run(draws=600, tune=400)["x"]
    assert_moments(draws[..., :3], 1, (70 / 71) ** 0.5)


def test_a_block_move_that_never_moves_gives_way_to_slices(monkeypatch):
    x, y = np.linspace(-1, 1, 12), np.array([0, 2, 1, 0, 4, 1, 3, 9, 2, 5, 14, 6])
    monkeypatch.setattr(cs.updates.Hamiltonian, "write", lambda *_: None)
    with pm.Model():
        pm.Poisson("y", np.exp(pm.Normal("a") + pm.Normal("b") * x), observed=y)
        plan = cs.plan(rules=lambda s: [s.offer(s.variables, cs.updates.Hamiltonian(), 1e-3)])
        assert plan[0].kind == "Hamiltonian"
        draws = run(step=plan)["b"]
    a, b = (v[:, None] for v in grid((-1, 3), (-1, 3)))
    assert_weighted(
        draws, b, stats.poisson.logpmf(y, np.exp(a + b * x)).sum(1) - (a**2 + b**2).ravel() / 2
    )


def test_a_censored_weibull_regression():
    t, x = np.array([9.0, 20, 400, 31, 25, 520, 50, 14, 150]), np.tile([0, 0, 1], 3)
    ended = np.array([1, 1, 1, 1, 1, 0, 1, 0, 1]) == 1
    with pm.Model():
        b, r = pm.Normal("b", 0, 10, shape=2), pm.Gamma("r", 1, 0.1)
        life = pm.Weibull.dist(r, pt.exp(b[0] + b[1] * x))
        pm.Censored("t", life, None, np.where(ended, np.inf, t), observed=t)
        draws = run()["r"]
    b0, b1, r = grid((-1, 9), (-4, 10), (0, 5), points=70)
    life = stats.weibull_min(r[:, None], scale=np.exp(b0[:, None] + b1[:, None] * x))
    fit = np.where(ended, life.logpdf(t), life.logsf(t)).sum(1)
    assert_weighted(draws, r, fit - (b0**2 + b1**2) / 200 - 0.1 * r)


@pytest.mark.slow
def test_every_chain_of_an_item_response_model_finds_the_bulk():
    rng = np.random.default_rng(5)
    slope, gap = rng.lognormal(0, 0.5, (15, 1)), rng.normal(size=80) - rng.normal(0, 2, (15, 1))
    with pm.Model():
        ability = pm.Normal("ability", 0, pm.HalfCauchy("spread", 2), shape=80)
        a = pm.LogNormal("a", 0, pm.HalfCauchy("s_a", 2), shape=(15, 1))
        b = pm.Normal("b", pm.Normal("m_b", 0, 5), pm.HalfCauchy("s_b", 2), shape=(15, 1))
        pm.Bernoulli(
            "y", logit_p=a * (ability - b), observed=rng.binomial(1, special.expit(slope * gap))
        )
        spread = run(draws=100, chains=30, var_names=["spread"])["spread"].median("draw")
    assert abs(np.log(spread)).max() < 1


@pytest.mark.filterwarnings("ignore:.*experimental")
def test_any_deterministic_that_pymc_stores():
    import pymc.dims as pmd
    from pytensor import ifelse

    with pm.Model(coords={"side": range(3)}):
        x = pm.Normal("x", dims="side")
        pm.Deterministic("middle", pt.median(x))
        pm.Deterministic("chosen", ifelse(x[0] > 0, x, -x))
        pmd.Deterministic("centred", (y := pmd.as_xtensor(x, dims=("side",))) - y.mean("side"))
        pm.Deterministic("noisy", pm.Normal.dist(x[0]))
        pm.Deterministic("positive", x > 0)
        posterior = run(draws=2000)
    x = posterior["x"]
    np.testing.assert_allclose(posterior["middle"], x.median("side"))
    np.testing.assert_allclose(posterior["chosen"], x * np.sign(x.values[..., :1]))
    np.testing.assert_allclose(posterior["centred"], x - x.mean("side"), atol=1e-12)
    assert_moments(posterior["noisy"] - x[..., 0], 0, 1)
    assert posterior["positive"].dtype == bool
    np.testing.assert_array_equal(posterior["positive"], x > 0)


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (
            lambda m: pm.Simulator(
                "y", lambda rng, m, size: rng.normal(m, 1, size), m, observed=np.ones(3)
            ),
            "y is a Simulator.*sample_smc",
        ),
        (
            lambda m: pm.Normal(
                "y", m, observed=pm.Minibatch(np.arange(9.0), batch_size=3), total_size=9
            ),
            "density of y draws random numbers",
        ),
        (lambda m: pm.Potential("y", pm.Normal.dist(m)), "density of y draws random numbers"),
        (
            lambda m: pm.ICAR("y", 1 - np.eye(3, dtype=int), sigma=pt.exp(m)),
            r"constant for sigma.*non-centred form: sigma \* pm.ICAR",
        ),
    ],
)
def test_a_density_that_defines_no_posterior_is_refused(declare, words):
    with pm.Model():
        declare(pm.Normal("m"))
        with pytest.raises(ValueError, match=words):
            cs.plan()
