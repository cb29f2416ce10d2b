"""What the targets share: the form of a finding, and the cost of a sweep."""

from typing import Any

import pymc as pm

import custom_steps as cs

from .. import models
from ..samplers.python import ONE_QUIET_CHAIN, timed_pm_sample

type Findings = dict[str, list[dict[str, Any]]]


def finding(
    what: str, value: float, detail: str, least: float | None = None, most: float | None = None
) -> dict[str, Any]:
    """A measured value, and the bound that it should keep, if it has one."""
    return {"what": what, "value": float(value), "detail": detail, "least": least, "most": most}


def found(*findings: dict[str, Any]) -> Findings:
    return {"findings": list(findings)}


def plain_model(name: str, size: int = 1) -> pm.Model:
    module = models.load(name)
    return module.model(module.data(size))


def seconds_per_sweep(model: pm.Model, **options: Any) -> float:
    """CPU time through `cs.sample`, thinned so that storing draws takes none of it."""
    draws, tune, thin = 20, 100, 1
    while True:
        trace = cs.sample(
            draws, tune, thin=thin, model=model, random_seed=1, **ONE_QUIET_CHAIN, **options
        )
        seconds = trace["posterior"].attrs["cpu_time"]
        if seconds > 0.5:
            return seconds / (tune + draws * thin)
        thin *= min(100, round(1 / seconds) + 1)


def seconds_per_pymc_sweep(model: pm.Model, sweeps: int, **options: Any) -> float:
    """CPU time through `pm.sample`, less that of a short run, since steps compile on first use."""
    _, short, long = (
        timed_pm_sample(draws=draws, tune=0, model=model, random_seed=1, **options)[1]
        for draws in (2, 2, 2 + sweeps)
    )
    return (long - short) / sweeps


def microseconds(ours: float, theirs: float) -> str:
    return f"{ours * 1e6:,.1f} against {theirs * 1e6:,.1f} µs a sweep"
