"""Where PyMC's density for an array of draws is not that of each."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import custom_steps as cs


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_precision_matrix_for_each_row(rows):
    rng = np.random.default_rng(rows)
    roots, y = rng.normal(size=(rows, 2, 2)), rng.normal(size=(rows, 2))
    with pm.Model() as model:
        tau = pm.Data("tau", roots @ roots.mT)
        pm.MvNormal("y", np.zeros(2), tau=tau, observed=y)
    dists = (stats.multivariate_normal(cov=np.linalg.inv(x @ x.T)) for x in roots)
    expected = [dist.logpdf(row) for dist, row in zip(dists, y, strict=True)]
    np.testing.assert_allclose(model.compile_logp(sum=False)({})[0], expected)


@pytest.mark.parametrize(
    "declare",
    [
        lambda x: pm.Wishart("y", x, np.eye(2), observed=[np.eye(2)] * 2),
        lambda x: pm.KroneckerNormal(
            "y", np.zeros(2), covs=[np.eye(2)], sigma=x, observed=np.eye(2)
        ),
    ],
)
def test_a_parameter_that_pymc_spreads_wrongly_is_refused(declare):
    with pm.Model(), pytest.raises(ValueError, match="density for y is wrong"):
        declare(pm.DiscreteUniform("x", 3, 5, shape=2))
        cs.plan()
