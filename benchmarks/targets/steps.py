"""Steps written by hand, steps inside `pm.sample`, and a model left to NUTS."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

import custom_steps as cs

from ..markdown import number
from ..measure import speed, timed_chain
from ..models import toy
from ..posterior import AGREEMENT_IN_MCSE, gap_in_mcse, smallest_ess
from ..samplers.python import ONE_QUIET_CHAIN, CustomSteps
from .common import Findings, finding, found, microseconds, plain_model, seconds_per_pymc_sweep


def toy_conditionals(model: pm.Model) -> list[Any]:
    d, mu, phi = toy.data(1), model["mu"], model["phi"]
    precision = 1 + d.n * phi
    with model:
        return [
            cs.Gibbs(mu, pm.Normal.dist(phi * d.x.sum() / precision, tau=precision)),
            cs.Gibbs(phi, pm.Gamma.dist(0.25 + d.n / 2, 0.25 + ((d.x - mu) ** 2).sum() / 2)),
        ]


def hand_written() -> Findings:
    jags = speed("jags", "toy", size=1, seed=1, limit=10)
    sampler = CustomSteps(toy, toy.data(1))
    sampler.steps = toy_conditionals(sampler.plain_model)
    gibbs = timed_chain(sampler, seed=1, limit=10)
    if (gap := gap_in_mcse(gibbs["summary"], jags["summary"])) > AGREEMENT_IN_MCSE:
        raise ValueError(f"the posterior differs from JAGS's by {gap:.1f} MCSE")
    ours, theirs = gibbs["ess_per_second"], jags["ess_per_second"]
    what = "ESS a second of hand-written Gibbs on the toy model, over JAGS's"
    return found(finding(what, ours / theirs, f"{number(ours)} against {number(theirs)}", least=2))


def sweep_against_metropolis() -> Findings:
    with plain_model("toy") as model:
        mu, phi = model["mu"], model["phi"]
        choices = {
            "Gibbs": toy_conditionals(model),
            "RandomWalk and Multiplicative": [cs.RandomWalk(mu), cs.Multiplicative(phi)],
        }
        metropolis = [pm.Metropolis([mu]), pm.Metropolis([phi])]
    theirs = seconds_per_pymc_sweep(model, 10_000, step=metropolis)
    findings = []
    for name, steps in choices.items():
        ours = seconds_per_pymc_sweep(model, 10_000, step=steps)
        what = f"Cost of a sweep of {name} inside pm.sample, over pm.Metropolis's"
        findings.append(finding(what, ours / theirs, microseconds(ours, theirs), most=1))
    return found(*findings)


def labels_in_pm_sample() -> Findings:
    model = plain_model("overlapping")
    ours = seconds_per_pymc_sweep(model, 2000, step=list(cs.plan(model)))
    theirs = seconds_per_pymc_sweep(model, 30)
    what = "Sweeps a second inside pm.sample on 1,000 labels, over stock PyMC's"
    return found(finding(what, theirs / ours, microseconds(ours, theirs), least=100))


def handed_to_nuts() -> Findings:
    """A robust, saturating regression on simulated data has nothing for a plan to use."""
    rng = np.random.default_rng(3)
    X = rng.normal(size=(500, 100)) / 10
    y = np.arcsinh(X @ rng.normal(size=100)) + rng.standard_t(4, 500) / 2
    with pm.Model() as model:
        beta = pm.StudentT("beta", nu=4, shape=100)
        pm.StudentT("y", nu=4, mu=pm.math.arcsinh(X @ beta), sigma=0.5, observed=y)

    def ess_per_second(sample: Callable[..., xr.DataTree]) -> float:
        """Of the whole call, once an earlier call has filled the caches."""
        sample(10, tune=10, model=model, **ONE_QUIET_CHAIN)
        started = time.process_time()
        trace = sample(20_000, tune=1000, model=model, random_seed=1, **ONE_QUIET_CHAIN)
        seconds = time.process_time() - started
        return smallest_ess(trace["posterior"]["beta"].to_numpy()[0]) / seconds

    ours, theirs = ess_per_second(cs.sample), ess_per_second(pm.sample)
    planned = ", ".join(cs.plan(model).table()["step"].unique())
    what = "ESS a second on a model with no structure, over pm.sample's NUTS (nutpie if installed)"
    detail = f"{number(ours)} against {number(theirs)}; the plan chose {planned}"
    return found(finding(what, ours / theirs, detail, least=0.9))
