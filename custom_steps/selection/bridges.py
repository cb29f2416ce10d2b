"""The ratio of the constants at a ladder's two ends, by a bridge between each pair of rungs.

The bridge is Bennett's (1976), which Meng and Wong (1996) showed to be the best.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from custom_steps.symbolic.expressions import Array

BATCHES = 10  # Of each chain.
_CHANCE = 1e-3  # That chains which have mixed seem to disagree.


class Bridges:
    """One chain's. Any offsets give the right ratio, so they are set once, from a `pilot`."""

    def __init__(self, betas: Array, pilot: Array) -> None:
        self._gaps = np.diff(betas)
        self._offsets = self._gaps * np.median(pilot[:, 1:], axis=0)
        self._blocks: list[Array] = []

    def add(self, levels: Array) -> None:
        """Count in a block of scans: the chances of a step up each bridge, and of a step down."""
        up, down = (self._gaps * x - self._offsets for x in (levels[:, :-1], levels[:, 1:]))
        self._blocks.append(special.expit([up, -down]).mean(axis=1))

    def batch_estimates(self) -> Array:
        """The log ratio from all blocks, plus each batch's effect on it to first order."""
        batches = np.reshape(self._blocks, (BATCHES, -1, 2, self._gaps.size)).mean(axis=1)
        up, down = means = batches.mean(axis=0)
        shares = (batches / means).sum(axis=2)
        return (self._offsets + np.log(up / down)).sum() + shares[:, 0] - shares[:, 1]


@dataclass(frozen=True)
class Estimate:
    log_ratio: float
    mcse: float
    chains_agree: bool

    @staticmethod
    def of(chains: Sequence[Bridges]) -> Estimate:
        """The error is that of batch means, which holds while a batch has many round trips."""
        with np.errstate(divide="ignore", invalid="ignore"):
            batches = np.array([chain.batch_estimates() for chain in chains])
            is_exact = np.ptp(batches) < 1e-8  # As where every variable has been summed out.
            agree = is_exact or stats.f_oneway(*batches).pvalue > _CHANCE
            return Estimate(float(batches.mean()), float(stats.sem(batches, None)), bool(agree))
