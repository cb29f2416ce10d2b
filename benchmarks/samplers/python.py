"""The samplers that take a PyMC model."""

import importlib.metadata
import time
from collections.abc import Iterable
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

import custom_steps as cs

from ..datasets import Data
from .base import MissingPeer, Run, Sampler

ONE_QUIET_CHAIN: dict[str, Any] = {
    "chains": 1,
    "cores": 1,
    "progressbar": False,
    "compute_convergence_checks": False,
}


class PyMCSampler(Sampler):
    @cached_property
    def plain_model(self) -> pm.Model:
        return self.model.model(self.data)

    def as_run(self, trace: xr.DataTree, cpu_time: float) -> Run:
        posterior = trace["posterior"]
        watched = [posterior[name] for name in self.model.WATCHED]
        return Run(side_by_side(watched, posterior.sizes["draw"]), cpu_time, trace.nbytes)


class CustomSteps(PyMCSampler):
    """The plain model with no steps given."""

    title = "cs.sample"
    version = "this checkout"
    fewest_draws = 1000  # As for nutpie: a metric needs its warm-up.

    def __init__(self, model: ModuleType, data: Data) -> None:
        super().__init__(model, data)
        self.sample = cs.sample  # loads the library, which start-up times leave out
        self.steps: list[Any] | None = None

    def run(self, draws: int, tune: int, seed: int) -> Run:
        trace = self.sample(
            draws,
            tune,
            step=self.steps,
            var_names=list(self.model.WATCHED),
            random_seed=seed,
            model=self.plain_model,
            **ONE_QUIET_CHAIN,
        )
        return self.as_run(trace, trace["posterior"].attrs["cpu_time"])


class StockPyMC(PyMCSampler):
    """The plain model with PyMC's own choice of steps, and its own NUTS."""

    title = "Stock PyMC"
    version = importlib.metadata.version("pymc")

    def run(self, draws: int, tune: int, seed: int) -> Run:
        trace, cpu_time = timed_pm_sample(
            draws=draws,
            tune=tune,
            random_seed=seed,
            model=self.plain_model,
            var_names=list(self.model.WATCHED),
        )
        return self.as_run(trace, cpu_time)


def timed_pm_sample(**options: Any) -> tuple[xr.DataTree, float]:
    """One chain, and its CPU time after the first sweep, which compiles."""
    clock: list[float] = []
    trace = pm.sample(
        nuts_sampler="pymc",
        callback=lambda **_: clock.append(time.process_time()),
        **ONE_QUIET_CHAIN,
        **options,
    )
    return trace, (clock[-1] - clock[0]) * len(clock) / (len(clock) - 1)


class Nutpie(PyMCSampler):
    """The form that suits NUTS best, with a diagonal metric."""

    title, adaptation = "nutpie", "diag"
    warm_up = 400  # nutpie's default
    fewest_draws = 1000  # NUTS with a cut warm-up is slower, not faster

    def __init__(self, model: ModuleType, data: Data) -> None:
        super().__init__(model, data)
        try:
            import nutpie
        except ImportError as error:
            raise MissingPeer("pip install nutpie") from error
        self.nutpie = nutpie
        self.version = nutpie.__version__

    @staticmethod
    def can_run(model: ModuleType) -> bool:
        return getattr(model, "nutpie_model", model.model) is not None

    @cached_property
    def compiled(self) -> Any:
        model = getattr(self.model, "nutpie_model", self.model.model)(self.data)
        model.check_bounds = False  # the transforms already keep every parameter valid
        steady = getattr(self.model, "NUTPIE_UNJITTERED", ())
        jittered = {variable for variable in model.free_RVs if variable.name not in steady}
        return self.nutpie.compile_pymc_model(
            model, var_names=self.model.WATCHED, jitter_rvs=jittered
        )

    def run(self, draws: int, tune: int, seed: int) -> Run:
        import pyarrow  # comes with nutpie

        compiled = self.compiled
        started = time.process_time()
        raw = self.nutpie.sample(
            compiled,
            draws=draws,
            tune=tune,
            seed=seed,
            chains=1,
            cores=1,
            adaptation=self.adaptation,
            progress_bar=False,
            return_raw_trace=True,  # building the DataTree is not counted, for any sampler
        )
        cpu_time = time.process_time() - started
        chain, stats = (pyarrow.record_batch(chains[0]) for chains in raw.get_arrow_trace())
        columns = [chain[name][tune:] for name in self.model.WATCHED]
        flat = [c.flatten() if pyarrow.types.is_nested(c.type) else c for c in columns]
        return Run(side_by_side(flat, draws), cpu_time, chain.nbytes + stats.nbytes)


class LowRankNutpie(Nutpie):
    title, adaptation = "nutpie, low rank", "low_rank"


def side_by_side(variables: Iterable[ArrayLike], draws: int) -> np.ndarray:
    return np.hstack([np.asarray(values, dtype=float).reshape(draws, -1) for values in variables])
