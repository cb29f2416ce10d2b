"""A scan of non-reversible parallel tempering (Syed, Bouchard-Côté, Deligiannidis, Doucet, 2022).

Rungs are numbered from the reference, at an inverse temperature of 0, to the posterior, at 1. A
state's `level` is the logarithm of the posterior's density over the reference's.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from custom_steps.kernels import faults, random
from custom_steps.kernels.frames import Handle, Integers, Reals, call
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.random import Rng

MOST_RUNGS = 256
HISTORY = 256  # The scans whose levels are kept.


class Rungs(NamedTuple):
    visits: Integers  # Handles: move a rung's state, and return its level.
    trades: Integers  # Handles: exchange a rung's state with the spare one.
    complete: Handle  # Draws the variables that only the coldest rung has.
    betas: Reals
    is_fresh: Integers  # Whether a state has been at the reference since it was last cold.
    levels: Reals  # HISTORY x MOST_RUNGS, written in a ring.


@dataclass
class Tally:
    rungs: float = 0
    scans: float = 0
    round_trips: float = 0
    swap_accept: float = 0  # In the last scan.


@inlined
def _forgive(status: Integers) -> bool:
    """Clear a fault of arithmetic, and say whether there was one. An exception stands."""
    if status[0] in (0, faults.PYTHON_EXCEPTION, faults.USER_EXCEPTION):
        return False
    status[0] = 0
    return True


@kernel
def attempt(
    status: Integers,
    step: Handle,
    state: Integers,
    spare: Integers,
    start: int,
    stop: int,
    refusals: Integers,
    tuning: int,
) -> None:
    """Run a step on a hot rung, where a vague prior can lead beyond floating point.

    Such a move is refused. The step writes only the words of `state` from `start` to `stop`.
    """
    if status[0]:
        return
    old, new = spare[start:stop], state[start:stop]
    for i in range(new.size):
        old[i] = new[i]
    call(step, tuning, 0.0)
    if _forgive(status):
        refusals[0] += 1
        for i in range(new.size):
            new[i] = old[i]


@kernel
def level(status: Integers, log_ratio: Handle) -> float:
    value = call(log_ratio, 0, 0.0)
    return -math.inf if _forgive(status) or not math.isfinite(value) else value


@kernel
def trade(state: Integers, spare: Integers) -> None:
    for i in range(state.size):
        state[i], spare[i] = spare[i], state[i]


@kernel
def scan(rng: Rng, status: Integers, r: Rungs, tally: Tally, tuning: int) -> None:
    """Visit each rung, and then offer swaps to the even pairs of neighbours, or else to the odd.

    As they take turns, a state keeps its direction along the ladder until a swap is refused.
    """
    rungs, scans = int(tally.rungs), int(tally.scans)
    levels = r.levels[scans % HISTORY * MOST_RUNGS :]
    for k in range(rungs):
        levels[k] = call(r.visits[k], tuning, 0.0)
        if status[0]:
            return
    offered = accepted = 0
    for k in range(scans % 2, rungs - 1, 2):
        log_chance = (r.betas[k + 1] - r.betas[k]) * (levels[k] - levels[k + 1])
        offered += 1
        if random.uniform(rng) < math.exp(log_chance):
            accepted += 1
            for rung in (k, k + 1, k):
                call(r.trades[rung], 0, 0.0)
            r.is_fresh[k], r.is_fresh[k + 1] = r.is_fresh[k + 1], r.is_fresh[k]
            if k + 2 == rungs:
                call(r.complete, 0, 0.0)
    tally.round_trips += r.is_fresh[rungs - 1]
    r.is_fresh[0], r.is_fresh[rungs - 1] = 1, 0
    tally.scans += 1
    tally.swap_accept = accepted / offered
