"""Censored rows count in the pointwise likelihood, and only once in the density."""

import numpy as np
import pymc as pm
import pytest
from programs import evaluated, read
from scipy import stats

import custom_steps as cs

NA = np.nan
DATA = {"t": [NA, 0.5, NA, NA], "side": [2, 0, 0, 1], "cuts": [[1, 2], [1, 2], [3, 4], [1, 5]]}
DATA |= {"low": [2, 0, 0, 1], "high": [1e9, 9, 3, 5], "seen": [2, NA, 1, 3]}
ENDS = np.array([[2, np.inf], [0, 3], [1, 5]])
ROUNDED = np.array([[2], [1], [3]]) + np.array([-0.5, 0.5])


@pytest.mark.parametrize(
    ("relations", "dist", "ends"),
    [
        ("t[i] ~ dexp(1 / m)\n side[i] ~ dinterval(t[i], cuts[i, ])", stats.expon, ENDS),
        ("t[i] ~ dweib(1, 1 / m) I(low[i], high[i])", stats.expon, ENDS),
        ("t[i] ~ dnorm(0, 1 / m^2)\n seen[i] ~ dround(t[i], 0)", stats.norm, ROUNDED),
    ],
)
def test_each_censored_row_has_its_chance(relations, dist, ends):
    model = read(f"m ~ dunif(1, 3)\n for (i in 1:4) {{ {relations} }}", **DATA)
    trace = cs.sample(20, tune=20, chains=1, model=model, random_seed=1, quiet=True)
    pm.compute_log_likelihood(trace, model=model, progressbar=False)
    chances = np.diff(dist.cdf(ends, scale=trace.posterior["m"].values[..., None, None]))[..., 0]
    np.testing.assert_allclose(trace.log_likelihood["t (censored)"], np.log(chances))
    state = {rv.name: trace.posterior[rv.name].values[0, -1] for rv in model.free_RVs}
    natural = pm.model.transform.conditioning.remove_value_transforms(model)
    assert natural.compile_logp()(state) == pytest.approx(evaluated(model, state)[0])


def test_data_without_a_term_are_named():
    model = read("a ~ dpois(2)\n b ~ dpois(6)\n n ~ sum(a, b)\n y ~ dnorm(a, 1)", n=12, y=1)
    with pytest.warns(UserWarning, match=r"lacks the data in n \(constraint"):
        cs.sample(20, tune=20, model=model, quiet=True, idata_kwargs={"log_likelihood": True})
