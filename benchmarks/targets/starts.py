"""Time from a model to its first draw, with caches in various states."""

import tempfile
from pathlib import Path

from ..isolation import isolated
from ..measure import start_up
from ..samplers import US, MissingPeer
from .common import Findings, finding, found

MODELS = ("rats", "mixture", "seeds")
EARLIER_MODELS = ("toy", "radon", "coal", "epilepsy")  # these put our kernels in the cache


def seconds(sampler: str, model: str, cache: Path, size: int = 1) -> float:
    result = isolated(start_up, sampler, model, size, 1, cache=cache)
    if "missing" in result:
        raise MissingPeer(result["missing"])
    if "failed" in result:
        raise RuntimeError(result["failed"])
    return result["seconds"]


def cached_files(cache: Path) -> set[Path]:
    return {path for path in cache.rglob("*") if path.is_file()}


def start_times() -> Findings:
    nutpie, cold, warm, new, compiled = {}, {}, {}, {}, {}
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for model in MODELS:
            nutpie[model] = seconds("nutpie", model, root / "nutpie" / model)
            cold[model] = seconds(US, model, root / model)
            warm[model] = seconds(US, model, root / model)
            before = cached_files(root / model)
            seconds(US, model, root / model, size=10)
            compiled[model] = len(cached_files(root / model) - before)
        for model in EARLIER_MODELS:
            seconds(US, model, root / "used")
        for model in MODELS:
            new[model] = seconds(US, model, root / "used")

    def worst(what: str, top: dict[str, float], bottom: dict[str, float], most: float) -> dict:
        detail = "; ".join(f"{m} {top[m]:.1f} against {bottom[m]:.1f} s" for m in MODELS)
        return finding(
            f"{what}, at worst", max(top[m] / bottom[m] for m in MODELS), detail, most=most
        )

    return found(
        worst("Cold start over nutpie's", cold, nutpie, 1),
        worst("Start of a new model with our kernels cached, over nutpie's", new, nutpie, 0.5),
        worst("Warm start over cold", warm, cold, 0.25),
        finding(
            "Files added to the caches by ten times the data",
            sum(compiled.values()),
            "; ".join(f"{model} {count}" for model, count in compiled.items()),
            most=0,
        ),
    )
