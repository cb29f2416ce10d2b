"""Independence proposals for a block, from a mixture of a normal and a t with one ellipse.

The normal suits most posteriors, and the t keeps a chain from sticking in their tails. A block's
`record` holds the acceptance rate, the t's share of the mixture, and the tuning sweeps so far.
"""

import math

from custom_steps.kernels import draws, linalg, loop, metropolis, random, special
from custom_steps.kernels.frames import Handle, Integers, Reals, call
from custom_steps.kernels.jit import inlined, kernel
from custom_steps.kernels.random import Rng

_ACCEPTANCE, _SHARE, _SWEEPS = range(3)
NO_RECORD = 0.0, 0.3, 0.0
_FREEDOM = 5.0
_LEAST_SHARE, _MOST_SHARE = 0.25, 0.95
_LEAST_ACCEPTANCE = 0.15
_WIDE, _WIDE_WHILE_TUNING, _WIDE_SHARE = 5.0, 0.25, 0.02  # Proposals that look for other modes.


@inlined
def needs_a_fit(record: Reals) -> bool:
    """Count a tuning sweep. A fit may fail far from the bulk, so it has several tries."""
    record[_SWEEPS] += 1
    return record[_SWEEPS] in (3.0, 10.0, 30.0, 150.0) and record[_ACCEPTANCE] < 0.3


@inlined
def trust_the_fit(record: Reals) -> None:
    record[_ACCEPTANCE] = 0.5


@kernel
def _log_parts(
    position: Reals, centre: Reals, factor: Reals, spread: float, work: Reals, odds: float
) -> tuple[float, float]:
    """The proposal's log density, and the log odds that the position came from the t."""
    for i in range(position.size):
        work[i] = (position[i] - centre[i]) / spread
    squares = linalg.whiten(work, factor, work)
    of_t = odds - 0.5 * (_FREEDOM + position.size) * math.log1p(squares / _FREEDOM)
    return special.logaddexp(of_t, -0.5 * squares), of_t + 0.5 * squares


@kernel
def leap(
    rng: Rng,
    status: Integers,
    density: Handle,
    position: Reals,
    centre: Reals,
    factor: Reals,
    work: Reals,
    record: Reals,
    tuning: int,
    alone: int,
) -> bool:
    """Make a few proposals. True if slices should follow, as they reach what proposals miss.

    A move that is `alone`, with no latent draws to explore for it, searches more widely.
    """
    n, acceptance, share = position.size, record[_ACCEPTANCE], record[_SHARE]
    kept, whitened, is_poor = work[:n], work[n : 2 * n], acceptance < _LEAST_ACCEPTANCE
    is_wide = alone != 0 and random.uniform(rng) < (_WIDE_WHILE_TUNING if tuning else _WIDE_SHARE)
    spread = _WIDE if is_wide else 1.0
    odds = math.log(share / (1 - share)) - 0.5 * n * math.log(_FREEDOM / 2)
    odds += special.gammaln(0.5 * (_FREEDOM + n)) - special.gammaln(0.5 * _FREEDOM)
    proposal, from_t = _log_parts(position, centre, factor, spread, whitened, odds)
    here, accepted = call(density, 0, 0.0) - proposal, 0
    # Even poor proposals are worth a few tries, as they reach other modes.
    count = (
        1 + (alone != 0 or acceptance < 0.6) if tuning else n if is_poor else int(2 / acceptance)
    )
    for _ in range(count):
        loop.copy(kept, position)
        is_t = random.uniform(rng) < share
        scale = math.sqrt(draws.invgamma(rng, _FREEDOM / 2, _FREEDOM / 2)) if is_t else 1.0
        draws.correlated(rng, position, centre, factor, spread * scale)
        proposal, new_from_t = _log_parts(position, centre, factor, spread, whitened, odds)
        there = call(density, 0, 0.0) - proposal
        if metropolis.decide(rng, status, here, there, 0.0):
            here, from_t, accepted = there, new_from_t, accepted + 1
        else:
            loop.copy(position, kept)
    call(density, metropolis.STORE_ONLY, 0.0)
    if tuning and not is_wide:
        record[_ACCEPTANCE] += 0.02 * (accepted / count - acceptance)
        share += 0.03 * (special.sigmoid(from_t) - share)
        record[_SHARE] = max(_LEAST_SHARE, min(_MOST_SHARE, share))
    missed = max(1 - acceptance, 0.1)
    rate = (0.2 if alone else 0.3 * missed**2) if tuning else 0.6 * missed / n
    return is_poor or random.uniform(rng) < rate
