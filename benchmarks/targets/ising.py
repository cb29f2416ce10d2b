"""The Ising model against mcising and PyMC. mcising has only periodic boundaries."""

import time
from typing import Any

import numpy as np
import pymc as pm

import custom_steps as cs

from ..markdown import number
from ..posterior import AGREEMENT_IN_MCSE, gap_in_mcse, smallest_ess, summarise
from ..samplers import MissingPeer
from ..samplers.python import ONE_QUIET_CHAIN
from .common import (
    Findings,
    finding,
    found,
    microseconds,
    seconds_per_pymc_sweep,
    seconds_per_sweep,
)

BETA = 0.87  # just below the critical 0.8814
TEMPERATURE = 2 / BETA  # the same model with spins of -1 and 1


def lattice(side: int, periodic: bool) -> pm.Model:
    with pm.Model() as model:
        x = cs.Ising("x", BETA, shape=(side, side), periodic=periodic)
        pm.Deterministic("mu_b", pm.math.eq(x[1:], x[:-1]).mean())
    return model


def mcising_lattice(side: int, algorithm: str) -> Any:
    try:
        from mcising import IsingSimulation
    except ImportError as error:
        raise MissingPeer("pip install mcising") from error
    return IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, 1, algorithm)


def flips() -> Findings:
    peer, sweeps = mcising_lattice(100, "metropolis"), 10_000
    started = time.process_time()
    peer.sweep(sweeps, temperature=TEMPERATURE)
    theirs = (time.process_time() - started) / sweeps
    with lattice(100, periodic=True) as model:
        ours = seconds_per_sweep(model, step=cs.SiteFlip(model["x"]), var_names=["mu_b"])
    what = "Single-site flips a second, 100 x 100, over mcising's"
    return found(finding(what, theirs / ours, microseconds(ours, theirs), least=5))


def flips_against_pymc() -> Findings:
    with lattice(50, periodic=False) as model:
        x = model["x"]
        ours = seconds_per_sweep(model, step=cs.SiteFlip(x), var_names=["mu_b"])
        theirs = seconds_per_pymc_sweep(model, 40, step=pm.BinaryGibbsMetropolis([x]))
    what = "Sweeps a second, 50 x 50, over BinaryGibbsMetropolis's"
    return found(finding(what, theirs / ours, microseconds(ours, theirs), least=1000))


def mcising_clusters(algorithm: str, thin: int, draws: int, tune: int) -> tuple[float, np.ndarray]:
    """ESS per second, and the draws of mu_b, whose computing mcising is not charged for."""
    peer = mcising_lattice(100, algorithm)
    started = time.process_time()
    peer.sweep(tune, temperature=TEMPERATURE)
    run = peer.production_sweeps(draws, thin, temperature=TEMPERATURE, store_configs=True)
    seconds = time.process_time() - started
    spins = run["configurations"]
    mu_b = (spins[:, 1:] == spins[:, :-1]).mean(axis=(1, 2))[:, None]
    return smallest_ess(mu_b) / seconds, mu_b


def clusters() -> Findings:
    draws, tune = 10_000, 1000
    peers = {
        "Swendsen-Wang": mcising_clusters("swendsen_wang", 1, draws, tune),
        "Wolff": mcising_clusters("wolff", 4, draws, 4 * tune),
    }
    best = max(peers, key=lambda name: peers[name][0])
    theirs, their_draws = peers[best]
    with lattice(100, periodic=True) as model:
        step = cs.SwendsenWang(model["x"])
        trace = cs.sample(
            draws, tune, step=step, var_names=["mu_b"], random_seed=1, **ONE_QUIET_CHAIN
        )
    mu_b = trace["posterior"]["mu_b"].to_numpy().T
    if (gap := gap_in_mcse(summarise(mu_b), summarise(their_draws))) > AGREEMENT_IN_MCSE:
        raise ValueError(f"mu_b differs from mcising's by {gap:.1f} MCSE")
    ours = smallest_ess(mu_b) / trace["posterior"].attrs["cpu_time"]
    what = "ESS a second of mu_b, 100 x 100 near the critical point, over mcising's best"
    detail = f"{number(ours)} against {number(theirs)} for {best}"
    return found(finding(what, ours / theirs, detail, least=2))
