"""What the benchmark asks of a sampler."""

import os
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np

from ..datasets import Data


class MissingPeer(Exception):
    """A peer is not installed. The message says how to get it."""


@dataclass(frozen=True)
class Run:
    """One chain."""

    draws: np.ndarray  # a row per draw, a column per element of the watched variables in C order
    cpu_time: float  # warm-up and sampling, without compiling or building the result
    stored_bytes: int


class Sampler(ABC):
    """A sampler for one model. Creating it imports what it needs, and compiles nothing."""

    title: str
    version: str
    warm_up = 1000
    fewest_draws = 40

    def __init__(self, model: ModuleType, data: Data) -> None:
        self.model = model
        self.data = data

    @staticmethod
    def can_run(model: ModuleType) -> bool:
        return True

    @abstractmethod
    def run(self, draws: int, tune: int, seed: int) -> Run:
        """Run a new chain, compiling first if need be."""

    @property
    def process_id(self) -> int:
        return os.getpid()

    def close(self) -> None:  # noqa: B027
        """Release any process or file."""


def megabytes(process_id: int, field: str = "VmHWM") -> float | None:
    """A process's peak memory, on Linux only. getrusage would count its parent's peak as well."""
    status = Path(f"/proc/{process_id}/status")
    found = re.search(rf"{field}:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) * 1024 / 1e6 if found else None
