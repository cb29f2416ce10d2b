"""Watch, during tuning, how slowly some values mix, and spend more on them if need be."""

from custom_steps.kernels import packing
from custom_steps.kernels.frames import Integers, Reals
from custom_steps.kernels.jit import inlined, kernel

_SWEEPS_PER_PASS = 2.5


@inlined
def _watched(stored: float, kind: int) -> float:
    """Positive values are watched on the log scale."""
    return packing.log_of(stored, kind) if kind else stored


@kernel
def _correlation_time(x: Reals, kinds: Integers, sums: Reals, seen: int) -> float:
    """Count in `x`, and estimate its elements' longest autocorrelation time from the first lag."""
    longest = 1.0
    for i in range(x.size):
        value = _watched(x[i], kinds[i])
        last, jumps, mean, squares = sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]
        jumps += (value - last) ** 2 if seen > 1 else 0.0
        squares += (value - mean) ** 2 * (seen - 1) / seen
        sums[4 * i], sums[4 * i + 1] = value, jumps
        sums[4 * i + 2], sums[4 * i + 3] = mean + (value - mean) / seen, squares
        if jumps > 0:
            longest = max(longest, 4 * squares / jumps - 1)
    return longest


@kernel
def judge(x: Reals, kinds: Integers, sums: Reals, verdict: Integers, slow: float) -> None:
    """`verdict` holds whether sweeps 50 to 250 were slower than `slow`, and the sweeps seen."""
    verdict[1] += 1
    if 50 < verdict[1] <= 250:
        time = _correlation_time(x, kinds, sums, verdict[1] - 50)
        verdict[0] = verdict[1] == 250 and time > slow


@kernel
def set_pace(x: Reals, kinds: Integers, sums: Reals, pace: Integers, most: int) -> None:
    """`pace` holds the passes for each sweep, judged from sweep 500 on, and the sweeps seen."""
    pace[1] += 1
    if pace[1] > 500:
        time = _correlation_time(x, kinds, sums, pace[1] - 500)
        if pace[1] > 700:
            pace[0] = int(max(1.0, min(time / _SWEEPS_PER_PASS, most)))


@kernel
def weigh_jumps(
    x: Reals, kinds: Integers, sums: Reals, verdict: Integers, least: float, is_own: int
) -> None:
    """Count in a move's own jump, or that of the other steps since it last ran.

    `verdict` holds whether the move is of too little use, and the sweeps seen.
    """
    verdict[1] += is_own
    is_useful = verdict[1] < 200
    for i in range(x.size):
        value = _watched(x[i], kinds[i])
        if verdict[1] > 100:
            sums[3 * i + 1 + is_own] += (value - sums[3 * i]) ** 2
        sums[3 * i] = value
        is_useful |= sums[3 * i + 2] > least * sums[3 * i + 1]
    verdict[0] = not is_useful
