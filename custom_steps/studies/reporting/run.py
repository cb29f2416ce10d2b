"""A finished run and a group of them: the numbers that tables, figures and prose draw on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats.base import array_stats
from scipy import stats

from custom_steps.diagnostics import (
    Diagnosis,
    Element,
    diagnose,
    divergences,
    mixing,
    planned_variables,
)

from .exact import exact_mean
from .text import counted, plain

SAMPLE = ("chain", "draw")
MOST_ANSWERS = 12
MOST_ROWS = 50
FALSE_ALARM = 0.001  # the chance that a right sampler is said to miss an exact answer


class Estimate(NamedTuple):
    """One scalar's posterior summary.

    `lower` and `upper` bound the central 95% of the posterior. The ``mc_`` fields are the Monte
    Carlo variance of `mean` and its 95% confidence interval. `error` is ``(mean - exact) / mcse``.
    """

    mean: float
    sd: float
    lower: float
    median: float
    upper: float
    mcse: float
    ess: float
    rhat: float
    exact: float
    error: float
    mc_variance: float
    mc_lower: float
    mc_upper: float


@dataclass(eq=False)
class Run:
    """A trace, with what is known about how it was made.

    ``run["mu"]`` and ``run["beta[0]"]`` give an `Estimate`.

    Attributes
    ----------
    trace : DataTree
    model : Model, optional
    answers : sequence of str
        The variables of interest. By default, all of them, smallest first.
    solve : callable
        Computes the exact answers, by variable name, when first they are needed.
    settings : dict
        What the model file was run with.
    data : object
        The data set that the model was built on.
    caveat : str
        A warning to print beside the results.
    starts : sequence of mapping, optional
        The values that each chain was told to start at, by variable name.
    """

    trace: xr.DataTree
    model: pm.Model | None = None
    answers: Sequence[str] = ()
    solve: Callable[[], Mapping[str, Any]] = dict
    settings: dict[str, Any] = field(default_factory=dict)
    data: Any = None
    caveat: str = ""
    starts: Sequence[Mapping[str, Any]] | None = None
    _estimates: dict[Element, Estimate] = field(default_factory=dict, repr=False)

    def __getitem__(self, label: str) -> Estimate:
        return self.estimate(self.element(label))

    def element(self, label: str) -> Element:
        """Find a scalar by its label."""
        name = label if label in self.posterior else label.partition("[")[0]
        for element in self.elements([name]) if name in self.posterior else ():
            if element.label(self.posterior) == label:
                return element
        raise KeyError(f"the run has no scalar called {label}")

    @cached_property
    def posterior(self) -> xr.Dataset:
        """The draws, with booleans as the integers that ArviZ needs."""
        draws = self.trace["posterior"].to_dataset().transpose(*SAMPLE, ...)
        return draws.assign({k: x.astype(np.int64) for k, x in draws.items() if x.dtype == bool})

    @cached_property
    def exact(self) -> Mapping[str, Any]:
        """The exact answers, by name."""
        return self.solve()

    @property
    def chain_labels(self) -> list[str | None]:
        """The name of each chain's start, where each has its own."""
        start = self.settings.get("start")
        return list(start) if isinstance(start, tuple) else [None] * self.posterior.sizes["chain"]

    @property
    def thin(self) -> int:
        """The sweeps from one stored draw to the next."""
        return int(self.trace["posterior"].attrs.get("thin", 1))

    @property
    def sweeps(self) -> int:
        """The sweeps in each chain after the warm-up."""
        return self.posterior.sizes["draw"] * self.thin

    @property
    def discarded(self) -> int:
        """The sweeps of warm-up in each chain."""
        stored = self.warmup.sizes.get("draw", 0) * self.thin
        return int(self.trace["posterior"].attrs.get("tuning_steps", stored))

    @property
    def effort(self) -> str:
        """A sentence on the chains, the sweeps kept and discarded, and the thinning."""
        chains = counted(self.posterior.sizes["chain"], "chain")
        discarded = f"{self.discarded:,}" if self.discarded else "none"
        thinning = f"thinned to 1 in {self.thin:,}" if self.thin > 1 else "not thinned"
        return (
            f"{chains} of {counted(self.sweeps, 'sweep')} after {discarded} discarded, {thinning}."
        )

    def size(self, name: str) -> int:
        """Count the scalars in a variable."""
        if name not in self.posterior:
            stored = ", ".join(map(str, self.posterior))
            raise ValueError(f"the trace has no variable {name!r}; it has {stored}")
        return prod(self.posterior[name].shape[2:])

    @cached_property
    def variables(self) -> list[str]:
        """Every stored variable: the answers, then the rest from the smallest up."""
        by_size = sorted(map(str, self.posterior), key=self.size)
        return list(dict.fromkeys([*self.answers, *by_size]))

    @property
    def leading(self) -> list[str]:
        """The answers, or else every variable but PyMC's copy of an outcome with gaps."""
        usual = [name for name in self.variables if f"{name}_unobserved" not in self.posterior]
        return list(self.answers) or usual

    def elements(self, names: Iterable[str] = (), limit: int | None = None) -> list[Element]:
        """List the scalars of the named variables, which default to the answers."""
        names = list(names) or self.leading
        every = (Element(name, at) for name in names for at in range(self.size(name)))
        return list(islice(every, limit))

    def estimate(self, element: Element) -> Estimate:
        """Summarise one scalar."""
        if element not in self._estimates:
            exact = exact_mean(self.exact.get(element.name), element.position)
            self._estimates[element] = _estimate(element.select(self.posterior), exact)
        return self._estimates[element]

    def tabulate(self, elements: Sequence[Element]) -> pd.DataFrame:
        """Return a row of `Estimate` for each element."""
        labels = pd.Index([element.label(self.posterior) for element in elements], name="quantity")
        return pd.DataFrame(map(self.estimate, elements), labels, list(Estimate._fields))

    def summary(self, *names: str) -> pd.DataFrame:
        """Return a row of `Estimate` for each scalar of the named variables, or of the answers."""
        return self.tabulate(self.elements(names, None if names else MOST_ANSWERS))

    def frame(self, name: str) -> pd.DataFrame:
        """Return an array's mean, sd, lower and upper, with its coordinates as columns.

        Unlike `summary`, this is quick for any number of elements.
        """
        draws = self.posterior[name].astype(float)
        lower, upper = draws.quantile([0.025, 0.975], SAMPLE).drop_vars("quantile")
        columns = {"mean": draws.mean(SAMPLE), "sd": draws.std(SAMPLE)}
        return xr.Dataset(columns | {"lower": lower, "upper": upper}).to_dataframe().reset_index()

    @cached_property
    def warmup(self) -> xr.Dataset:
        """The stored warm-up draws, if there are any."""
        group = self.trace.children.get("warmup_posterior")
        return xr.Dataset() if group is None else group.to_dataset()

    def history(self, element: Element) -> xr.DataArray:
        """Return a scalar's warm-up and draws, numbered by their sweeps. A known start is at 0."""
        groups = [group for group in (self.warmup, self.posterior) if element.name in group]
        values = np.hstack([element.select(group).to_numpy() for group in groups], dtype=float)
        sweeps = self.discarded + self.sweeps - self.thin * np.arange(values.shape[1])[::-1]
        is_whole = 0 < sweeps[0] < 2 * self.thin
        if is_whole and self.starts and all(element.name in start for start in self.starts):
            shape = self.posterior[element.name].shape[2:]
            first = [np.broadcast_to(start[element.name], shape) for start in self.starts]
            values = np.column_stack([[x.flat[element.position] for x in first], values])
            sweeps = np.append(0, sweeps)
        return xr.DataArray(values, {"chain": self.posterior["chain"], "draw": sweeps}, SAMPLE)

    @cached_property
    def listed(self) -> list[Element]:
        """The scalars for a table: all if they fit, else the answers and each variable's first."""
        if sum(map(self.size, self.variables)) <= MOST_ROWS:
            return self.elements(self.variables)
        each = max(1, (MOST_ROWS - MOST_ANSWERS) // len(self.variables))
        firsts = [element for name in self.variables for element in self.elements([name], each)]
        return list(dict.fromkeys([*self.elements(limit=MOST_ANSWERS), *firsts]))[:MOST_ROWS]

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """The convergence checks, over every stored variable."""
        free = planned_variables(self.trace)
        if self.model is not None:
            free = {variable.name for variable in self.model.free_RVs}
        return diagnose(self.posterior, free, self.listed, divergent=self.divergences)

    @property
    def converged(self) -> bool:
        """Whether every convergence check passed."""
        return self.diagnosis.converged

    @property
    def ess(self) -> float:
        """The smallest bulk ESS."""
        return float(self.diagnosis.mixing["ess"].min())

    @property
    def rhat(self) -> float:
        """The largest R-hat."""
        return float(self.diagnosis.mixing["rhat"].max())

    @property
    def disagreement(self) -> float:
        """The largest distance of an answer from its exact value, in MCSE."""
        return float(self.summary()["error"].abs().max())

    @property
    def burn_in(self) -> int:
        """The sweeps, warm-up included, until each chain has met each answer's 95% interval.

        It is a floor on the burn-in needed, and means little in a run that has not converged. Only
        stored draws are seen, so thinning rounds it up.
        """
        arrivals = [0]
        for element in self.elements(limit=MOST_ANSWERS):
            estimate, history = self.estimate(element), self.history(element)
            if np.isfinite(estimate.lower):
                inside = ((estimate.lower <= history) & (history <= estimate.upper)).to_numpy()
                first = np.where(inside.any(1), inside.argmax(1), inside.shape[1] - 1)
                arrivals.append(int(history["draw"][first.max()]))
        return max(arrivals)

    def statistic(self, kind: str) -> dict[str, float]:
        """Return each step's mean ``"accept"`` or ``"scale"``, by the step's label."""
        group = self.trace.children.get("sample_stats")
        return {
            str(name).removesuffix(f"_{kind}"): float(values.mean())
            for name, values in (group.data_vars.items() if group is not None else ())
            if str(name).endswith(f"_{kind}") and values.notnull().any()  # It may never have run.
        }

    @property
    def acceptance(self) -> list[float]:
        """The acceptance rate of each step that can reject."""
        return list(self.statistic("accept").values())

    @property
    def divergences(self) -> int:
        """The number of draws in which NUTS diverged."""
        return divergences(self.trace)

    @property
    def seconds(self) -> float:
        """Wall time spent sampling, tuning included."""
        return float(self.trace["posterior"].attrs.get("sampling_time", np.nan))


class Runs(list[Run]):
    """The runs of a grid, with the names of the settings that tell them apart.

    In a comparison, `failures` says why each of PyMC's samplers that has no run could not make one.
    """

    def __init__(
        self,
        runs: Iterable[Run],
        varied: Sequence[str] = (),
        failures: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(runs)
        self.varied, self.failures = list(varied), dict(failures or {})

    def where(self, **settings: Any) -> Runs:
        """Keep the runs made with these settings."""
        chosen = (run for run in self if all(run.settings.get(k) == v for k, v in settings.items()))
        return Runs(chosen, [name for name in self.varied if name not in settings])

    def one(self, **settings: Any) -> Run:
        """Return the only run made with these settings."""
        if len(found := self.where(**settings)) != 1:
            raise ValueError(f"{len(found)} runs have the settings {settings}, not one")
        return found[0]

    def key(self, run: Run) -> dict[str, Any]:
        """Return the settings that set a run apart."""
        return {name: run.settings.get(name) for name in self.varied}

    def label(self, run: Run) -> str:
        """Name a run by the settings that set it apart."""
        return ", ".join(
            value if isinstance(value, str) else f"{name} = {plain(value)}"
            for name, value in self.key(run).items()
            if value is not None
        )

    @property
    def labels(self) -> list[str]:
        """The label of each run."""
        return [self.label(run) for run in self]

    def stack(self, tabulate: Callable[[Run], pd.DataFrame]) -> pd.DataFrame:
        """Join one table for each run, with the varied settings as the first columns."""
        tables = [(tabulate(run), self.key(run)) for run in self]
        keyed = [
            pd.DataFrame([key] * len(rows), index=rows.index).join(rows) for rows, key in tables
        ]
        return pd.concat(keyed, ignore_index=True) if keyed else pd.DataFrame()

    @property
    def converged(self) -> Runs:
        """The runs that passed every convergence check."""
        return Runs((run for run in self if run.converged), self.varied)

    @property
    def unconverged(self) -> Runs:
        """The other runs."""
        return Runs((run for run in self if not run.converged), self.varied)

    @property
    def best(self) -> Run:
        """The run with the largest ESS."""
        return max(self, key=lambda run: np.nan_to_num(run.ess))

    @property
    def worst(self) -> Run:
        """The run with the smallest ESS."""
        return min(self, key=lambda run: np.nan_to_num(run.ess))

    @property
    def agreement(self) -> str:
        """Sentences on which runs converged, and how near those came to the exact answers."""
        good, bad = self.converged, self.unconverged
        if not good:
            return "No run passed the convergence checks, so none is held to the exact answers."
        who = (
            f"{len(good)} of the {len(self)} runs"
            if bad
            else "Every run"
            if good[1:]
            else "The run"
        )
        errors = pd.concat([run.summary()["error"] for run in good]).dropna().abs()
        if errors.empty:
            return f"{who} passed the convergence checks."
        passed, worst = f"{who} passed the convergence checks", f"{errors.max():.1f} MCSE"
        if errors.max() < tolerance(errors.size, good.worst.ess):
            return f"{passed}, and came within {worst} of the exact answers."
        return (
            f"{passed}, but {errors.idxmax()} misses its exact mean by {worst}: too far for chance."
        )


def tolerance(comparisons: int, ess: float = np.inf) -> float:
    """Return the gap, in MCSE, that the largest of so many errors should stay below."""
    # An MCSE is itself an estimate, about as good as one from a fifth of the effective draws.
    freedom = max(1.0, ess / 5)
    return 1.1 * float(stats.t.isf(FALSE_ALARM / 2 / max(comparisons, 1), freedom))


def _estimate(variable: xr.DataArray, exact: float) -> Estimate:
    draws = variable.to_numpy().astype(float)
    rhat, ess = mixing(draws)
    with np.errstate(invalid="ignore"):
        mean, sd = draws.mean(), (draws - draws.flat[0]).std()  # A constant's is then exactly 0.
        lower, median, upper = np.quantile(draws, [0.025, 0.5, 0.975])
    # Standardised, since ArviZ takes any range under 1e-15 for a constant.
    mcse = np.nan if np.isnan(ess) else sd * float(array_stats.mcse((draws - mean) / sd))
    if variable.attrs.get("only_the_mean"):
        sd = lower = median = upper = np.nan
    return Estimate(
        *(mean, sd, lower, median, upper, mcse, ess, rhat, exact, (mean - exact) / mcse),
        *(mcse**2, mean - 1.96 * mcse, mean + 1.96 * mcse),
    )
