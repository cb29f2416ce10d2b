"""Run chains on an executor, a leg at a time.

A worker gets a chain's position and returns a leg, so any worker can run any leg, and progress,
Ctrl-C and checkpoints work as they do on threads.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from functools import cached_property

import cloudpickle

from custom_steps.runner import fingerprints
from custom_steps.runner.chains import STRETCH_SECONDS, Chain, Leg
from custom_steps.runner.sampler import Lengths, Sampler
from custom_steps.runner.stores import Store
from custom_steps.structure.model import structure_of

LEG_SECONDS = 0.8
_MOST_REMEMBERED = 4

# Workers that share this process's memory, or were forked from it, find their samplers here.
_samplers: dict[str, Sampler] = {}
_building = threading.Lock()


class Remote:
    """A run whose legs are made elsewhere."""

    def __init__(self, sampler: Sampler, lengths: Lengths, store: Store) -> None:
        self._sampler, self._schedule, self._store = sampler, lengths, store
        self._key = uuid.uuid4().hex

    @cached_property
    def _recipe(self) -> bytes:
        # A structure's expressions mean something in one process only, so workers make their own.
        sampler = self._sampler
        model, layout = sampler.structure.graphs.model, fingerprints.of_layout(sampler)
        settings = sampler.steps, sampler.var_names, sampler.defers_lp, bool(sampler.tempering)
        return cloudpickle.dumps((model, *settings, layout))

    def run(self, executor: Executor, show: Callable[[Sequence[int]], None]) -> None:
        pending: dict[Future[Leg | None], int] = {}

        def submit(chain: int, recipe: bytes = b"") -> None:
            if (position := self._store.positions[chain]).sweeps < self._schedule.sweeps:
                order = pickle.dumps((self._schedule, position))
                pending[executor.submit(_run_leg, self._key, order, recipe)] = chain

        _samplers[self._key] = self._sampler
        try:
            for chain in range(len(self._store.positions)):
                submit(chain)
            while pending:
                for future in wait(pending, STRETCH_SECONDS, FIRST_COMPLETED).done:
                    chain = pending.pop(future)
                    if leg := future.result():
                        self._store.keep(chain, leg)
                    submit(chain, b"" if leg else self._recipe)
                show([position.sweeps for position in self._store.positions])
        finally:
            _samplers.pop(self._key, None)
            for future in pending:
                future.cancel()


def _run_leg(key: str, order: bytes, recipe: bytes) -> Leg | None:
    """The next leg of a chain, or None if this worker needs the recipe first."""
    if (sampler := _sampler(key, recipe)) is None:
        return None
    chain = Chain(sampler, *pickle.loads(order))
    try:
        deadline = time.monotonic() + LEG_SECONDS
        chain.run_stretch()
        while chain.room and time.monotonic() < deadline:
            chain.run_stretch()
        return chain.hand_over()
    finally:
        chain.close()


def _sampler(key: str, recipe: bytes) -> Sampler | None:
    with _building:
        if key not in _samplers and recipe:
            model, *settings, layout = pickle.loads(recipe)
            sampler = Sampler(structure_of(model), *settings)
            if fingerprints.of_layout(sampler) != layout:
                raise RuntimeError(
                    "a worker compiled other code for this model: give it the same versions of "
                    "pymc-custom-steps, PyMC and PyTensor"
                )
            for old in list(_samplers)[: 1 - _MOST_REMEMBERED]:
                del _samplers[old]
            _samplers[key] = sampler
        return _samplers.get(key)


def can_fork() -> bool:
    """Forking is safe on Linux alone, and other ways to start a process take many seconds."""
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


@contextmanager
def forked_workers(count: int) -> Iterator[Executor]:
    """Processes that inherit all that has been compiled, and that never outlive this one."""
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _attend_parent)
    try:
        with warnings.catch_warnings():
            # The threads in question are the idle ones of BLAS and zarr, which no worker needs.
            warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
            yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _attend_parent() -> None:
    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
