"""One way to call every sampler, ours and PyMC's, here or on an executor."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import cloudpickle
import pymc as pm
import xarray as xr
from pytensor.gradient import NullTypeGradError

import custom_steps as cs

AUTOMATIC, NUTS, NUTPIE, PYMC = "automatic", "nuts", "nutpie", "pymc"
PYMCS = (NUTS, NUTPIE, PYMC)
BUILT_IN = (AUTOMATIC, *PYMCS)

# The name of a built-in sampler, some steps, or a function that builds steps for the model.
type Sampler = str | Sequence[Any] | Callable[[], Any]
type Job = Callable[[], xr.DataTree]


class RivalFailed(ValueError):
    """One of PyMC's samplers could not run a model. A comparison says so, and carries on."""


def why_not_nuts(model: pm.Model) -> str:
    """Say why NUTS cannot sample the whole model, or return nothing if it can."""
    if discrete := [model.values_to_rvs[value].name for value in model.discrete_value_vars]:
        return f"NUTS cannot sample this model: it cannot move the discrete {', '.join(discrete)}."
    try:
        model.dlogp()
    except NotImplementedError, NullTypeGradError:
        return "NUTS cannot sample this model: its log density has no gradient."
    return ""


def rivals(model: pm.Model) -> list[str]:
    """Name the built-in samplers that every comparison on this model includes."""
    if why_not_nuts(model):
        return [AUTOMATIC, PYMC]
    return [AUTOMATIC, NUTS, NUTPIE] if find_spec("nutpie") else [AUTOMATIC, NUTS]


def steps_of(model: pm.Model, sampler: Sampler) -> Any:
    """Return what to pass as ``step=`` for a sampler of ours."""
    if isinstance(sampler, str):
        return None
    with model:
        return sampler() if callable(sampler) else sampler


def draw(model: pm.Model, sampler: Sampler, **options: Any) -> xr.DataTree:
    """Sample with ``cs.sample``'s keywords; the trace records compile and sampling time."""
    if isinstance(sampler, str) and sampler != AUTOMATIC:
        return _draw_with_pymc(model, sampler, **options)
    start = time.perf_counter()
    steps = steps_of(model, sampler)
    building = time.perf_counter() - start
    trace = cs.sample(step=steps, model=model, compute_convergence_checks=False, **options)
    trace["posterior"].attrs["compile_time"] += building
    return trace


def _draw_with_pymc(
    model: pm.Model, sampler: str, draws: int, thin: int = 1, checkpoint: Any = None, **options: Any
) -> xr.DataTree:
    if checkpoint is not None:
        raise ValueError(f"the sampler {sampler!r} cannot write a checkpoint")
    if sampler != PYMC and (reason := why_not_nuts(model)):
        raise ValueError(reason)
    first_draw: list[float] = []

    def note_first_draw(**_: Any) -> None:
        # PyMC's own steps compile lazily, so its clock starts too early to be fair to them.
        first_draw[:] = first_draw or [time.perf_counter()]

    options |= {"nuts_sampler": NUTPIE} if sampler == NUTPIE else {"callback": note_first_draw}
    if sampler == NUTPIE and isinstance(starts := options.get("initvals"), Sequence):
        options["initvals"] = starts[0]  # it takes one start, and jitters that for each chain
    start = time.perf_counter()
    with _quiet_pymc():
        try:
            trace = pm.sample(
                draws * thin, model=model, compute_convergence_checks=False, **options
            )
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise RivalFailed(f"{sampler} failed with {type(error).__name__}: {cause}") from error
    end = time.perf_counter()
    sampling = trace["posterior"].attrs["sampling_time"]
    if first_draw:
        sampling = min(sampling, end - first_draw[0])
    trace = trace.isel(draw=slice(None, None, thin))
    trace["posterior"].attrs |= {"sampling_time": sampling, "compile_time": end - start - sampling}
    trace["posterior"].attrs["thin"] = thin
    return trace


@contextmanager
def _quiet_pymc() -> Iterator[None]:
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def run_jobs(jobs: Sequence[Job], executor: Executor | None) -> Iterator[xr.DataTree | RivalFailed]:
    """Yield each job's outcome in order, computing it here or on the executor."""
    if executor is None:
        return map(_attempt, jobs)
    # Models and steps defeat plain pickle, which is all that a process pool offers.
    return executor.map(_run_pickled, [cloudpickle.dumps(job) for job in jobs])


def _run_pickled(job: bytes) -> xr.DataTree | RivalFailed:
    return _attempt(cloudpickle.loads(job))


def _attempt(job: Job) -> xr.DataTree | RivalFailed:
    try:
        return job()
    except RivalFailed as failure:
        return failure


def was_interrupted(trace: xr.DataTree, draws: int) -> bool:
    """Tell a trace cut short by Ctrl-C, which samplers return as if all were well."""
    return "posterior" not in trace.children or trace["posterior"].sizes.get("draw", 0) < draws
