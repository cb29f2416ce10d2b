"""Refuse what would not fit in memory, before the system ends the process."""

import contextlib
from pathlib import Path

import psutil

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_STORE_LESS = (
    "Store fewer draws with thin=, fewer variables with var_names=, or write them to disk with "
    "checkpoint="
)


def available_memory() -> int:
    available = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):
        return min(available, int(_CONTAINER_LIMIT.read_text()))
    return available


def require_memory(needed: int, what: str = "the trace", advice: str = _STORE_LESS) -> None:
    if needed > (available := available_memory()):
        raise MemoryError(
            f"{what} would take {needed / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB of memory "
            f"is free. {advice}"
        )
