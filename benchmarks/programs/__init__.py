"""BUGS programs in the style of ecologists and biostatisticians. All their data are simulated.

Each function gives a program's data, its initial values and the elements to watch.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from ..datasets import Data

FOLDER = Path(__file__).parent

type Inputs = tuple[Data, Data, list[str]]


def each(name: str, last: int, first: int = 1) -> list[str]:
    return [f"{name}[{k}]" for k in range(first, last + 1)]


def _captures(rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """The year of first capture of 150 animals, and their histories over 8 years."""
    first = np.arange(150) % 7
    since = np.arange(8) - first[:, None]
    survives = (rng.random((150, 8)) < expit(rng.normal(0.8, 0.5, 8))) | (since <= 0)
    seen = survives.cumprod(axis=1) * (rng.random((150, 8)) < 0.5)
    return first, np.where(since > 0, seen, since == 0)


def cjs_time(rng: Generator) -> Inputs:
    first, y = _captures(rng)
    alive = np.where(np.arange(8) > first[:, None], 1, np.nan)
    return Data(y=y, f=first + 1, nind=150, nyear=8), Data(z=alive), ["mean.phi", "sigma", "p"]


def m_array(rng: Generator) -> Inputs:
    table = np.zeros((7, 9))
    for history in _captures(rng)[1]:
        years = np.r_[np.flatnonzero(history), 8]
        np.add.at(table, (years[years < 7], years[1 : 1 + (years < 7).sum()]), 1)
    return Data(marr=table[:, 1:], released=table.sum(axis=1), n=7), Data(), ["p", *each("phi", 7)]


def multistate(rng: Generator) -> Inputs:
    moves = np.array([[0.56, 0.24, 0.2], [0.35, 0.35, 0.3], [0, 0, 1]]).cumsum(axis=1)
    first, z = np.arange(150) % 5, np.tile(np.arange(150)[:, None] % 2, 6)
    for t in range(1, 6):
        moved = (rng.random((150, 1)) > moves[z[:, t - 1]]).sum(axis=1)
        z[:, t] = np.where(t > first, moved, z[:, t])
    since = np.arange(6) - first[:, None]
    y = np.where((since == 0) | ((since > 0) & (rng.random(z.shape) < 0.6)), z + 1, 3)
    start = Data(z=np.where(since > 0, np.where(y < 3, y, 1), np.nan))
    watched = [*each("phi", 2), *each("psi", 2), *each("p", 2)]
    return Data(y=y, f=first + 1, nind=150, nyear=6), start, watched


def closed_population(rng: Generator) -> Inputs:
    y = np.r_[rng.binomial(8, expit(rng.normal(-0.7, 0.7, 100))), np.zeros(80)]
    return Data(y=y, M=180, visits=8), Data(z=np.ones(180)), ["N", "mu", "sigma"]


def dynamic_occupancy(rng: Generator) -> Inputs:
    z = np.tile(rng.random((100, 1)) < 0.5, 6)
    for k in range(1, 6):
        z[:, k] = rng.random(100) < np.where(z[:, k - 1], 0.75, 0.2)
    y = z[:, None] * (rng.random((100, 3, 6)) < 0.35)
    watched = ["psi1", "p", *each("phi", 5), *each("gamma", 5)]
    return Data(y=y, nsite=100, nrep=3, nyear=6), Data(z=np.ones((100, 6))), watched


def repeated_counts(rng: Generator) -> Inputs:
    cover, wind = rng.normal(size=100), rng.normal(size=(100, 3))
    y = rng.binomial(rng.poisson(np.exp(1 + 0.6 * cover))[:, None], expit(-wind))
    data = Data(
        y=np.where(rng.random(y.shape) < 0.05, np.nan, y), cover=cover, wind=wind, nsite=100, nrep=3
    )
    return data, Data(N=y.max(axis=1) + 1), [*each("a", 2), *each("b", 2), "total"]


def population_growth(rng: Generator) -> Inputs:
    y = 5 + rng.normal(0.02, 0.12, 30).cumsum() + rng.normal(0, 0.1, 30)
    watched = ["mean.r", "sigma.proc", "sigma.obs", "N[33]"]
    return Data(y=np.r_[y, [np.nan] * 3], nyear=33), Data(), watched


def gompertz_counts(rng: Generator) -> Inputs:
    x = [3.0]
    for shock in rng.normal(0, 0.3, 59):
        x.append(1.2 + 0.6 * x[-1] + shock)
    return Data(y=rng.poisson(np.exp(x)), nyear=60), Data(), ["a", "b", "sigma"]


def gamma_frailty(rng: Generator) -> Inputs:
    clinic, treated, limit = np.arange(200) % 25, rng.random(200) < 0.5, rng.uniform(1, 4, 200)
    rate = rng.gamma(3, 1 / 3, 25)[clinic] * np.exp(-0.5 - 0.6 * treated)
    late = (time := (rng.exponential(size=200) / rate) ** (1 / 1.3)) > limit
    data = Data(
        time=np.where(late, np.nan, time),
        censored=late,
        limit=limit,
        treated=treated,
        clinic=clinic + 1,
        n=200,
        nclinic=25,
    )
    return data, Data(time=np.where(late, limit + 1, np.nan)), ["b0", "b1", "shape", "kappa"]


def network_meta(rng: Generator) -> Inputs:
    t = np.sort([rng.permutation(5)[:3] for _ in range(24)])
    n, arms = rng.integers(40, 200, (24, 3)), 2 + (np.arange(24) % 4 == 0)
    r = rng.binomial(
        n, expit(rng.normal(-1, 0.6, (24, 1)) + 0.25 * t + rng.normal(0, 0.3, t.shape))
    )
    t, n, r = (np.where(np.arange(3) < arms[:, None], x, np.nan) for x in (t + 1, n, r))
    return Data(t=t, n=n, r=r, na=arms, ns=24, nt=5), Data(), ["sd", *each("d", 5, 2)]


def diagnostic_meta(rng: Generator) -> Inputs:
    theta = rng.multivariate_normal([1.2, 2], [[0.5, -0.2], [-0.2, 0.4]], 20)
    n = rng.integers(20, 150, (20, 2))
    data = Data(right=rng.binomial(n, expit(theta)), n=n, R=np.eye(2), ns=20)
    return data, Data(), [*each("mu", 2), "rho"]


def ordered_mixture(rng: Generator) -> Inputs:
    y = rng.normal(rng.choice([-3, 0, 4], 300, p=[0.3, 0.5, 0.2]), 0.8)
    return Data(y=y, n=300), Data(mu0=[-2, 0, 2]), [*each("mu", 3), *each("w", 3), *each("tau", 3)]


def latent_class(rng: Generator) -> Inputs:
    chance = np.where(rng.random((400, 1)) < 0.3, [0.9, 0.8, 0.7, 0.85], [0.1, 0.05, 0.2, 0.15])
    watched = ["prevalence", *each("se", 4), *each("sp", 4)]
    return Data(y=rng.random((400, 4)) < chance, n=400), Data(), watched


def excess_zeros(rng: Generator) -> Inputs:
    X, plot = np.c_[np.ones(300), rng.normal(size=(300, 2))], np.arange(300) % 20
    y = rng.poisson(np.exp(X @ [1, 0.4, -0.3] + rng.normal(0, 0.4, 20)[plot])) * (
        rng.random(300) < 0.7
    )
    data = Data(y=y, X=X, plot=plot + 1, n=300, nplot=20)
    return data, Data(w=np.ones(300)), ["psi", "sigma", *each("beta", 3)]


def zeros_trick(rng: Generator) -> Inputs:
    x = rng.normal(size=150)
    data = Data(x=x, y=rng.gumbel(2 + x, 1.5), zeros=np.zeros(150), n=150)
    return data, Data(), ["a", "b", "scale"]


INPUTS: dict[str, Callable[[Generator], Inputs]] = {
    path.stem: globals()[path.stem] for path in sorted(FOLDER.glob("*.bug"))
}
