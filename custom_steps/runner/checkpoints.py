"""A run that is saved as it goes, and carries on from what is saved."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from custom_steps.kernels import jit
from custom_steps.runner import fingerprints
from custom_steps.runner.archives import MANIFEST, Archive
from custom_steps.runner.chains import Leg, Position
from custom_steps.runner.request import Request
from custom_steps.runner.sampler import Sampler
from custom_steps.runner.stores import Store
from custom_steps.runner.traces import DRAWN, data_of

_LOCK = "run.lock"
_DIFFERENCES = {
    "model": "another model or other data",
    "steps": "other steps or other settings for them",
    "initvals": "other initvals",
}


class Checkpoint(Store):
    def __init__(self, archive: Archive, rows: int, positions: list[Position]) -> None:
        super().__init__(positions)
        self.archive = archive
        self._arrays = [x for key, x in archive.arrays(writing=True).items() if key[0] in DRAWN]
        for array in self._arrays:
            if array.shape[1] < rows:
                array.resize((array.shape[0], rows, *array.shape[2:]))
        self._earlier_seconds = max(archive.per_chain("sampling_time"))

    def keep(self, chain: int, leg: Leg) -> None:
        seconds = self._earlier_seconds + self.seconds
        try:
            self.archive.write(self._arrays, chain, leg, seconds)
        except OSError as error:
            error.add_note(
                f"What was saved in {self.archive.folder} is safe. Once it can be written to, "
                "the same call carries on from there."
            )
            raise
        super().keep(chain, leg)


@contextmanager
def checkpoint_in(folder: Path, request: Request, sampler: Sampler) -> Iterator[Checkpoint]:
    """Hold the folder for one run, which begins there or carries on."""
    folder.mkdir(parents=True, exist_ok=True)
    others = {path.name for path in folder.iterdir()} - {_LOCK, "run.partial", ".DS_Store"}
    if others and MANIFEST not in others:
        raise ValueError(f"{folder} holds other files: give a checkpoint a folder of its own")
    with _locked(folder):
        description = _describe(request, sampler)
        archive = Archive(folder) if (folder / MANIFEST).exists() else None
        if archive and any(archive.per_chain("sweeps")):
            _require_same_run(archive, description, request.random_seed is not None)
            sweeps = archive.per_chain("sweeps")
            archive.require_last_rows(list(map(request.lengths.rows_after, sweeps)))
            for leftover in (folder / "trace.zarr").rglob("*.partial"):
                leftover.unlink()
        else:
            empty = sampler.empty_rows(request.chains, 0)
            arrays = dict(zip(sampler.keys, empty, strict=True)) | data_of(request.source)
            archive = Archive.create(folder, description, arrays, request.labels)
        positions = [
            request.position(sampler.structure, chain, entropy, archive.snapshot(chain))
            for chain, entropy in enumerate(archive.manifest["seeds"])
        ]
        yield Checkpoint(archive, request.lengths.rows, positions)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    # The system releases this lock when its process dies.
    lock = filelock.FileLock(folder / _LOCK, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise RuntimeError(f"another run is writing to {folder}") from None
    try:
        yield
    finally:
        lock.release()


def _describe(request: Request, sampler: Sampler) -> dict[str, Any]:
    return {
        "settings": {
            "chains": request.chains,
            "tune": request.lengths.tune,
            "thin": request.lengths.thin,
            "discard_tuned_samples": not request.lengths.keep_warmup,
            "var_names": request.var_names,
            "tempering": request.tempering,
        },
        "seeds": request.seeds,
        "plan": request.plan.rows(),
        "fingerprints": {
            "model": fingerprints.of_model(request.model),
            "density": fingerprints.of_density(sampler.structure),
            "steps": fingerprints.of_steps(sampler.steps),
            "initvals": fingerprints.digest([sorted(given.items()) for given in request.initvals]),
            "kernels": fingerprints.digest(jit.kernel_sources()),
            "code": fingerprints.of_layout(sampler),
        },
    }


def _require_same_run(archive: Archive, wanted: Mapping[str, Any], is_seeded: bool) -> None:
    def differences() -> Iterator[str]:
        saved, ours = archive.manifest["fingerprints"], wanted["fingerprints"]
        if any(saved.get(part, ours[part]) != ours[part] for part in ("model", "density")):
            yield _DIFFERENCES["model"]
        for keyword, value in wanted["settings"].items():
            if (theirs := archive.settings.get(keyword, False)) != value:
                yield f"{keyword}={theirs}, not {value}"
        # Another release has other steps, which are then no fault of the call.
        same_release = saved.get("kernels") == ours["kernels"]
        parts = ("steps", "initvals") if same_release else ()
        yield from (_DIFFERENCES[part] for part in parts if saved[part] != ours[part])
        if is_seeded and archive.manifest["seeds"] != wanted["seeds"]:
            yield "another random_seed"
        if saved["code"] != ours["code"]:
            yield "another release of pymc-custom-steps or PyMC, whose state this one cannot use"

    if difference := next(differences(), None):
        raise ValueError(
            f"{archive.folder} holds a run made with {difference}. Sample into another folder; "
            "cs.open_checkpoint reads the draws in this one"
        )
