"""When a step runs, and how tuning decides that from the mixing that it sees.

Costs are counted operations, as shares of those that a pass was expected to make at the start.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from custom_steps.kernels import packing, random
from custom_steps.kernels.frames import Integers, Reals
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.random import Rng

# Of tuning. In the first, a chain finds the bulk. A trial is reviewed after each of the next three,
# and the last one sets the pace.
_PERIODS = 5
_SHORTEST_PERIOD, _SHORTEST_FOR_PACE = 30, 100
_IDEAL_TIME = 1.3  # What the estimate gives for the slowest of a few independent series.
# The price that a step may have, over that without it. It is still adapting in its first period.
# The first lag flatters a slow chain, so a wider move wins a tie, but a mere rival does not.
_WHILE_ADAPTING, _ONCE_ADAPTED, _RIVAL_MARGIN = 2.0, 1.1, 1.5
SWEEPS_PER_PASS = 2.5


class Watch(NamedTuple):
    """Some elements of a chain, and running sums for each."""

    stored: Reals
    packings: Integers  # Other than zero for a positive element, which is watched as its logarithm.
    last: Reals
    jumps: Reals  # Squared, over whole passes.
    others: Reals  # The same over the rest of each pass, without the step that watches.
    means: Reals
    squares: Reals


@dataclass
class Ledger:
    """One for each chain."""

    tuning_sweeps: float = 0
    excess: float = 0  # The cost of all passes so far, beyond what was expected.


@dataclass
class Turn:
    share: float  # The chance that the step runs in a pass.
    starts_on: float
    cost: float


@dataclass
class Trial:
    saving: float  # The cost that the step spares others.
    least_share: float
    best_time: float  # The passes that it is expected to need for an effective draw, at best.
    sweeps: float = 0
    excess: float = 0  # The ledger's, when the period began.
    price_without: float = 0  # The cost of an effective draw, when the step last sat out.
    has_lost: float = 0


@dataclass
class Pace:
    most: float = 1
    budget: float = 1  # The most that a sweep may cost.
    passes: float = 1  # Over the steps, in each sweep after tuning.
    made: float = 1  # In the last sweep.
    sweeps: float = 0
    excess: float = 0


@inlined
def takes_turn(rng: Rng, turn: Turn, relief: Reals) -> bool:
    """The answer never depends on the chain's values, or the posterior would not be kept."""
    share, relief[0] = turn.share * relief[0], 1.0
    return share == 1 or (share > 0 and random.uniform(rng) < share)


@inlined
def toss(rng: Rng, chance: float) -> float:
    return 1.0 if random.uniform(rng) < chance else 0.0


@inlined
def charge(ledger: Ledger, turn: Turn, ran: float, effort: float) -> None:
    """`effort` is the operations that the step has just made, over those expected."""
    ledger.excess += turn.cost * (ran * effort - turn.starts_on)


@inlined
def _value(w: Watch, i: int) -> float:
    return packing.log_of(w.stored[i], w.packings[i]) if w.packings[i] else w.stored[i]


@kernel
def note_others(w: Watch) -> None:
    """Before a step runs."""
    for i in range(w.stored.size):
        w.others[i] += (_value(w, i) - w.last[i]) ** 2


@kernel
def count_in(w: Watch, seen: float) -> None:
    for i in range(w.stored.size):
        value = _value(w, i)
        if seen == 1:
            w.last[i], w.means[i], w.jumps[i], w.others[i], w.squares[i] = value, value, 0, 0, 0
        w.jumps[i] += (value - w.last[i]) ** 2
        w.squares[i] += (value - w.means[i]) ** 2 * (seen - 1) / seen
        w.means[i] += (value - w.means[i]) / seen
        w.last[i] = value


@inlined
def _time(squares: float, jumps: float, seen: float) -> float:
    """An autocorrelation time, as the first lag implies it."""
    time = max(4 * squares / jumps - 1, 1.0)
    return time / max(1 - 2 * time / seen, 0.2)  # A short, slow series shows part of its spread.


@kernel
def correlation_time(w: Watch, seen: float) -> float:
    """The elements' longest. It is infinite if none has moved."""
    longest = 0.0
    for i in range(w.jumps.size):
        if w.jumps[i] > 0:
            longest = max(longest, _time(w.squares[i], w.jumps[i], seen))
    return longest if longest else math.inf


@kernel
def _gain(w: Watch, seen: float) -> float:
    """The largest factor by which the step that watches shortens an element's time."""
    gain = 1.0
    for i in range(w.jumps.size):
        if w.jumps[i] > 0:
            without = _time(w.squares[i], w.others[i], seen)
            gain = max(gain, without / _time(w.squares[i], w.jumps[i], seen))
    return gain


@kernel
def review(w: Watch, ledger: Ledger, turn: Turn, trial: Trial) -> None:
    """Compare the cost of an effective draw with the step and without it.

    A step that starts on is judged by what its jumps add to the others'. Any other takes a period
    for each state, and is tried only if it could win.
    """
    length = int(ledger.tuning_sweeps) // _PERIODS
    period, done = divmod(int(trial.sweeps), max(length, 1))
    trial.sweeps += 1
    seen = float(done + 1 - length // 5)  # A period's start still shows the last one's state.
    if length < _SHORTEST_PERIOD or not 0 < period < _PERIODS - 1 or seen < 1:
        trial.excess = ledger.excess
        return
    count_in(w, seen)
    if done < length - 1:
        return
    cost = max(1 + (ledger.excess - trial.excess) / seen, 1e-3)
    price, is_last = correlation_time(w, seen) * cost, period == _PERIODS - 2
    if turn.starts_on:
        is_better = turn.share == 1 and (period != 1 or _gain(w, seen) * (cost - turn.cost) > cost)
    elif turn.share == 1:
        allowance = _ONCE_ADAPTED if is_last else _WHILE_ADAPTING
        is_better = price * min(trial.best_time, _RIVAL_MARGIN) <= allowance * trial.price_without
        trial.has_lost = not is_better
    else:
        best = _IDEAL_TIME * trial.best_time * (turn.cost + max(cost - trial.saving, 0.0))
        # After the last review, nothing could show that it is less than its best.
        is_better = best * (_WHILE_ADAPTING if is_last else 1.0) <= price and not trial.has_lost
        trial.price_without = price
    turn.share = 1 if is_better else trial.least_share


@kernel
def set_pace(w: Watch, ledger: Ledger, pace: Pace) -> None:
    """Judge the passes for each sweep, from the last period."""
    pace.sweeps += 1
    seen = pace.sweeps - (_PERIODS - 1) * (ledger.tuning_sweeps // _PERIODS)
    if seen < 1:
        pace.excess = ledger.excess
        return
    count_in(w, seen)
    time, cost = correlation_time(w, seen), 1 + (ledger.excess - pace.excess) / seen
    if seen >= _SHORTEST_FOR_PACE and time < math.inf:
        pace.passes = int(max(1.0, min(time / SWEEPS_PER_PASS, pace.most, pace.budget / cost)))
