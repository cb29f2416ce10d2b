"""The DataTree of a run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations

from custom_steps.runner.sampler import Lengths

DRAWN = ("posterior", "sample_stats")

type Key = tuple[str, str]  # An array's group and name.


@dataclass(frozen=True)
class Labels:
    """The model's names for dimensions, and for the places along them."""

    coords: Mapping[str, Any]
    dims: Mapping[str, Sequence[str | None]]

    @staticmethod
    def of(model: pm.Model, more: Mapping[str, Any]) -> Labels:
        """`more` may hold further "coords" and "dims"."""
        coords, dims = coords_and_dims_for_inferencedata(model)
        return Labels(coords | dict(more.get("coords") or {}), dims | dict(more.get("dims") or {}))

    def dimensions(self, key: Key, ndim: int) -> list[str]:
        group, name = key
        leading = ["chain", "draw"] if group in DRAWN else []
        given = dict(enumerate(self.dims.get(name, ()) if group != "sample_stats" else ()))
        return leading + [given.get(i) or f"{name}_dim_{i}" for i in range(ndim - len(leading))]

    def dataset(self, variables: Mapping[str, xr.Variable], attrs: Mapping[str, Any]) -> xr.Dataset:
        sizes = {str(dim): size for x in variables.values() for dim, size in x.sizes.items()}
        coords = {
            dim: self.coords[dim] if dim in self.coords else np.arange(size)
            for dim, size in sizes.items()
        }
        return xr.Dataset(variables, coords, attrs)


def run_attrs(lengths: Lengths, plan: Any, seconds: float, cpu_time: float) -> dict[str, Any]:
    return {
        "sampling_time": seconds,
        "cpu_time": cpu_time,
        "tuning_steps": lengths.tune,
        "thin": lengths.thin,
        "plan": json.dumps(plan),
    }


def data_of(model: pm.Model) -> dict[Key, np.ndarray]:
    groups = {"observed_data": find_observations(model), "constant_data": find_constants(model)}
    return {(group, name): x.copy() for group, data in groups.items() for name, x in data.items()}


def to_datatree(arrays: Mapping[Key, Any], labels: Labels, warmup: int, rows: int) -> xr.DataTree:
    """The data, and the first `rows` draws uncopied. The first `warmup` of them are tuning."""
    groups: dict[str, dict[str, xr.Variable]] = {group: {} for group in DRAWN}
    if warmup:
        groups |= {f"warmup_{group}": {} for group in DRAWN}
    for (group, name), array in arrays.items():
        variable = xr.Variable(labels.dimensions((group, name), array.ndim), array)
        if group not in DRAWN:
            groups.setdefault(group, {})[name] = variable
            continue
        groups[group][name] = variable[:, min(warmup, rows) : rows]
        if warmup:
            groups[f"warmup_{group}"][name] = variable[:, : min(warmup, rows)]
    library = {
        "created_at": datetime.now(UTC).isoformat(),
        "inference_library": "pymc",
        "inference_library_version": pm.__version__,
    }
    drawn = library | {"sample_dims": ["chain", "draw"]}
    children = {
        group: xr.DataTree(labels.dataset(variables, library if "_data" in group else drawn))
        for group, variables in groups.items()
    }
    return xr.DataTree(children=children)
