"""Runs a measurement in a new process, with one thread and compile caches of its own."""

import json
import os
import pkgutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .samplers import MissingPeer

GIVE_UP_AFTER_SECONDS = 1200


def isolated(function: Callable[..., Any], *arguments: Any, cache: Path) -> dict[str, Any]:
    """The dict that the function returns, or {"missing": advice}, or {"failed": cause}."""
    environment = os.environ | {
        "CUSTOM_STEPS_CACHE": str(cache / "custom_steps"),
        "NUMBA_CACHE_DIR": str(cache / "numba"),
        "PYTENSOR_FLAGS": f"base_compiledir={cache / 'pytensor'}",
        **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
    }
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        name = f"{function.__module__}:{function.__name__}"
        try:
            process = subprocess.run(
                [sys.executable, "-m", __name__, name, json.dumps(arguments), answer],
                cwd=Path(__file__).parents[1],
                env=environment,
                capture_output=True,
                text=True,
                timeout=GIVE_UP_AFTER_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return {"failed": f"no result in {GIVE_UP_AFTER_SECONDS} s"}
        if process.returncode == 0:
            return json.loads(answer.read_text())
    print(process.stderr, file=sys.stderr)
    return {"failed": process.stderr.strip().rpartition("\n")[2] or f"exit {process.returncode}"}


def _answer(name: str, arguments: str, answer: str) -> None:
    try:
        result = pkgutil.resolve_name(name)(*json.loads(arguments))
    except MissingPeer as advice:
        result = {"missing": str(advice)}
    Path(answer).write_text(json.dumps(result))


if __name__ == "__main__":
    _answer(*sys.argv[1:])
