"""Models that go wholly to `pm.sample`."""

import os
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import patch_nutpie_idata
from pymc.exceptions import SamplingError

from custom_steps.audit.arithmetic import Mismatch
from custom_steps.diagnostics import IMPROPER, STUCK
from custom_steps.memory_limits import require_memory
from custom_steps.planning.candidates import Candidate
from custom_steps.runner.request import Request
from custom_steps.runner.traces import DRAWN, data_of, run_attrs, to_datatree
from custom_steps.steps.foreign import WholeModel
from custom_steps.structure.model import GRADIENT, structure_of

_FEWEST_JUDGED, _MOST_FAILURES = 50, 0.8
_LOW_RANK_UP_TO = (
    50  # Parameters. With more, nutpie takes longer to learn that metric than it saves.
)


def sample_with_pymc(request: Request, tune: int | None) -> xr.DataTree:
    """Call `pm.sample`, which picks nutpie where it can, and return what our loop would."""
    lengths, (step,), habits = request.lengths, request.plan, request.habits
    if not isinstance(step, WholeModel):
        # PyMC holds every sweep, tuning included, until it has finished.
        size = sum(x.size for x in structure_of(request.model).variables.values())
        require_memory(8 * size * request.chains * lengths.sweeps)
    methods, initvals = getattr(step, "methods", None) or None, _initvals(request.initvals)
    # A callback would rule nutpie out.
    suits_nutpie = not (methods or isinstance(initvals, list) or request.model.discrete_value_vars)
    by_nutpie = suits_nutpie and habits.init == "auto" and find_spec("nutpie")
    by_pymc = habits.nuts_sampler == "pymc" or not (habits.nuts_sampler or by_nutpie)
    in_turn = request.cores == 1 and by_pymc
    shaping = {k: x for k, x in habits.idata_kwargs.items() if not k.startswith("log_")}
    named = [name for name in request.var_names if name in request.model.named_vars]
    started, own_cpu, all_cpu = time.perf_counter(), time.thread_time(), _cpu_time()
    options = {
        "draws": lengths.draws * lengths.thin,
        "tune": lengths.tune if in_turn else tune,
        "chains": request.chains,
        "cores": request.cores,
    }
    wanted = named if named == request.var_names else None
    is_plain = not (initvals or shaping or habits.nuts.keys() - {"target_accept"})
    if (
        by_nutpie
        and habits.nuts_sampler in (None, "nutpie")
        and isinstance(step, Candidate)
        and is_plain
    ):
        run = partial(_by_nutpie, request, wanted, **options)
    else:
        run = partial(
            pm.sample,
            **options,
            step=methods,
            random_seed=request.seeds[0] if len(set(request.seeds)) == 1 else request.seeds,
            initvals=initvals,
            callback=_stop_later_chains(lengths.sweeps) if in_turn else None,
            var_names=wanted,
            nuts_sampler=habits.nuts_sampler,
            init=habits.init,
            idata_kwargs=shaping,
            progressbar=request.progressbar,
            quiet=not request.progressbar,
            compute_convergence_checks=False,
            discard_tuned_samples=not lengths.keep_warmup,
            model=request.model,
            **({"nuts": dict(habits.nuts)} if habits.nuts else {}),
        )
    trace = _sample_or_fall_back(run, is_automatic=isinstance(step, Candidate))
    seconds, own_cpu = time.perf_counter() - started, time.thread_time() - own_cpu
    if "posterior" not in trace.children:  # Ctrl-C came during tuning.
        raise KeyboardInterrupt
    attrs = trace["posterior"].attrs
    sampling = attrs["sampling_time"]
    lengths = replace(lengths, tune=int(attrs["tuning_steps"]))
    # This thread compiles, and it also samples unless nutpie's threads do.
    compiling = 1.0 if attrs["inference_library"] == "nutpie" else 1 - sampling / seconds
    cpu_time = max(_cpu_time() - all_cpu - compiling * own_cpu, 0.0)
    ours = run_attrs(lengths, request.plan.rows(), sampling, cpu_time)
    if not request.model.discrete_value_vars:
        ours |= {STUCK: "[]", IMPROPER: "[]"}
    groups = {name: group.to_dataset() for name, group in trace.children.items()}
    if "unconstrained_posterior" in groups:  # Where nutpie puts the transformed values.
        extra = groups.pop("unconstrained_posterior")
        groups["posterior"] = groups["posterior"].assign(
            {k: extra[k] for k in extra if k not in named}
        )
    made = _draws_made(groups["posterior"], named)
    for name, group in groups.items():
        if "draw" in group.dims:
            stored = [x for x in request.var_names if x in group]
            kept = group[stored] if name.endswith("posterior") else group
            is_warmup = name.startswith("warmup")
            first = lengths.thin - 1 + is_warmup * (lengths.tune % lengths.thin)
            kept = kept.isel(draw=slice(first, None if is_warmup else made, lengths.thin))
            kept = kept.copy(deep=lengths.thin > 1)
            groups[name] = kept.assign_coords(draw=np.arange(kept.sizes["draw"])).assign_attrs(ours)
    if request.model is not request.source:
        data = to_datatree(data_of(request.source), request.labels, 0, 0).children
        groups |= {name: x.to_dataset() for name, x in data.items() if name not in DRAWN}
    return xr.DataTree.from_dict({name: group for name, group in groups.items() if group})


def _by_nutpie(
    request: Request, names: list[str] | None, tune: int | None, **options: Any
) -> xr.DataTree:
    """As `pm.sample` would, but with the better metric, and compiled once for each model."""
    import nutpie

    model, structure = request.model, structure_of(request.model)
    compiled = structure.remember(
        ("nutpie", *(names or ())), lambda: nutpie.compile_pymc_model(model, var_names=names)
    )
    started = time.perf_counter()
    trace = nutpie.sample(
        compiled,
        tune=None if tune is None else max(tune, 1),  # It cannot do without any.
        seed=int(np.random.SeedSequence(request.seeds).generate_state(1)[0]),
        adaptation="low_rank" if compiled.n_dim <= _LOW_RANK_UP_TO else "diag",
        save_warmup=request.lengths.keep_warmup,
        progress_bar=request.progressbar,
        **options,
        **request.habits.nuts,
    )
    patch_nutpie_idata(trace, model, sampling_time=time.perf_counter() - started)
    return trace


def _sample_or_fall_back(run: Callable[[], xr.DataTree], *, is_automatic: bool) -> xr.DataTree:
    """If NUTS was our choice and it fails, the planner must choose again."""
    try:
        trace = run()
    except (RuntimeError, SamplingError) as error:
        if not is_automatic:
            raise
        raise Mismatch(f"NUTS could not run: {str(error).splitlines()[0]}", [GRADIENT]) from error
    stats = trace.children.get("sample_stats")
    if is_automatic and stats is not None and stats.sizes["draw"] >= _FEWEST_JUDGED:
        failed = stats["diverging"].astype(bool) | (
            stats.dataset.get("index_in_trajectory", 1) == 0
        )
        if (failed.mean("draw") > _MOST_FAILURES).any():
            raise Mismatch("NUTS diverged or stood still in most draws of a chain", [GRADIENT])
    return trace


def _stop_later_chains(sweeps: int) -> Callable[..., None]:
    """On one core, Ctrl-C would only make PyMC go on to the next chain."""
    made: Counter[int] = Counter()

    def callback(draw: Any, **_: Any) -> None:
        if draw.chain and made[draw.chain - 1] < sweeps:
            raise KeyboardInterrupt
        made[draw.chain] += 1

    return callback


def _draws_made(posterior: xr.Dataset, names: list[str]) -> int:
    """After Ctrl-C, nutpie pads the shorter chains with NaN."""
    drawn = [posterior[name] for name in names]
    return max(int(x.notnull().any(x.dims[2:]).sum("draw").min()) for x in drawn)


def _initvals(per_chain: list[dict[str, Any]]) -> Any:
    """One dict where it serves all chains, since nutpie takes no list."""
    first = per_chain[0]
    alike = all(
        given.keys() == first.keys() and all(given[name] is first[name] for name in first)
        for given in per_chain
    )
    return (first or None) if alike else per_chain


def _cpu_time() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system
