"""The DataTree of a run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import arviz_base
import pymc as pm
import xarray as xr
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations

from custom_steps.runner.chains import Output
from custom_steps.symbolic.expressions import Array


def to_datatree(
    model: pm.Model, arrays: Mapping[Output, Array], warmup: int, rows: int, attrs: dict[str, Any]
) -> xr.DataTree:
    """The first `rows` draws of (chain, draw, ...) arrays, uncopied. The first `warmup` are tuning."""
    coords, dims = coords_and_dims_for_inferencedata(model)

    def dataset(data: Mapping[str, Array], **options: Any) -> xr.Dataset:
        return arviz_base.dict_to_dataset(
            data, coords=coords, dims=dims, inference_library=pm, check_conventions=False, **options
        )

    groups = {}
    for prefix, part in (
        ("", slice(min(warmup, rows), rows)),
        ("warmup_", slice(0, min(warmup, rows))),
    ):
        for group in ("posterior", "sample_stats") if warmup or not prefix else ():
            data = {
                output.name: x[:, part] for output, x in arrays.items() if output.group == group
            }
            groups[prefix + group] = dataset(data, attrs=attrs)
    for group, data in (
        ("observed_data", find_observations(model)),
        ("constant_data", find_constants(model)),
    ):
        if data:
            groups[group] = dataset({name: x.copy() for name, x in data.items()}, sample_dims=[])
    return xr.DataTree.from_dict(groups)
