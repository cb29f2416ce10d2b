"""Give the draws of a rolled model the names that its user chose."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

_GROUPS = ("posterior", "warmup_posterior")


def member_dimension(name: str) -> str:
    """It marks an array in a trace, and its coordinates are the members' names."""
    return f"{name} (member)"


def unrolled(trace: xr.DataTree, names: Sequence[str] | None = None) -> xr.DataTree:
    """The trace with a variable for each member, or only with the `names`. No draw is copied."""
    for group in (group for group in _GROUPS if group in trace.children):
        draws = trace[group].to_dataset()
        if any(member_dimension(str(name)) in draws.dims for name in draws):
            parts = dict(part for name in draws for part in _members(str(name), draws[name]))
            kept = {name: parts[name] for name in names or parts}
            sizes = {dim: size for x in kept.values() for dim, size in x.sizes.items()}
            coords = {dim: draws.coords.get(dim, np.arange(n)) for dim, n in sizes.items()}
            trace[group] = xr.DataTree(xr.Dataset(kept, coords, draws.attrs))
    return trace


def _members(name: str, draws: xr.DataArray) -> Iterator[tuple[str, Any]]:
    if (dim := member_dimension(name)) not in draws.dims:
        yield name, draws.variable
        return
    for k, member in enumerate(map(str, draws[dim].values)):
        part = draws.variable.isel({dim: k})
        part.dims = (
            *part.dims[:2],
            *(
                f"{member}_dim_{i}" if str(inner).startswith(f"{name}_dim_") else inner
                for i, inner in enumerate(part.dims[2:])
            ),
        )
        yield member, part
