"""The toy, jellyfish and Ising model files, against answers computed by other methods."""

from itertools import product

import numpy as np
import pytest

import custom_steps as cs

TOY_X = np.array(
    [
        *(-0.111, 4.019, 1.128, 2.707, 1.86, 0.337, 0.383, 2.579, 0.357, 2.079),
        *(1.737, 1.234, -1.552, 2.991, 2.122, 1.387, 1.706, 2.562, 3.111, 0.284),
    ]
)


def test_toy_exact_answers():
    exact = cs.load_model("toy_normal").exact(TOY_X)
    moments = [(exact[name].mean, exact[name].sd) for name in ("mu", "phi", "sigma")]
    expected = [(1.4103013, 0.29939893), (0.57326855, 0.18442597), (1.3749599, 0.23533273)]
    np.testing.assert_allclose(moments, expected, rtol=1e-6)
    assert exact["corr_mu_sigma"] == pytest.approx(-0.14388248)


@pytest.mark.parametrize(
    "data, moments, quantiles, mode",
    [
        ("first", [818.60025, 960.29329, 0.065204132], [99, 449, 3920], (316, 0.068338558)),
        ("second", [1531.8268, 1227.4802, 0.029616836], [261, 1103, 4866], (918, 0.026710098)),
    ],
)
def test_jellyfish_exact_answers(data, moments, quantiles, mode):
    file = cs.load_model("jellyfish")
    exact = file.exact(file.datasets[data])
    assert [exact["N"].mean, exact["N"].sd, exact["theta"].mean] == pytest.approx(moments)
    assert [exact["N"].quantile(p) for p in (0.025, 0.5, 0.975)] == quantiles
    assert exact["mode"] == pytest.approx(mode)


@pytest.mark.parametrize(
    "beta, size, expected", [(0.5, 50, 0.63889544), (0.87, 100, 0.82966338), (1.0, 100, 0.92963844)]
)
def test_ising_exact_answers(beta, size, expected):
    assert cs.load_model("ising").exact(beta, size)["mu_b"] == pytest.approx(expected)


@pytest.mark.parametrize("beta", [-0.6, 0.0, 0.1, 2.5])
def test_ising_exact_answer_against_enumeration(beta):
    states = np.reshape(list(product([0, 1], repeat=9)), (-1, 3, 3))
    vertical, horizontal = (np.abs(np.diff(states, axis=axis)).sum((1, 2)) for axis in (1, 2))
    expected = np.average(1 - vertical / 6, weights=np.exp(-beta * (vertical + horizontal)))
    assert cs.load_model("ising").exact(beta, 3)["mu_b"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "name, settings",
    [
        ("toy_normal", {"sampler": "gibbs", "data": TOY_X}),
        ("toy_normal", {"sampler": "multiplicative", "data": TOY_X}),
        ("jellyfish", {}),
        ("ising", {"size": 8}),
        ("ising", {"size": 8, "sampler": "metropolis", "thin": 10}),
    ],
)
def test_a_run_matches_the_exact_answers(name, settings):
    run = cs.load_model(name).run(**settings)
    assert run.converged
    assert run.summary()["error"].abs().lt(4).all()


def test_the_printed_jellyfish_sampler_sticks_and_is_labelled():
    run = cs.load_model("jellyfish").run(sampler="printed", data="second", draws=2000, tune=0)
    assert (run.posterior["N"][:, -1] == 5600).all()
    assert "biased" in run.caveat
