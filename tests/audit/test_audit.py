"""A fault planted in our arithmetic never reaches the user as good draws."""

import dataclasses
import itertools
import logging

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from agreement import (
    assert_mean,
    assert_moments,
    assert_weighted,
    grid,
    right_or_loud,
    run,
    toy_model,
)
from scipy import special, stats

import custom_steps as cs
from custom_steps.graphs import scalar_ops
from custom_steps.structure import conjugacy, gaussian
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic import operations


@pytest.fixture
def second_tries(caplog):
    with caplog.at_level(logging.WARNING, "custom_steps"):
        yield lambda: [x.getMessage() for x in caplog.records if x.name == "custom_steps"]


def curved():
    pm.Normal("y", pt.arctan(pm.Normal("x", 0, 4)), 0.1, observed=1.3)
    (x,) = grid((-10, 30), points=4000)
    return x, stats.norm.logpdf(x, 0, 4) + stats.norm.logpdf(1.3, np.arctan(x), 0.1)


def wrong_rule(monkeypatch):
    monkeypatch.setitem(scalar_ops.RULES["f"], "ArcTan", lambda x: alg.apply("arcsinh", x))


def wrong_far_from_the_start(monkeypatch):
    def rule(x):
        return alg.apply("arctan", alg.minimum(x, alg.as_expr(3)))

    monkeypatch.setitem(scalar_ops.RULES["f"], "ArcTan", rule)


def wrong_only_when_compiled(monkeypatch):
    wrong = dataclasses.replace(operations.OPERATIONS["arctan"], source="math.asinh({})")
    monkeypatch.setitem(operations.OPERATIONS, "arctan", wrong)


PLANTS = [wrong_rule, wrong_far_from_the_start, wrong_only_when_compiled]


@pytest.mark.parametrize("plant", PLANTS)
def test_a_wrong_operation_is_left_to_pymc(plant, monkeypatch, second_tries):
    plant(monkeypatch)
    with pm.Model() as model:
        x, weights = curved()
        assert_weighted(run(step=cs.Slice(model["x"]), draws=3000)["x"], x, weights)
    (message,) = second_tries()
    assert "density of y differs" in message


@pytest.mark.parametrize("plant", PLANTS)
def test_a_wrong_operation_stops_pm_sample(plant, monkeypatch):
    plant(monkeypatch)
    with pm.Model():
        curved()
        with pytest.raises(ValueError, match="density of y differs"):
            run("pm", cs.plan())


def test_a_wrong_operation_marks_a_checkpoint(monkeypatch, tmp_path):
    wrong_rule(monkeypatch)
    with pm.Model():
        curved()
        for _ in range(2):
            with pytest.raises(ValueError, match="density of y differs"):
                run(draws=100, checkpoint=tmp_path)
    with pytest.warns(cs.ConvergenceWarning, match="failed their audit"):
        cs.open_checkpoint(tmp_path)


def test_a_support_that_is_too_narrow(monkeypatch, second_tries):
    monkeypatch.setitem(scalar_ops.RULES["b"], "LE", alg.less)
    with pm.Model():
        k = pm.Poisson("k", 3)
        pm.Potential("few", pt.where(k <= 3, 0, -np.inf))
        draws = run(draws=3000)["k"]
    assert_weighted(draws, np.arange(4), stats.poisson.logpmf(np.arange(4), 3))
    assert "that PyMC allows" in second_tries()[0]


@pytest.mark.parametrize("var_names", [None, ["mu"]])
def test_a_wrong_conjugate_rule_gives_way_to_slices(monkeypatch, second_tries, var_names):
    right = conjugacy._normal_from
    monkeypatch.setattr(conjugacy, "_normal_from", lambda x, y: right(alg.mul(1.1, x), y))
    assert_moments(run(model=toy_model(), var_names=var_names)["mu"], 1.4103013, 0.29939893)
    assert "conditional of mu" in second_tries()[0]


def test_a_wrong_gaussian_system_gives_way(monkeypatch, second_tries):
    right = gaussian.GaussianSystem._assemble

    def wrong(self, row, column, source, data):
        right(self, row, column, source, np.where(column < 0, 2 * data, data))

    monkeypatch.setattr(gaussian.GaussianSystem, "_assemble", wrong)
    with pm.Model():
        pm.Normal("y", pm.Normal("a") + pm.Normal("b"), observed=3)
        assert_moments(run()["a"], 1, (2 / 3) ** 0.5)
    assert "conditional of a, b" in second_tries()[0]


@pytest.mark.parametrize("plant", PLANTS)
def test_a_wrong_deterministic_is_left_to_pymc(plant, monkeypatch, second_tries):
    plant(monkeypatch)
    with pm.Model():
        pm.Deterministic("angle", pt.arctan(pm.Normal("x", 0, 4)))
        posterior = run(draws=500)
    np.testing.assert_allclose(posterior["angle"], np.arctan(posterior["x"]))
    assert "value of angle differs" in second_tries()[0]


def test_a_hand_written_conditional_that_is_wrong_only_where_the_chains_go():
    with pm.Model():
        z, m = pm.Bernoulli("z", 1e-4), pm.Normal("m")
        pm.Normal("y", m + 6 * z, observed=6)
        step = cs.Gibbs(m, pm.Normal.dist(3, 0.5**0.5))
        with pytest.raises(ValueError, match=r"conditional for m is wrong at z = 1"):
            run(step=step)


def test_right_models_are_sampled_once(second_tries):
    rng = np.random.default_rng(0)
    x = 30 * rng.normal(size=200)
    with pm.Model():
        eta = pm.Normal("b", 0, 10) * x
        pm.Bernoulli("y", pm.math.invprobit(eta), observed=x + 5 * rng.normal(size=200) > 0)
        pm.Deterministic("tail", pt.log(1 - pm.math.invlogit(eta)))
        run(draws=500)
    assert not second_tries()


def test_a_wishart_conditional_is_proved():
    y = np.random.default_rng(0).normal(size=(6, 2))
    y[0] = 4, -4
    with pm.Model():
        w, z = pm.Wishart("w", 4, np.eye(2) / 4), pm.Bernoulli("z", 0.02)
        scale = pt.stack([1 + 99.0 * z, *[1.0] * 5])
        pm.MvNormal("y", np.zeros(2), cov=pt.linalg.inv(w) * scale[:, None, None], observed=y)
        assert "Wishart" in repr(cs.plan())
        posterior = run(draws=3000)
    shares = np.array([np.ones(6), [0.01, *[1] * 5]])
    spreads = 4 * np.eye(2) + np.einsum("si,ij,ik->sjk", shares, y, y)
    weights = np.array([0.98, 0.02 * 0.01]) * np.linalg.det(spreads) ** -5
    assert_mean(posterior["z"], weights[1] / weights.sum())
    assert_mean(
        posterior["w"], np.tensordot(weights / weights.sum(), 10 * np.linalg.inv(spreads), 1)
    )


@pytest.mark.parametrize(("rows", "switches", "chance"), [(6, 1, 0.02), (10, 10, 0.01)])
def test_a_wishart_with_a_far_outlier_is_right_or_loud(rows, switches, chance):
    y = np.random.default_rng(0).normal(size=(rows, 2))
    y[0] = 12, -9
    states = np.array(list(itertools.product((0, 1), repeat=switches)))
    shares = np.where(np.pad(states, [(0, 0), (0, rows - switches)]), 0.01, 1)
    spreads, nu = 4 * np.eye(2) + np.einsum("si,ij,ik->sjk", shares, y, y), 4 + rows
    weights = special.softmax(
        stats.bernoulli.logpmf(states, chance).sum(1)
        + np.log(shares).sum(1)
        - nu / 2 * np.linalg.slogdet(spreads)[1]
    )
    with pm.Model(), right_or_loud():
        w, z = pm.Wishart("w", 4, np.eye(2) / 4), pm.Bernoulli("z", chance, shape=switches)
        scale = pt.concatenate([pt.where(z, 100.0, 1.0), np.ones(rows - switches)])
        pm.MvNormal("y", np.zeros(2), cov=pt.linalg.inv(w) * scale[:, None, None], observed=y)
        posterior = run(draws=3000, compute_convergence_checks=True)
        assert_mean(posterior["z"], weights @ states)
        assert_mean(posterior["w"], np.tensordot(weights, nu * np.linalg.inv(spreads), 1))


@pytest.mark.parametrize(
    "child",
    [
        lambda w, z: pm.MvNormal("y", np.zeros(2), tau=w + z * np.eye(2), observed=np.ones(2)),
        lambda w, z: pm.MvNormal("y", z * w[0], tau=w, observed=np.ones(2)),
        lambda w, z: pm.MvNormal("y", np.zeros(2), cov=w, observed=np.ones(2)),
        lambda w, z: pm.Potential("y", -z * w[0, 0]),
    ],
)
def test_a_wishart_conditional_is_never_guessed(child):
    with pm.Model():
        child(pm.Wishart("w", 4, np.eye(2)), pm.Bernoulli("z", 1e-6))
        assert "Wishart" not in cs.plan().table()["conditional"].tolist()
