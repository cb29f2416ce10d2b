"""One chain's ladder of temperatures. The chain itself is its coldest rung."""

from collections.abc import Iterator, Sequence

import numpy as np

from custom_steps.compiler.code import kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Bundle, Memory, Routine
from custom_steps.compiler.source import TUNING
from custom_steps.kernels import tempering
from custom_steps.kernels.tempering import HISTORY, MOST_RUNGS
from custom_steps.memory_limits import require_memory
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import Array
from custom_steps.tempering import spacing
from custom_steps.tempering.path import POWERS
from custom_steps.tempering.routines import Tempering


class Ladder:
    """It must be made before anything is linked to the chain's `memory`."""

    def __init__(self, structure: Structure, routines: Tempering, memory: Memory) -> None:
        self._variables, self._routines, self._cold = structure.variables, routines, memory
        self._lay_out(memory)
        self._visits, self._trades = np.zeros((2, MOST_RUNGS), np.int64)
        rungs = Bundle(
            tempering.Rungs,
            visits=self._visits,
            trades=self._trades,
            complete=routines.complete,
            betas=(betas := Buffer(MOST_RUNGS)),
            is_fresh=(is_fresh := Buffer(MOST_RUNGS, np.int64)),
            levels=(levels := Buffer(HISTORY * MOST_RUNGS)),
        )
        self.scan = kernel_routine(tempering.scan, RNG, STATUS, rungs, routines.tally, TUNING)
        self._betas, self._is_fresh = memory[betas], memory[is_fresh]
        self._levels = memory[levels].reshape(HISTORY, MOST_RUNGS)
        self.tally = memory.record(routines.tally)
        self.refusals = memory[routines.refusals]  # Moves that would have left floating point.
        memory.link(routines.level)
        self._reference, self._hot = self._rung(routines.visit_reference), list[Memory]()
        self.rounds = spacing.rounds(memory.tune)

    @property
    def betas(self) -> Array:
        return self._betas[: int(self.tally.rungs)]

    def levels(self, scans: int = HISTORY) -> Array:
        """Of the latest scans (rows), at each rung."""
        latest = int(self.tally.scans) - np.arange(min(scans, HISTORY, self.tally.scans), 0, -1)
        return self._levels[latest.astype(int) % HISTORY, : self.betas.size]

    def start(self) -> None:
        """Put every rung at the chain's own state."""
        self._set(spacing.FIRST_BETAS)
        for rung in (self._reference, *self._hot):
            rung[self._routines.state][:] = self._cold[self._routines.state]

    def retune(self, sweeps: int) -> None:
        """At the end of a round, each new rung carries on from the nearest old one."""
        old = self.betas[1:-1].copy()
        new = spacing.respaced(self.betas, self.levels(3 * self.rounds[sweeps] // 4))
        nearest = abs(np.log(new[1:-1, None]) - np.log(old)).argmin(axis=1)
        saved = {k: [x.copy() for x in self._own(self._hot[k])] for k in set(nearest)}
        needed = (new.size - self.betas.size) * sum(x.nbytes for x in self._own(self._hot[0]))
        require_memory(needed, f"a ladder of {new.size} temperatures", "Run fewer chains at once")
        self._set(new)
        for rung, k in zip(self._hot, nearest, strict=True):
            for array, values in zip(self._own(rung), saved[k], strict=True):
                array[:] = values
        self._is_fresh[:] = 0

    def scans_per_round_trip(self) -> float:
        """As theory has it, if each rung mixes at once."""
        rates = np.maximum(spacing.acceptance(self.betas, self.levels()), 1e-9)
        return float(2 + 2 * (1 / rates - 1).sum())

    def arrays(self) -> list[Array]:
        """The state of the other rungs. The chain's own memory says how many there are."""
        self._set(self.betas)
        return [array for rung in (self._reference, *self._hot) for array in self._own(rung)]

    def _set(self, betas: Array) -> None:
        routines, count = self._routines, betas.size
        self._betas[:count], self.tally.rungs = betas, count
        self._hot += [self._rung(routines.visit_hot) for _ in range(count - 2 - len(self._hot))]
        del self._hot[count - 2 :]
        for rung, beta in zip(self._hot, betas[1:-1], strict=True):
            rung[POWERS][:] = beta, 1 - beta
        rungs = self._reference, *self._hot, self._cold
        visits = routines.visit_reference, *[routines.visit_hot] * len(self._hot), routines.level
        self._visits[:count] = list(_handles(rungs, visits))
        self._trades[:count] = list(_handles(rungs, [routines.trade] * count))

    def _rung(self, visit: Routine) -> Memory:
        rung = self._cold.sibling(self._routines.spare, self._routines.refusals)
        self._lay_out(rung)
        rung.link(visit)
        return rung

    def _lay_out(self, memory: Memory) -> None:
        for name, (start, stop) in self._routines.spans.items():
            x = self._variables[name]
            memory.arrays[x] = memory[self._routines.state][start:stop].view(x.dtype)[: x.size]

    def _own(self, rung: Memory) -> list[Array]:
        """Its arrays, less those that it shares and those that lie inside its `state`."""
        routines = self._routines
        others = {RNG, STATUS, POWERS, routines.spare, routines.refusals, *self._variables.values()}
        return [array for storage, array in rung.arrays.items() if storage not in others]


def _handles(rungs: Sequence[Memory], routines: Sequence[Routine]) -> Iterator[int]:
    return (rung.link(routine).handle for rung, routine in zip(rungs, routines, strict=True))
