"""The files of a checkpoint folder. `docs/long-runs.md` describes the format."""

import json
import math
import os
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from xarray.core import indexing
from zarr.codecs import BloscCodec, Crc32cCodec

from custom_steps.diagnostics import ConvergenceWarning
from custom_steps.loops.traces import unrolled
from custom_steps.runner.chains import Leg, Snapshot
from custom_steps.runner.sampler import Lengths
from custom_steps.runner.traces import DRAWN, Key, Labels, run_attrs, to_datatree

FORMAT, VERSION = "pymc-custom-steps checkpoint", 1
MANIFEST = "run.json"
LOADED_BYTES = 2**28  # A larger trace stays on disk until its values are asked for.
_CHUNK_BYTES = 2**20


class Archive:
    """A chain's draws count only up to its state file, which is replaced after they are written."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
            kind, version = self.manifest["format"], self.manifest["version"]
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{folder / MANIFEST} is damaged, or is no checkpoint's") from error
        if kind != FORMAT or version > VERSION:
            raise ValueError(
                f"{folder} has the format {kind!r}, version {version}, and this release of "
                f"pymc-custom-steps reads versions up to {VERSION}"
            )
        self.settings = self.manifest["settings"]
        self.keys: list[Key] = [(x["group"], x["name"]) for x in self.manifest["arrays"]]

    @staticmethod
    def create(
        folder: Path, description: Mapping[str, Any], arrays: Mapping[Key, Any], labels: Labels
    ) -> Archive:
        """Begin with the data, and with arrays of draws that have no rows yet."""
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            **description,
            "arrays": [{"group": group, "name": name} for group, name in arrays],
            "dims": labels.dims,
            "coords": {dim: _plain(values) for dim, values in labels.coords.items()},
            "coord_types": {dim: _type_of(values) for dim, values in labels.coords.items()},
        }
        _write_manifest(folder, manifest)
        # Arrays are numbered, because names such as N and n are one file on some systems.
        root = zarr.create_group(folder / "trace.zarr", overwrite=True)
        for number, (key, array) in enumerate(arrays.items()):
            stored = root.create_array(
                str(number),
                shape=array.shape,
                dtype=array.dtype,
                chunks=_chunks(array) if key[0] in DRAWN else "auto",
                compressors=[BloscCodec(cname="lz4"), Crc32cCodec()],
                dimension_names=labels.dimensions(key, array.ndim),
                config={"write_empty_chunks": True},
            )
            if array.size:
                stored[...] = array
        return Archive(folder)

    def arrays(self, *, writing: bool = False) -> dict[Key, Any]:
        # Zarr's default would read a lost chunk as zeros.
        config: Any = {"write_empty_chunks": True, "read_missing_chunks": False}
        store = zarr.storage.LocalStore(self.folder / "trace.zarr", read_only=not writing)
        return {
            key: zarr.open_array(store, path=str(i), mode="r+" if writing else "r").with_config(
                config
            )
            for i, key in enumerate(self.keys)
        }

    def require_last_rows(self, rows: list[int]) -> None:
        """Each chain's last chunk is about to be added to, which would hide its loss."""
        for (group, _), array in self.arrays().items():
            for chain, count in enumerate(rows if group in DRAWN else []):
                if count:
                    _OnDisk(array, self.folder).read((chain, count - 1))

    def write(self, arrays: list[Any], chain: int, leg: Leg, seconds: float) -> None:
        for array, rows in zip(arrays, leg.rows, strict=True):
            if rows.size:
                array[chain, leg.first_row : leg.first_row + len(rows)] = rows
        end = leg.end
        with _replacing(self._state_file(chain)) as file:
            np.savez(
                file,
                *end.arrays,
                sweeps=end.sweeps,
                cpu_time=end.cpu_time,
                sampling_time=seconds,
                objects=end.objects.encode(),
            )

    @contextmanager
    def noting_faults(self) -> Iterator[None]:
        """Keep an audit's error beside the draws, so that no one later takes them for good."""
        try:
            yield
        except ValueError as error:
            _write_manifest(self.folder, self.manifest | {"fault": str(error)})
            raise

    def snapshot(self, chain: int) -> Snapshot | None:
        with self._state(chain) as saved:
            if not saved:
                return None
            arrays = [saved[name] for name in saved if name.startswith("arr_")]
            objects = saved["objects"].item().decode()
            return Snapshot(int(saved["sweeps"]), float(saved["cpu_time"]), arrays, objects)

    def per_chain(self, name: str) -> list[Any]:
        """A number from each chain's state, or 0 for a chain that has saved nothing."""

        def read(chain: int) -> Any:
            with self._state(chain) as saved:
                return saved[name].item() if saved else 0

        return list(map(read, range(self.settings["chains"])))

    def trace(self, labels: Labels | None = None, draws: int | None = None) -> xr.DataTree:
        """The draws that all chains have saved, or the first `draws` of them."""
        tune, thin = self.settings["tune"], self.settings["thin"]
        lengths = Lengths(draws or 0, tune, thin, not self.settings["discard_tuned_samples"])
        rows = lengths.rows_after(min(self.per_chain("sweeps")))
        rows = rows if draws is None else min(rows, lengths.rows)
        arrays = {
            key: indexing.LazilyIndexedArray(_OnDisk(array, self.folder))
            for key, array in self.arrays().items()
        }
        labels = labels or Labels(self._coords(), self.manifest["dims"])
        trace = to_datatree(arrays, labels, lengths.warmup_rows, rows)
        times = max(self.per_chain("sampling_time")), sum(self.per_chain("cpu_time"))
        for group in DRAWN:
            trace[group].attrs |= run_attrs(lengths, self.manifest["plan"], *times)
        return trace.load() if trace.nbytes <= LOADED_BYTES else trace

    def _coords(self) -> dict[str, Any]:
        types = self.manifest.get("coord_types", {})
        return {dim: _typed(x, types.get(dim)) for dim, x in self.manifest["coords"].items()}

    def _state_file(self, chain: int) -> Path:
        return self.folder / f"chain-{chain}.npz"

    @contextmanager
    def _state(self, chain: int) -> Iterator[Mapping[str, Any]]:
        if not (path := self._state_file(chain)).exists():
            yield {}
            return
        try:
            with path.open("rb") as file, np.load(file) as saved:
                yield saved
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
            raise ValueError(f"{path} is damaged: delete it to run that chain again") from error


def open_checkpoint(folder: str | os.PathLike[str]) -> xr.DataTree:
    """The draws that `cs.sample(checkpoint=folder)` has saved so far.

    It needs no model, and reads the folders of earlier releases and of runs that are still going.

    Returns
    -------
    xarray.DataTree
        As from `cs.sample`, with as many draws as every chain has saved.
    """
    archive = Archive(Path(folder).absolute())
    if not any(archive.per_chain("sweeps")):
        raise ValueError(f"nothing has been saved in {folder} yet")
    if fault := archive.manifest.get("fault"):
        warnings.warn(f"these draws failed their audit: {fault}", ConvergenceWarning, stacklevel=2)
    return unrolled(archive.trace())


def _write_manifest(folder: Path, manifest: Mapping[str, Any]) -> None:
    with _replacing(folder / MANIFEST) as file:
        file.write(json.dumps(manifest, indent=1, default=str).encode())


class _OnDisk(xr.backends.BackendArray):
    def __init__(self, array: Any, folder: Path) -> None:
        self._array, self._folder = array, folder
        self.shape, self.dtype = array.shape, array.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self.read)

    def read(self, key: tuple[Any, ...]) -> np.ndarray:
        try:
            return np.asarray(self._array.oindex[key] if key else self._array[()])
        except ValueError as error:
            raise ValueError(f"the draws in {self._folder} are damaged: {error}") from error


def _chunks(array: np.ndarray) -> tuple[int, ...]:
    shape = [max(1, length) for length in array.shape[2:]]
    return 1, max(1, _CHUNK_BYTES // (math.prod(shape) * array.itemsize)), *shape


def _plain(labels: Any) -> list[Any]:
    values = np.asarray(labels)
    return (values if values.dtype.kind in "biuf" else values.astype(str)).tolist()


def _type_of(labels: Any) -> str | None:
    """What `_typed` needs to turn dates and their like back from text."""
    index = pd.Index(np.asarray(labels).ravel())
    if index.inferred_type == "date":
        return "date"
    return str(index.dtype) if index.dtype.kind in "mM" or index.inferred_type == "period" else None


def _typed(labels: list[Any], kind: str | None) -> Any:
    if kind == "date":
        return pd.to_datetime(labels).date
    return labels if kind is None else np.asarray(pd.Index(labels, dtype=kind))


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write a file whole or not at all."""
    partial = path.with_suffix(".partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
