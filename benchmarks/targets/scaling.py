"""How time and memory grow with cores, data, draws and parameters."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import arviz as az

import custom_steps as cs
from custom_steps.diagnostics import warn_about_convergence

from .. import models
from ..samplers.base import megabytes
from ..samplers.python import ONE_QUIET_CHAIN
from .common import Findings, finding, found, plain_model, seconds_per_sweep

NOISE = 1.25  # "no growth" and "no second copy", with room for the error of a measurement


def two_cores() -> Findings:
    model = plain_model("overlapping")
    thin = max(1, round(0.002 / seconds_per_sweep(model)))

    cs.sample(2, model=model, random_seed=1, **ONE_QUIET_CHAIN)  # compiles what tuning switches on

    def wall_time(cores: int) -> float:
        options: dict[str, Any] = ONE_QUIET_CHAIN | {"chains": 2, "cores": cores}
        trace = cs.sample(thin=thin, model=model, random_seed=1, **options)
        return trace["posterior"].attrs["sampling_time"]

    one, two = wall_time(1), wall_time(2)
    what = "Speed of two chains on two cores, over one core"
    return found(finding(what, one / two, f"{two:.2f} against {one:.2f} s", least=1.8))


def ten_times_the_data() -> Findings:
    ratios = {
        name: seconds_per_sweep(plain_model(name, 10)) / seconds_per_sweep(plain_model(name))
        for name in models.NAMES
        if 10 in models.sizes(name)
    }
    detail = "; ".join(f"{name} {ratio:.1f}" for name, ratio in ratios.items())
    sufficient = {name: ratios[name] for name in ("toy", "spike_slab")}
    return found(
        finding(
            "Growth of a sweep at ten times the data, at worst",
            max(ratios.values()),
            detail,
            most=12,
        ),
        finding(
            "The same where sufficient statistics exist",
            max(sufficient.values()),
            " and ".join(sufficient),
            most=NOISE,
        ),
    )


def memory() -> Findings:
    model = plain_model("radon", 10)
    cs.sample(10, 10, model=model, **ONE_QUIET_CHAIN)
    before = megabytes(os.getpid(), "VmRSS")
    trace = cs.sample(50_000, chains=2, model=model, progressbar=False, random_seed=1)
    peak, stored = megabytes(os.getpid()), trace.nbytes / 1e6
    if before is None or peak is None:
        raise OSError("memory is measured on Linux only")
    what = "Growth of peak memory over the size of the trace, diagnostics included"
    detail = f"{peak - before:.0f} against {stored:.0f} MB"
    return found(finding(what, (peak - before) / stored, detail, most=NOISE))


def many_parameters() -> Findings:
    def seconds(task: Callable[[], object]) -> float:
        started = time.perf_counter()
        task()
        return time.perf_counter() - started

    model = plain_model("genes")
    planning = seconds(lambda: cs.plan(model))
    trace = cs.sample(chains=4, model=model, progressbar=False, compute_convergence_checks=False)
    diagnostics = seconds(lambda: warn_about_convergence(trace))
    with tempfile.TemporaryDirectory() as folder:
        report = seconds(lambda: cs.report(trace, Path(folder, "report.html"), model=model))
    summary = seconds(lambda: az.summary(trace))
    size = f"{sum(x[0, 0].size for x in trace['posterior'].data_vars.values()):,} parameters"
    return found(
        finding("Seconds to plan", planning, size),
        finding("Seconds for the convergence checks", diagnostics, f"{size}, 4 x 1,000 draws"),
        finding(
            "Time for the report on that trace, over az.summary's",
            report / summary,
            f"{report:.1f} against {summary:.1f} s",
            most=1,
        ),
    )
