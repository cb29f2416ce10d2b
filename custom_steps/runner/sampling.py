"""`cs.sample`."""

from __future__ import annotations

import json
import numbers
import os
import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from custom_steps.diagnostics import warn_about_convergence
from custom_steps.planning.plans import plan
from custom_steps.runner.chains import Chain, Sampler, Schedule
from custom_steps.runner.progress import progress_bar
from custom_steps.runner.threads import run_chains
from custom_steps.runner.traces import to_datatree
from custom_steps.structure.model import Structure, structure_of
from custom_steps.structure.starts import State, find_start

type Initvals = Mapping[Any, Any] | Sequence[Mapping[Any, Any] | None] | None


def sample(
    draws: int = 1000,
    tune: int = 1000,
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
    *,
    discard_tuned_samples: bool = True,
) -> xr.DataTree:
    """Sample a model's posterior in one compiled loop.

    Parameters
    ----------
    draws : int
        The draws to store from each chain.
    tune : int
        The sweeps that come first, during which steps adapt.
    chains, cores : int, optional
        By default there is a thread for each CPU, up to four, and as many chains, but at least two.
    step : optional
        Steps, ours or PyMC's. Other variables get the steps that `cs.plan` shows.
    random_seed : int, Generator or one int for each chain, optional
        One seed gives the same draws whatever `cores` is.
    initvals : dict, or one for each chain, optional
        Natural values to start some variables at. The others get dispersed starts.
    var_names : list of str, optional
        The free variables and Deterministics to store. By default, all.
    progressbar, compute_convergence_checks : bool
        Show a bar; warn on R-hat, low ESS and variables that never moved.
    model : optional
        By default, the model in whose context the call is made.
    thin : int
        The sweeps for each stored draw.
    discard_tuned_samples : bool
        If False, the tuning draws are stored too, as `warmup_posterior`.

    Returns
    -------
    xarray.DataTree
        Acceptance rates and scales are in `sample_stats`, under each step's name. After Ctrl-C,
        it holds the draws so far.
    """
    started = time.perf_counter()
    model = pm.modelcontext(model).root
    cores = _count("cores", min(4, os.cpu_count() or 1) if cores is None else cores)
    chains = _count("chains", max(2, cores) if chains is None else chains)
    schedule = Schedule(
        _count("draws", draws),
        _count("tune", tune, 0),
        _count("thin", thin),
        not discard_tuned_samples,
    )
    steps, structure = plan(model, step), structure_of(model)
    sampler = Sampler(structure, steps, _stored_names(model, var_names))
    arrays = {o: np.empty((chains, schedule.rows, *o.shape), o.dtype) for o in sampler.outputs}
    running = []
    for i, (seed, given) in enumerate(
        zip(_seeds(random_seed, chains), _given_starts(structure, initvals, chains), strict=True)
    ):
        for_start, for_steps = seed.spawn(2)
        start = find_start(structure, np.random.default_rng(for_start), given)
        running.append(
            Chain(sampler, schedule, for_steps, start, {o: x[i] for o, x in arrays.items()})
        )

    ready = time.perf_counter()
    with progress_bar(
        progressbar, chains * schedule.sweeps, lambda: sum(c.sweeps for c in running)
    ) as show:
        finished = run_chains(running, min(cores, chains), show)
    attrs = {
        "compile_time": ready - started,
        "sampling_time": time.perf_counter() - ready,
        "cpu_time": sum(chain.cpu_time for chain in running),
        "tuning_steps": tune,
        "thin": thin,
        "plan": json.dumps(steps.rows()),
    }
    rows = schedule.rows_after(min(chain.sweeps for chain in running))
    if not finished:
        if rows <= schedule.warmup_rows:
            raise KeyboardInterrupt
        warnings.warn(
            f"interrupted after {rows - schedule.warmup_rows} draws of each chain", stacklevel=2
        )
    trace = to_datatree(model, arrays, schedule.warmup_rows, rows, attrs)
    if compute_convergence_checks and finished:
        warn_about_convergence(trace)
    return trace


def _count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def _seeds(random_seed: Any, chains: int) -> list[np.random.SeedSequence]:
    if isinstance(random_seed, np.random.Generator):
        random_seed = int(random_seed.integers(2**63))
    if np.ndim(random_seed) == 0:
        return np.random.SeedSequence(random_seed).spawn(chains)
    if len(random_seed) != chains:
        raise ValueError(f"random_seed has {len(random_seed)} seeds for {chains} chains")
    return [np.random.SeedSequence(seed, spawn_key=[i]) for i, seed in enumerate(random_seed)]


def _stored_names(model: pm.Model, var_names: Sequence[str] | None) -> list[str]:
    known = [variable.name for variable in (*model.free_RVs, *model.deterministics)]
    if var_names is None:
        return known
    names = list(dict.fromkeys([var_names] if isinstance(var_names, str) else var_names))
    if not names or set(names) - set(known):
        raise ValueError(
            f"var_names must be some of {known}, not {[n for n in names if n not in known]}"
        )
    return names


def _given_starts(structure: Structure, initvals: Initvals, chains: int) -> list[State]:
    per_chain = (
        [initvals] * chains if initvals is None or isinstance(initvals, Mapping) else initvals
    )
    if len(per_chain) != chains:
        raise ValueError(f"initvals has {len(per_chain)} entries for {chains} chains")

    def shaped(key: Any, value: Any) -> tuple[str, np.ndarray]:
        name = getattr(key, "name", key)
        if name not in structure.variables:
            raise ValueError(f"initvals names {name}, which is none of {list(structure.variables)}")
        shape = structure.variables[name].shape
        try:
            return name, np.broadcast_to(np.asarray(value, dtype=float), shape)
        except ValueError:
            raise ValueError(
                f"the initial value of {name} must be numbers of shape {shape}"
            ) from None

    return [dict(shaped(*item) for item in (given or {}).items()) for given in per_chain]
