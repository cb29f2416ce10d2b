"""Run chains on threads, a short stretch at a time."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from custom_steps.runner.chains import STRETCH_SECONDS, Chain
from custom_steps.runner.sampler import Lengths, Sampler
from custom_steps.runner.stores import Store

SAVE_SECONDS = 1.0
_RUNNING_PER_SAVING = 20  # A slow disk gets fewer saves.


class Threads:
    """Chains that take turns on some threads, so that an interrupted run has draws from all."""

    def __init__(self, sampler: Sampler, lengths: Lengths, store: Store, resumable: bool) -> None:
        self._store, self._resumable = store, resumable
        self._chains: list[Chain] = []
        self._save_at: dict[int, float] = {}
        for i, position in enumerate(store.positions):
            rows = store.rows_of(i, lengths.rows_after(position.sweeps))
            self._chains.append(Chain(sampler, lengths, position, rows))
            self._save_at[i] = time.monotonic() + SAVE_SECONDS if rows is None else float("inf")
        self._waiting = deque(i for i, chain in enumerate(self._chains) if not chain.finished)
        self._stop = threading.Event()

    def run(
        self, cores: int, show: Callable[[Sequence[int]], None], seconds: float = float("inf")
    ) -> None:
        """Run to the end or for so long. Whatever stops them, the store gets the sound chains."""
        deadline = time.monotonic() + seconds
        pool = ThreadPoolExecutor(cores, thread_name_prefix="chain")
        running = set()
        try:
            running = {pool.submit(self._work) for _ in range(cores)}
            while running and time.monotonic() < deadline:
                done, running = wait(running, STRETCH_SECONDS, FIRST_EXCEPTION)
                for worker in done:
                    worker.result()
                show([chain.sweeps for chain in self._chains])
        finally:
            self._stop.set()
            pool.shutdown()
            for i in self._waiting:
                self._save(i)
            for chain in self._chains:
                chain.close()
        for worker in running:
            worker.result()

    def _work(self) -> None:
        while not self._stop.is_set():
            try:
                i = self._waiting.popleft()
            except IndexError:
                return
            chain = self._chains[i]
            chain.run_stretch()
            if not chain.room or time.monotonic() > self._save_at[i]:
                self._save(i)
            if not chain.finished:
                self._waiting.append(i)

    def _save(self, i: int) -> None:
        started = time.monotonic()
        self._store.keep(i, self._chains[i].hand_over(self._resumable))
        now = time.monotonic()
        self._save_at[i] = now + max(SAVE_SECONDS, _RUNNING_PER_SAVING * (now - started))
