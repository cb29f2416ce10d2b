"""The one judge of convergence, for ``cs.sample``'s warnings and the report's verdict.

ArviZ's rank-normalised R-hat and ESS cost milliseconds for each element, far more than sampling
it. So a vectorised screen ranks all the elements, and ArviZ judges the worst of them.
"""

import json
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

__all__ = [
    "GOOD_ESS",
    "GOOD_RHAT",
    "Diagnosis",
    "Element",
    "diagnose",
    "divergences",
    "mixing",
    "planned_variables",
    "what_ran",
]

GOOD_RHAT, BAD_RHAT = 1.01, 1.05
GOOD_ESS, BAD_ESS = 400, 100
GOOD_TRIPS, BAD_TRIPS = 100, 10  # each round trip is one chance to change mode
FEWEST_DRAWS = 8  # R-hat needs four draws in each half of a chain
SUSPECTS = 15  # elements that each of the screen's two scores hands to ArviZ
BATCHES = 20
SCREENED_AT_ONCE = 2_000_000  # numbers; bounds the screen's temporary arrays
WARNING_DRAWS = 4000  # thinning to this many a chain still resolves an ESS of GOOD_ESS
QUANTILE_DRAWS = 64  # enough to place an element's bulk, for the screen

# What a run knows of its model is in these attributes of its posterior, as names in JSON.
STUCK = "stuck"  # discrete elements that should have moved
PARTLY_FIXED = "partly_fixed"  # real variables in which an element may rightly be constant
IMPROPER = "improper"  # variables along which the density levels off, under a flat prior
UNDEFINED = "undefined"  # for each name, how many of its elements are rightly NaN
PASSES = "passes"  # in sample_stats: the passes over the plan in the sweep before each draw
ROUND_TRIPS = "round_trips"  # in sample_stats, those since the last draw; as an attribute, all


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


def warn_about_convergence(trace: xr.DataTree, flat: Sequence[str] = ()) -> None:
    """Issue one `ConvergenceWarning` that lists what is wrong with the draws, if anything is.

    `flat` names the variables whose priors are improper.
    """
    posterior = trace["posterior"].to_dataset()
    # An odd stride keeps a chain that alternates between two states from looking frozen.
    stride = posterior.sizes["draw"] // WARNING_DRAWS | 1
    diagnosis = diagnose(posterior, planned_variables(trace), (), stride, divergences(trace))
    if not diagnosis.converged:
        problems = " ".join(diagnosis.failures + diagnosis.doubts)
        if diagnosis.failures and flat and not _listed(posterior, IMPROPER):
            problems += f" The posterior may be improper, as the prior of {_some(flat)} is."
        warnings.warn(problems, ConvergenceWarning, stacklevel=3)


def divergences(trace: xr.DataTree) -> int:
    """Return the number of draws in which a Hamiltonian path diverged."""
    stats: Any = trace.children.get("sample_stats", {})
    return sum(int(stats[name].sum()) for name in stats if name.partition("#")[0] == "diverging")


def planned_variables(trace: xr.DataTree) -> set[str] | None:
    """Return the names of the free variables, where the trace records its plan."""
    plan = trace["posterior"].attrs.get("plan")
    if plan is None:
        return None
    return {name for step in json.loads(plan) for name in step["variables"].split(", ")}


def what_ran(trace: xr.DataTree) -> pd.DataFrame:
    """Return the plan, with the times that each chain ran each step in a sweep after tuning.

    A step on trial that tuning turned down has 0. A step that ran in each of 3 passes has 3.
    """
    if "posterior" not in trace or "plan" not in (attrs := trace["posterior"].attrs):
        raise ValueError("only a whole trace from cs.sample records its plan")
    steps = pd.DataFrame(json.loads(attrs["plan"]))
    stats: Any = trace.children.get("sample_stats", {})
    if PASSES not in stats:  # It went wholly to NUTS, or comes from release 0.1.0.
        return steps
    # A statistic whose name is taken gets a number.
    numbers = steps.groupby("label").cumcount().map(lambda k: f"#{k + 1}" if k else "")
    ran = (stats.get(name, 1) for name in steps["label"] + "_ran" + numbers)
    times = [(stats[PASSES] * each).mean("draw").values for each in ran]
    return steps.join(
        pd.DataFrame(times, columns=[f"chain {chain}" for chain in stats["chain"].values])
    )


def diagnose(
    posterior: xr.Dataset,
    free: Collection[str] | None = None,
    always: Iterable[Element] = (),
    stride: int = 1,
    divergent: int = 0,
) -> Diagnosis:
    """Judge a posterior by R-hat, bulk ESS, divergences, non-finite draws and what never moved.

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
    divergent : int
        The draws in which a Hamiltonian path diverged.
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
        worst = suspects[table["rhat"].argmax()].select(thinned).to_numpy()
        if rhat > BAD_RHAT and ROUND_TRIPS not in posterior.attrs and _mix_apart(worst):
            failures.append(
                "Each mixes well by itself, so they may sit in separate modes: try tempering=True."
            )
    if (ess := round(table["ess"].min(), 0)) < GOOD_ESS:
        (failures if ess < BAD_ESS else doubts).append(
            f"The effective sample size (ESS) is {ess:.0f} for {table['ess'].idxmin()}, "
            f"below {GOOD_ESS}."
        )
    if (trips := posterior.attrs.get(ROUND_TRIPS, GOOD_TRIPS)) < GOOD_TRIPS:
        (failures if trips < BAD_TRIPS else doubts).append(
            f"Tempering made {trips} round trips, below {GOOD_TRIPS}, so a mode may be missed or "
            "have the wrong weight."
        )
    if divergent:
        failures.append(
            f"The Hamiltonian path diverged in {divergent:,} of the draws, so they may miss part "
            "of the posterior: raise target_accept, or use a non-centred form."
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


def _mix_apart(draws: np.ndarray) -> bool:
    """Whether most chains, each judged alone, either mix or keep to one whole number."""
    alone = [mixing(chain[None]) for chain in draws]
    is_whole = draws.dtype.kind != "f"
    settled = [is_whole if np.isnan(ess) else rhat < BAD_RHAT for rhat, ess in alone]
    return len(draws) > 1 and 2 * sum(settled) > len(settled)


def _batches(draws: np.ndarray, count: int) -> np.ndarray:
    """Cut each chain into `count` equal stretches, and treat those as the chains."""
    length = draws.shape[1] // count
    return draws[:, : count * length].reshape(len(draws) * count, length, *draws.shape[2:])


def _screen(draws: np.ndarray) -> pd.DataFrame:
    """Score each element: how far its level and its spread drift between batches of draws."""
    flat = draws.reshape(*draws.shape[:2], -1)
    width = max(1, SCREENED_AT_ONCE // (flat.shape[0] * flat.shape[1]))
    parts = []
    for start in range(0, flat.shape[2], width):
        block = flat[:, :, start : start + width].astype(float)
        low, high = block.min(axis=1), block.max(axis=1)
        with np.errstate(all="ignore"):
            grades = _graded(block)
            scores = {
                "drift": _share_between_batches(grades),
                "spread": _share_between_batches(np.abs(grades, out=grades)),
                "finite": np.isfinite(high - low).all(axis=0),
                "frozen": (low == high).all(axis=0),
                "constant": low.min(axis=0) == high.max(axis=0),
            }
        parts.append(pd.DataFrame(scores))
    return pd.concat(parts, ignore_index=True)


def _graded(block: np.ndarray) -> np.ndarray:
    """Squash draws about their median. Like ranks, but far quicker, this tames heavy tails."""
    pooled = block.reshape(-1, block.shape[2])
    some = np.sort(pooled[:: max(1, len(pooled) // QUANTILE_DRAWS)], axis=0)
    low, median, high = some[[len(some) // 6, len(some) // 2, -1 - len(some) // 6]]
    block -= median
    block /= np.abs(block) + np.where(high > low, high - low, np.finfo(float).tiny)
    return block


def _share_between_batches(block: np.ndarray) -> np.ndarray:
    """The share of each element's variance that lies between batches, and between half-chains."""
    means = _batches(block, 2 * min(BATCHES // 2, block.shape[1] // 4)).mean(axis=1)
    halves = means.reshape(2 * len(block), -1, block.shape[2]).mean(axis=1)
    squares = np.einsum("cde,cde->e", block, block) / (block.shape[0] * block.shape[1])
    return (means.var(axis=0) + 4 * halves.var(axis=0)) / (squares - means.mean(axis=0) ** 2)


def _faults(
    posterior: xr.Dataset, screens: pd.DataFrame, free: Collection[str] | None
) -> list[str]:
    """Find what R-hat and ESS are blind to: NaN draws, and variables that stood still."""
    audited = STUCK in posterior.attrs
    broken, frozen = [], _listed(posterior, STUCK)
    undefined = json.loads(posterior.attrs.get(UNDEFINED, "{}"))
    is_whole = audited and set(map(str, posterior)) >= set(free or ())
    nothing_moved = screens["frozen"].all() and not is_whole
    for key, screen in screens.groupby(level=0, sort=False):
        name = str(key)
        if (~screen["finite"]).sum() > undefined.get(name, 0):
            broken.append(name)
        is_real, is_free = posterior[name].dtype.kind == "f", free is not None and name in free
        if audited and is_free and not is_real:
            continue  # The run has told its stuck labels from its certain ones.
        if screen["frozen"].all():
            if (free is None or is_free or nothing_moved) and _stood_still(posterior[name]):
                frozen.append(name)
        elif is_free and is_real and name not in _listed(posterior, PARTLY_FIXED):
            # One label of a discrete array may rightly be certain; a real number seldom is.
            positions = np.flatnonzero(screen["frozen"])
            frozen += [Element(name, int(at)).label(posterior) for at in positions[:4]]
    reasons = {
        "has NaN or infinite draws": broken,
        "never moved": frozen,
        "has a flat prior and a likelihood that levels off, so the posterior is improper": _listed(
            posterior, IMPROPER
        ),
    }
    return [f"{_some(names)} {reason}." for reason, names in reasons.items() if names]


def _listed(posterior: xr.Dataset, attribute: str) -> list[str]:
    return json.loads(posterior.attrs.get(attribute, "[]"))


def _stood_still(variable: xr.DataArray) -> bool:
    return bool((variable.min("draw") == variable.max("draw")).all())


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (" and others" if len(names) > 3 else "")
