"""The one judge of convergence, for ``cs.sample``'s warnings and the report's verdict.

ArviZ's rank-normalised R-hat and ESS cost milliseconds for each element, far more than sampling
it. So a vectorised screen ranks all the elements, and ArviZ judges the worst of them.
"""

import json
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

GOOD_RHAT, BAD_RHAT = 1.01, 1.05
GOOD_ESS, BAD_ESS = 400, 100
FEWEST_DRAWS = 8  # R-hat needs four draws in each half of a chain
SUSPECTS = 15  # elements that each of the screen's two scores hands to ArviZ
BATCHES = 20
SCREENED_AT_ONCE = 2_000_000  # numbers; bounds the screen's temporary arrays
WARNING_DRAWS = 4000  # thinning to this many a chain still resolves an ESS of GOOD_ESS


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


class Element(NamedTuple):
    """One scalar of a variable, by its position in the flattened array."""

    name: str
    position: int

    def select(self, group: xr.Dataset) -> xr.DataArray:
        """Return the element's draws, with dimensions chain and draw."""
        variable = group[self.name]
        index = np.unravel_index(self.position, variable.shape[2:])
        return variable[:, :, *index]

    def label(self, group: xr.Dataset) -> str:
        """Return a name such as ``mu`` or ``beta[north, 2]``."""
        variable = group[self.name]
        index = np.unravel_index(self.position, variable.shape[2:])
        parts = [str(variable[d].values[i]) for d, i in zip(variable.dims[2:], index, strict=True)]
        return f"{self.name}[{', '.join(parts)}]" if parts else self.name


@dataclass(frozen=True)
class Diagnosis:
    """What the diagnostics say about a posterior.

    Attributes
    ----------
    failures : list of str
        Reasons not to trust the draws.
    doubts : list of str
        Reasons to run for longer.
    mixing : DataFrame
        R-hat and bulk ESS of the elements that ArviZ judged, by label, lowest ESS first.
    suspects : list of Element
        The same elements, in the same order.
    """

    failures: list[str]
    doubts: list[str]
    mixing: pd.DataFrame
    suspects: list[Element]

    @property
    def converged(self) -> bool:
        """Whether every check passed."""
        return not (self.failures or self.doubts)

    @property
    def verdict(self) -> str:
        """The outcome in a word or two."""
        return "not converged" if self.failures else "run longer" if self.doubts else "converged"


def warn_about_convergence(trace: xr.DataTree) -> None:
    """Issue one `ConvergenceWarning` that lists what is wrong with the draws, if anything is."""
    posterior = trace["posterior"].to_dataset()
    # An odd stride keeps a chain that alternates between two states from looking frozen.
    stride = posterior.sizes["draw"] // WARNING_DRAWS | 1
    diagnosis = diagnose(posterior, planned_variables(trace), stride=stride)
    if not diagnosis.converged:
        problems = " ".join(diagnosis.failures + diagnosis.doubts)
        warnings.warn(problems, ConvergenceWarning, stacklevel=3)


def planned_variables(trace: xr.DataTree) -> set[str] | None:
    """Return the names of the free variables, where the trace records its plan."""
    plan = trace["posterior"].attrs.get("plan")
    if plan is None:
        return None
    return {name for step in json.loads(plan) for name in step["variables"].split(", ")}


def diagnose(
    posterior: xr.Dataset,
    free: Collection[str] | None = None,
    always: Iterable[Element] = (),
    stride: int = 1,
) -> Diagnosis:
    """Judge a posterior by R-hat, bulk ESS, non-finite draws and variables that never moved.

    Parameters
    ----------
    posterior : Dataset
        Variables whose first dimensions are chain and draw.
    free : collection of str, optional
        The sampled variables. The others are deterministic, and may be constant.
    always : iterable of Element
        Elements for ArviZ to judge whatever the screen says.
    stride : int
        Judge mixing on every `stride`-th draw.
    """
    if posterior.sizes["draw"] < FEWEST_DRAWS:
        reason = f"{posterior.sizes['draw']} draws a chain are too few to judge."
        return Diagnosis([reason], [], pd.DataFrame(columns=["rhat", "ess"], dtype=float), [])

    thinned = posterior.isel(draw=slice(None, None, stride))
    names = [str(name) for name, variable in posterior.items() if variable.size]
    screens = pd.concat({name: _screen(thinned[name].to_numpy()) for name in names})
    failures = _faults(posterior, screens, free)

    usable = screens[screens["finite"] & ~screens["constant"]]
    worst = [key for score in ("drift", "spread") for key in usable[score].nlargest(SUSPECTS).index]
    keys = dict.fromkeys([*worst, *(element for element in always if element in usable.index)])
    judged = {Element(*key): mixing(Element(*key).select(thinned).to_numpy()) for key in keys}
    suspects = sorted(judged, key=lambda element: judged[element][1])
    table = pd.DataFrame(
        [judged[element] for element in suspects],
        index=[element.label(posterior) for element in suspects],
        columns=["rhat", "ess"],
        dtype=float,
    )

    doubts: list[str] = []
    if (rhat := round(table["rhat"].max(), 3)) > GOOD_RHAT:
        (failures if rhat > BAD_RHAT else doubts).append(
            f"R-hat is {rhat:.3f} for {table['rhat'].idxmax()}, above {GOOD_RHAT}: "
            "the chains disagree."
        )
    if (ess := round(table["ess"].min(), 0)) < GOOD_ESS:
        (failures if ess < BAD_ESS else doubts).append(
            f"The effective sample size (ESS) is {ess:.0f} for {table['ess'].idxmin()}, "
            f"below {GOOD_ESS}."
        )
    return Diagnosis(failures, doubts, table, suspects)


def mixing(draws: np.ndarray) -> tuple[float, float]:
    """Return ArviZ's R-hat and bulk ESS for draws of shape (chain, draw).

    A constant has neither, though ArviZ would count every draw as effective. A lone chain is
    compared with itself, half against half.
    """
    draws = draws.astype(float)
    if draws.shape[1] < FEWEST_DRAWS or not np.isfinite(draws).all() or np.ptp(draws) == 0:
        return np.nan, np.nan
    chains = draws if len(draws) > 1 else _batches(draws, 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        frozen_apart = not np.ptp(chains, axis=1).any()
        rhat = np.inf if frozen_apart else float(array_stats.rhat(chains))
        return rhat, float(array_stats.ess(draws))


def _batches(draws: np.ndarray, count: int) -> np.ndarray:
    """Cut each chain into `count` equal stretches, and treat those as the chains."""
    length = draws.shape[1] // count
    return draws[:, : count * length].reshape(len(draws) * count, length, *draws.shape[2:])


def _screen(draws: np.ndarray) -> pd.DataFrame:
    """Score each element: how far its batch means drift, and its spread differs between chains."""
    flat = draws.reshape(*draws.shape[:2], -1)
    width = max(1, SCREENED_AT_ONCE // (flat.shape[0] * flat.shape[1]))
    parts = []
    for start in range(0, flat.shape[2], width):
        block = flat[:, :, start : start + width].astype(float)
        low, high = block.min(axis=1), block.max(axis=1)
        with np.errstate(all="ignore"):
            halves = _batches(block, 2)
            variances = halves.var(axis=1)
            total = variances.mean(axis=0) + halves.mean(axis=1).var(axis=0)
            means = _batches(block, min(BATCHES, block.shape[1] // 2)).mean(axis=1)
            scores = {
                "drift": means.var(axis=0) / total,
                "spread": variances.std(axis=0) / total,
                "finite": np.isfinite(high - low).all(axis=0),
                "frozen": (low == high).all(axis=0),
                "constant": low.min(axis=0) == high.max(axis=0),
            }
        parts.append(pd.DataFrame(scores))
    return pd.concat(parts, ignore_index=True)


def _faults(
    posterior: xr.Dataset, screens: pd.DataFrame, free: Collection[str] | None
) -> list[str]:
    """Find what R-hat and ESS are blind to: NaN draws, and variables that stood still."""
    broken, frozen = [], []
    nothing_moved = screens["frozen"].all()
    for key, screen in screens.groupby(level=0, sort=False):
        name = str(key)
        if not screen["finite"].all():
            broken.append(name)
        if screen["frozen"].all():
            if (free is None or name in free or nothing_moved) and _stood_still(posterior[name]):
                frozen.append(name)
        elif free is not None and name in free and posterior[name].dtype.kind == "f":
            # One label of a discrete array may rightly be certain; a real number never is.
            positions = np.flatnonzero(screen["frozen"])
            frozen += [Element(name, int(at)).label(posterior) for at in positions[:4]]
    reasons = {"has NaN or infinite draws": broken, "never moved": frozen}
    return [f"{_some(names)} {reason}." for reason, names in reasons.items() if names]


def _stood_still(variable: xr.DataArray) -> bool:
    return bool((variable.min("draw") == variable.max("draw")).all())


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (" and others" if len(names) > 3 else "")
