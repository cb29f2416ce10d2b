"""The measurements of one sampler on one model. Each is meant to have a process to itself."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from . import models
from .posterior import smallest_ess, summarise
from .samplers import SAMPLERS, Run, Sampler
from .samplers.base import megabytes

# One rule for every sampler: lengthen the chain until it reaches all three of these...
ENOUGH_SECONDS = 1.0
ENOUGH_DRAWS = 2000
ENOUGH_ESS = 200
# ...or until it would pass the time limit, or one of these.
MOST_BYTES = 500e6
MOST_WATCHED_VALUES = 2e6


@contextmanager
def opened(sampler: str, model: str, size: int) -> Iterator[Sampler]:
    module = models.load(model)
    with closing(SAMPLERS[sampler](module, module.data(size))) as instance:
        yield instance


def growth(run: Run, limit: float) -> float:
    """How many times longer the next chain should be."""
    seconds, draws = max(run.cpu_time, 1e-3), len(run.draws)
    room = min(50, limit / seconds, MOST_BYTES / run.stored_bytes)
    room = min(room, MOST_WATCHED_VALUES / run.draws.size)
    if seconds < ENOUGH_SECONDS or draws < ENOUGH_DRAWS:
        return min(room, max(1.5 * ENOUGH_SECONDS / seconds, ENOUGH_DRAWS / draws, 1.5))
    ess = max(smallest_ess(run.draws), 1)
    return min(room, 1.5 * ENOUGH_ESS / ess) if ess < ENOUGH_ESS else 1


def timed_chain(sampler: Sampler, seed: int, limit: float) -> dict[str, Any]:
    """The smallest bulk ESS per CPU second of one chain, warm-up included."""
    draws, overheads = sampler.fewest_draws, []
    while True:
        tune = min(sampler.warm_up, draws // 2)
        started = time.perf_counter()
        run = sampler.run(draws, tune, seed)
        call_time = time.perf_counter() - started
        overheads.append(call_time - run.cpu_time)
        if (factor := growth(run, limit)) < 1.5:
            break
        draws = round(draws * factor)
        del run  # or the peak would hold two chains
    peak = megabytes(sampler.process_id)
    ess = smallest_ess(run.draws)
    return {
        "version": sampler.version,
        "ess_per_second": ess / run.cpu_time,
        "ess": ess,
        "draws": draws,
        "tune": tune,
        "cpu_time": run.cpu_time,
        "call_time": call_time,
        "first_overhead": overheads[0],  # Building, planning and compiling the model.
        "peak_mb": peak,
        "summary": summarise(run.draws),
    }


def speed(sampler: str, model: str, size: int, seed: int, limit: float) -> dict[str, Any]:
    with opened(sampler, model, size) as instance:
        return timed_chain(instance, seed, limit)


def start_up(sampler: str, model: str, size: int, seed: int) -> dict[str, Any]:
    """Wall time from building the model to its first draws, imports aside."""
    with opened(sampler, model, size) as instance:
        started = time.perf_counter()
        instance.run(2, 2, seed)
        seconds = time.perf_counter() - started
        return {"seconds": seconds, "peak_mb": megabytes(instance.process_id)}
