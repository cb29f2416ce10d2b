"""`cs.sample`."""

import json
import logging
import os
import time
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pymc as pm
import xarray as xr
from pymc.distributions.continuous import FlatRV, HalfFlatRV

from custom_steps.audit.arithmetic import Mismatch
from custom_steps.diagnostics import (
    PARTLY_FIXED,
    ROUND_TRIPS,
    UNDEFINED,
    WARNING_DRAWS,
    warn_about_convergence,
)
from custom_steps.graphs.declarations import undefined_elements
from custom_steps.loops.traces import unrolled
from custom_steps.planning.plans import Plan, plan, plan_as_written
from custom_steps.runner import states
from custom_steps.runner.auditing import audit
from custom_steps.runner.delegation import sample_with_pymc
from custom_steps.runner.executors import Remote, can_fork, forked_workers
from custom_steps.runner.habits import Habits, refuse_unknown
from custom_steps.runner.log_density import LP, deferred_lp
from custom_steps.runner.progress import progress_bar
from custom_steps.runner.request import (
    Initvals,
    Request,
    can_be_rolled,
    count,
    given_starts,
    seeds,
    stored_names,
)
from custom_steps.runner.sampler import Lengths, Sampler
from custom_steps.runner.stores import InMemory, Store
from custom_steps.runner.threads import Threads
from custom_steps.runner.traces import DRAWN, data_of, run_attrs, to_datatree
from custom_steps.steps.foreign import NUTS, Foreign, WholeModel
from custom_steps.steps.step import missed_by
from custom_steps.structure.model import Structure, distrust, structure_of
from custom_steps.symbolic.expressions import unique
from custom_steps.tempering.routines import require_readable
from custom_steps.updates.moves.function import Function
from custom_steps.updates.target import as_list

_log = logging.getLogger("custom_steps")

SECONDS_BEFORE_FORKING = 0.5
_DIAGNOSED_BYTES = 2**27


def sample(
    draws: int = 1000,
    tune: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    step: Any = None,
    random_seed: Any = None,
    initvals: Initvals = None,
    var_names: Sequence[str] | None = None,
    progressbar: bool = True,
    compute_convergence_checks: bool = True,
    model: pm.Model | None = None,
    thin: int = 1,
    checkpoint: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    *,
    tempering: bool = False,
    discard_tuned_samples: bool = True,
    quiet: bool = False,
    target_accept: float | None = None,
    nuts: Mapping[str, Any] | None = None,
    nuts_sampler: str | None = None,
    init: str = "auto",
    idata_kwargs: Mapping[str, Any] | None = None,
    **others: Any,
) -> xr.DataTree:
    """Sample a model's posterior in one compiled loop.

    A model that the plan hands wholly to NUTS goes to `pm.sample`, and so to nutpie if that is
    installed. With `checkpoint` or `executor`, PyMC's NUTS runs inside our loop instead.

    Parameters
    ----------
    draws : int
        The draws to store from each chain.
    tune : int, optional
        The sweeps that come first, during which steps adapt: 1000, or nutpie's own default.
    chains, cores : int, optional
        By default there is a thread for each CPU, up to four, and as many chains, but at least
        four.
    step : optional
        Steps, ours or PyMC's. Other variables get the steps that `cs.plan` shows.
    random_seed : int, Generator or one int for each chain, optional
        One seed gives the same draws whatever `cores` is.
    initvals : dict, or one for each chain, optional
        Values to start some variables at, as from `pm.find_MAP`, or "prior" or "support_point".
        The others get dispersed starts.
    var_names : list of str, optional
        The free variables and Deterministics to store. By default, all.
    progressbar, compute_convergence_checks : bool
        Show a bar; warn on R-hat, low ESS, divergences and elements that never moved.
    model : optional
        By default, the model in whose context the call is made.
    thin : int
        The sweeps for each stored draw.
    checkpoint : path, optional
        A folder to save the run in as it goes. The same call carries on from what is there, and
        gives the draws of an unbroken run; a larger `draws` extends it.
    executor : concurrent.futures.Executor, optional
        Runs the chains instead of our threads. The draws are the same.
    tempering : bool
        Pass between separate modes by parallel tempering. Each chain gets a ladder of hotter ones,
        which tunes itself. `sample_stats` counts the `round_trips` along it.
    discard_tuned_samples : bool
        If False, the tuning draws are stored too, as `warmup_posterior`.
    quiet : bool
        Show no bar and no message of PyMC's. Warnings remain.
    target_accept, nuts, nuts_sampler, init
        As in `pm.sample`, wherever the plan uses NUTS. Our own Hamiltonian move follows
        `target_accept` and `max_treedepth`. Other steps need no such settings.
    idata_kwargs : dict, optional
        Any of log_likelihood, log_prior, include_transformed, coords and dims, as in `pm.sample`.

    Returns
    -------
    xarray.DataTree
        Acceptance rates and scales are in `sample_stats`, under each step's name. After Ctrl-C,
        it holds the draws so far.

    Raises
    ------
    ValueError
        If the posterior has mass beyond what floating point can follow, as an improper one has, or
        if the run fails its audit against PyMC's own arithmetic and there is no other way to make
        it. The error's `trace` then holds the draws, to show what went wrong.
    """
    started = time.perf_counter()
    refuse_unknown(others)
    habits = Habits.of(target_accept, nuts, nuts_sampler, init, idata_kwargs)
    model = pm.modelcontext(model).root
    cores = count("cores", min(4, os.cpu_count() or 1) if cores is None else cores)
    chains = count("chains", max(4, cores) if chains is None else chains)
    tuning = 1000 if tune is None else count("tune", tune, 0)
    counts = count("draws", draws), tuning, count("thin", thin)
    if not isinstance(executor, Executor | None):
        raise TypeError(
            "executor must be a concurrent.futures.Executor, such as a Dask client's get_executor()"
        )
    starts, names = given_starts(model, initvals, chains), stored_names(model, var_names, habits)

    def planned() -> Plan:
        if can_be_rolled(model, starts, habits):
            return _with_options(plan(model, step), habits.nuts)
        return _with_options(plan_as_written(model, as_list(step or [])), habits.nuts)

    request = Request(
        source=model,
        lengths=Lengths(*counts, keep_warmup=not discard_tuned_samples),
        chains=chains,
        cores=min(cores, chains),
        random_seed=random_seed,
        seeds=seeds(random_seed, chains),
        starts=starts,
        names=names,
        progressbar=bool(progressbar) and not quiet,
        habits=habits,
        plan=planned(),
        tempering=bool(tempering),
    )
    while True:
        try:
            trace, seconds = _sample(request, tune, checkpoint, executor)
            break
        except Mismatch as mismatch:
            # A checkpoint already holds the draws, and is not ours to clear.
            if checkpoint is not None or not distrust(request.model, mismatch.parts):
                raise
            _log.warning("Sampling again in a slower way, because %s.", mismatch)
            request = replace(request, plan=planned())

    for group in DRAWN:
        trace[group].attrs["compile_time"] = time.perf_counter() - started - seconds
    trace["posterior"].attrs[PARTLY_FIXED] = json.dumps(_partly_fixed(request))
    trace["posterior"].attrs[UNDEFINED] = json.dumps(undefined_elements(model))
    if ROUND_TRIPS in (stats := trace["sample_stats"]):
        trace["posterior"].attrs[ROUND_TRIPS] = int(stats[ROUND_TRIPS].sum())
    if not (made := trace["posterior"].sizes["draw"]):
        raise KeyboardInterrupt
    if made < draws or trace["posterior"].sizes["chain"] < chains:
        warnings.warn(f"interrupted after {made} draws of each chain", stacklevel=2)
    elif compute_convergence_checks:
        flat = [
            rv.name for rv in request.model.free_RVs if isinstance(rv.owner.op, FlatRV | HalfFlatRV)
        ]
        warn_about_convergence(trace if checkpoint is None else _excerpt(trace), flat)
    habits.add_groups(trace := unrolled(trace, names), model)
    return trace


def _sample(
    request: Request,
    tune: int | None,
    checkpoint: str | os.PathLike[str] | None,
    executor: Executor | None,
) -> tuple[xr.DataTree, float]:
    """The audited trace, and the seconds since the first sweep."""
    is_in_legs = checkpoint is not None or executor is not None
    if is_in_legs and (obstacle := _why_not_in_legs(request)):
        raise ValueError(f"this run can have no checkpoint or executor: {obstacle}")
    if request.tempering:
        require_readable(request.plan)
    is_all_nuts = len(request.plan) == 1 and isinstance(request.plan[0].update.move, NUTS)
    if is_all_nuts and not (is_in_legs or request.tempering):
        trace = sample_with_pymc(request, tune)
        return trace, trace["posterior"].attrs["sampling_time"]
    return _sample_in_our_loop(request, checkpoint, executor)


def _partly_fixed(request: Request) -> list[str]:
    """A Cholesky factor has zeros, and an element may be certain to sit at a point mass."""
    if isinstance(request.plan[0], WholeModel):
        return []
    graphs = structure_of(request.model).graphs
    names = [name for name in graphs.rvs if graphs.is_curved(name) or name in graphs.atoms]
    return list(unique([*names, *request.loops.source_names(names)]))


def _with_options(steps: Plan, nuts: dict[str, Any]) -> Plan:
    return Plan(step.with_nuts_options(nuts) if nuts else step for step in steps)


def _why_not_in_legs(request: Request) -> str:
    for step in request.plan:
        if isinstance(step, WholeModel):
            return step.note
        if isinstance(move := step.update.move, Foreign):
            if not move.declares_state:
                return f"{step!r} declares no sampling_state"
            try:
                states.encode(move.method(step.model, step.names).sampling_state)
            except TypeError as error:
                return f"in the state of {step!r}, {error}"
    return ""


def require_reach(steps: Plan, structure: Structure) -> None:
    for step in steps:
        if part := missed_by(step, steps, structure):
            raise ValueError(part)


def _sample_in_our_loop(
    request: Request, checkpoint: str | os.PathLike[str] | None, executor: Executor | None
) -> tuple[xr.DataTree, float]:
    model, lengths = request.model, request.lengths
    settings = request.plan, request.var_names, checkpoint is None, request.tempering
    sampler = Sampler(structure_of(model), *settings)
    require_reach(request.plan, sampler.structure)
    labels, data = request.labels, data_of(request.source)

    def tree(drawn: Sequence[Any], rows: int) -> xr.DataTree:
        arrays = dict(zip(sampler.keys, drawn, strict=True)) | data
        if sampler.has_lp and sampler.defers_lp:
            draws = {name: arrays["posterior", name] for name in sampler.structure.variables}
            arrays[LP] = deferred_lp(sampler.structure, draws, rows)
        return to_datatree(arrays, labels, lengths.warmup_rows, rows)

    # The tree is built before the first sweep, so that a clash of names costs no draws.
    if checkpoint is not None:
        from custom_steps.runner.checkpoints import checkpoint_in  # Zarr is slow to import.

        tree(sampler.empty_rows(request.chains, 0), 0)
        with checkpoint_in(Path(checkpoint).absolute(), request, sampler) as saved:
            first = saved.positions[0]
            seconds = _run(request, sampler, saved, executor)
            trace = saved.archive.trace(labels, lengths.draws)
            with saved.archive.noting_faults():
                audit(sampler, trace, first, saved.positions)
            return trace, seconds

    positions = [request.position(sampler.structure, *seed) for seed in enumerate(request.seeds)]
    store = InMemory(sampler, lengths.rows, positions)
    first, trace = positions[0], tree(store.arrays, lengths.rows)
    seconds = _run(request, sampler, store, executor)
    if (rows := lengths.rows_after(min(p.sweeps for p in store.positions))) < lengths.rows:
        trace = tree(store.arrays, rows)
    cpu_time = sum(position.cpu_time for position in store.positions)
    for group in DRAWN:
        trace[group].attrs |= run_attrs(lengths, request.plan.rows(), seconds, cpu_time)
    audit(sampler, trace, first, store.positions)
    return trace, seconds


def _run(request: Request, sampler: Sampler, store: Store, executor: Executor | None) -> float:
    """Run the chains to their end, or until Ctrl-C, and return the seconds that it took."""
    lengths, cores = request.lengths, request.cores
    forks = executor is None and _gains_from_processes(request, sampler)
    if executor is None:
        threads = Threads(sampler, lengths, store, forks or not isinstance(store, InMemory))
    store.start_clock()
    with (
        suppress(KeyboardInterrupt),
        progress_bar(request.progressbar, request.chains * lengths.sweeps) as show,
    ):
        if executor is not None:
            Remote(sampler, lengths, store).run(executor, show)
        elif forks:
            threads.run(1, show, SECONDS_BEFORE_FORKING)
            with forked_workers(cores) as workers:
                Remote(sampler, lengths, store).run(workers, show)
        else:
            threads.run(cores, show)
    return store.seconds


def _gains_from_processes(request: Request, sampler: Sampler) -> bool:
    """Python code holds the GIL. A user's function stays here, where its side effects belong."""
    is_users = any(isinstance(step.update.move, Function) for step in request.plan)
    gains = request.cores > 1 and sampler.calls_python and not is_users
    return gains and can_fork() and not _why_not_in_legs(request)


def _excerpt(trace: xr.DataTree) -> xr.DataTree:
    """Evenly spaced draws and elements, few enough to judge in bounded memory."""
    posterior = trace["posterior"].to_dataset()
    if posterior.nbytes > _DIAGNOSED_BYTES:
        posterior = posterior.thin(draw=posterior.sizes["draw"] // WARNING_DRAWS | 1)
    while posterior.nbytes > _DIAGNOSED_BYTES:
        inner = [
            d for d, size in posterior.sizes.items() if size > 1 and d not in ("chain", "draw")
        ]
        posterior = posterior.thin({max(inner, key=posterior.sizes.__getitem__, default="draw"): 2})
    return xr.DataTree.from_dict(
        {"posterior": posterior.compute(), "sample_stats": trace["sample_stats"].dataset}
    )
