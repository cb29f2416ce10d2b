"""Where draws go as they are made."""

import time
from dataclasses import replace

from custom_steps.memory_limits import require_memory
from custom_steps.runner.chains import Leg, Position
from custom_steps.runner.sampler import Sampler
from custom_steps.symbolic.expressions import Array


class Store:
    """Keeps legs, and knows where each chain stands after them."""

    def __init__(self, positions: list[Position]) -> None:
        self.positions = positions
        self.start_clock()

    def start_clock(self) -> None:
        self._started = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def rows_of(self, chain: int, first_row: int) -> list[Array] | None:
        """Arrays that a chain in this process may write straight to, if there are any."""
        return None

    def keep(self, chain: int, leg: Leg) -> None:
        self.positions[chain] = replace(self.positions[chain], at=leg.end)


class InMemory(Store):
    def __init__(self, sampler: Sampler, rows: int, positions: list[Position]) -> None:
        super().__init__(positions)
        require_memory(len(positions) * rows * sampler.bytes_per_draw)
        self.arrays = sampler.empty_rows(len(positions), rows)

    def rows_of(self, chain: int, first_row: int) -> list[Array]:
        return [array[chain, first_row:] for array in self.arrays]

    def keep(self, chain: int, leg: Leg) -> None:
        # NumPy skips the copy where the chain wrote straight to these rows.
        for target, rows in zip(self.rows_of(chain, leg.first_row), leg.rows, strict=True):
            target[: len(rows)] = rows
        super().keep(chain, leg)
