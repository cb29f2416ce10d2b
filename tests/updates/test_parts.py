"""Steps that users put together from parts, and the mistakes that they can make."""

import numba
import numpy as np
import pymc as pm
import pytest
from agreement import assert_distribution, assert_weighted, run, toy_model
from scipy import stats

import custom_steps as cs
from custom_steps import updates as u


class Proposing(cs.Move):
    def __init__(self, kernel):
        self.kernel = kernel

    def write(self, code, conditional, report):
        block = u.Block(conditional)
        density = block.enter(code)
        block.accept(
            code, density, code.call(self.kernel, block.proposal, block.position, u.GENERATOR)
        )


@numba.njit
def lost_above_one(proposal, position, rng):
    proposal[0] = position[0] + rng.normal()
    return np.nan if proposal[0] > 1 else 0.0


@numba.njit
def raising_above_one(proposal, position, rng):
    proposal[0] = position[0] + rng.normal()
    if proposal[0] > 1:
        raise ValueError
    return 0.0


@pytest.mark.parametrize(
    ("kernel", "words"), [(lost_above_one, "ratio is NaN"), (raising_above_one, "an exception")]
)
def test_a_fault_in_a_users_move_is_no_rejection(kernel, words):
    with pm.Model(), pytest.raises(ValueError, match=words):
        run(step=cs.Step(pm.Normal("x"), Proposing(kernel)))


def test_a_users_move_may_not_leave_a_simplex():
    with pm.Model(), pytest.raises(ValueError, match="tied together"):
        cs.Step(pm.Dirichlet("p", [2, 3, 4]), Proposing(lost_above_one))


def test_a_step_along_a_symmetry_needs_others():
    with pm.Model():
        s = pm.HalfNormal("s")
        e = pm.Normal("e", 0, s, shape=3)
        pm.Normal("y", e, 1e3, observed=np.zeros(3))
        step = cs.Step(cs.Target([e, s]).along(u.rescaling), u.Slice())
        assert_distribution(run("cs", step)["s"], stats.halfnorm())
        with pytest.raises(ValueError, match="only along a rescaling"):
            run("pm", step)


@pytest.mark.parametrize("family", [pm.Laplace, pm.Cauchy, pm.Logistic])
def test_the_neck_of_a_funnel_is_reached_whatever_the_effects_family(family):
    with pm.Model():
        s = pm.HalfCauchy("s", 5)
        pm.StudentT("y", 5, mu=family("e", 0, s, shape=8), sigma=1e9, observed=np.zeros(8))
        assert_distribution(run(draws=4000)["s"], stats.halfcauchy(scale=5), least_ess=1000)


def test_pm_sample_starts_with_every_effect_at_its_mean():
    y = [1, 4, 0, 9]
    with pm.Model():
        e = pm.Normal("e", 0, pm.HalfNormal("s", 5), shape=4)
        pm.Poisson("y", np.exp(e), observed=y)
        draws = run("pm", cs.plan(), 2000)["s"]
    s, e = np.linspace(0.02, 25, 1250), np.linspace(-80, 5, 17_001)
    fits = stats.norm.pdf(e, 0, s[:, None]) @ stats.poisson.pmf(y, np.exp(e)[:, None])
    assert_weighted(draws, s, np.log(fits).sum(1) - s**2 / 50)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x: cs.Step(x, u.Slice), "an instance"),
        (lambda x: cs.Step(x, u.Slice(), 0.5), "a cs.Schedule"),
        (lambda x: cs.Step(x, u.Forward()), "informs"),
        (lambda x: cs.Step(x, Proposing(lambda *_: 0.0)), "numba.njit"),
        (lambda x: u.Draw("Gaussian"), "a family is a class"),
        (lambda x: u.Hamiltonian("dense"), "a metric is a class"),
        (lambda x: u.Hamiltonian(target_accept=85), "between 0 and 1"),
        (lambda x: cs.Target(x).without([], u.Gaussian), "not empty"),
        (lambda x: cs.Target(x).along("rescaling"), "a symmetry is"),
        (lambda x: cs.plan(rules=lambda survey: None), "must yield"),
        (lambda x: cs.plan(rules=lambda s: [s.offer(x, u.Slice(), -1)]), "positive number"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with toy_model() as model, pytest.raises((TypeError, ValueError), match=words):
        mistake(model["mu"])
