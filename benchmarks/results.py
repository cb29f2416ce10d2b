"""Results, kept as they finish: a line of JSON each, of which the last for a job counts."""

import json
import platform
import re
from collections.abc import Sequence
from os import cpu_count
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent / "results"

type Record = dict[str, Any]


class Results:
    def __init__(self, path: Path, key: Sequence[str]) -> None:
        self.path, self.key = path, key
        lines = path.read_text().splitlines() if path.exists() else []
        self.latest = {self._key(record): record for record in map(json.loads, lines)}

    def _key(self, job: Record) -> tuple[Any, ...]:
        return tuple(job[field] for field in self.key)

    def has(self, job: Record) -> bool:
        return self._key(job) in self.latest and succeeded(self.latest[self._key(job)])

    def add(self, record: Record) -> None:
        record = record | {"hardware": hardware()}
        self.latest[self._key(record)] = record
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            print(json.dumps(record), file=file)

    @property
    def records(self) -> list[Record]:
        return list(self.latest.values())


def model_results(folder: Path) -> Results:
    return Results(folder / "models.jsonl", ["measure", "model", "size", "sampler", "seed"])


def succeeded(record: Record) -> bool:
    return "missing" not in record and "failed" not in record


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{name[1] if name else platform.machine()}, {cpu_count()} cores, {platform.system()}"
