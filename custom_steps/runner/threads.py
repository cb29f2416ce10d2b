"""Run chains on threads, a short stretch at a time."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from custom_steps.runner.chains import Chain

_STRETCH_SECONDS = 0.1


def run_chains(chains: Sequence[Chain], cores: int, show_progress: Callable[[], None]) -> bool:
    """Run the chains to their end, and return True, or until Ctrl-C.

    They take turns, so that an interrupted run has draws from all.
    Where a stretch ends has no effect on the draws.
    """
    waiting = deque((chain, 1) for chain in chains if not chain.finished)
    stop = threading.Event()

    def work() -> None:
        while not stop.is_set():
            try:
                chain, sweeps = waiting.popleft()
            except IndexError:
                return
            started = time.perf_counter()
            chain.advance(sweeps)
            rate = sweeps / (time.perf_counter() - started + 1e-9)
            if not chain.finished:
                waiting.append((chain, max(1, int(min(rate * _STRETCH_SECONDS, 8 * sweeps)))))

    with ThreadPoolExecutor(cores, thread_name_prefix="chain") as pool:
        try:
            running = {pool.submit(work) for _ in range(cores)}
            while running:
                done, running = wait(running, timeout=_STRETCH_SECONDS, return_when=FIRST_EXCEPTION)
                for worker in done:
                    worker.result()
                show_progress()
        except KeyboardInterrupt:
            return False
        finally:
            stop.set()
    return True
