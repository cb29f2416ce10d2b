"""The independent units of a model's data: what some latent variables join together."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from custom_steps.graphs.model_graphs import unchecked
from custom_steps.graphs.tensors import Tensor
from custom_steps.runner.traces import Labels
from custom_steps.structure.incidence import incidence
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import Array, Flat, Variable


class Units:
    """Units are numbered in the order of their first `observed` value. One without any is -1."""

    def __init__(
        self, structure: Structure, latent: Sequence[str], observed: Sequence[str]
    ) -> None:
        graphs = structure.graphs
        # The data may leave an element only one value, and it must still join its rows.
        own = [structure.declared[name] for name in latent]
        lower = structure.lowering({graphs.values[x.name]: Tensor.reading(x, x.shape) for x in own})
        # A check on all of a term's parameters would join all of its rows.
        terms = [lower(unchecked(graphs.terms[name])).flat for name in (*observed, *latent)]
        links = [[_links(t, x) for x in own] for t in terms]
        for k, x in enumerate(own):  # A prior that is the same for all values reads none.
            rows = terms[len(observed) + k].axis.size
            blocks = sparse.kron(sparse.eye_array(rows), np.ones((1, x.size // max(rows, 1))))
            links[len(observed) + k][k] += sparse.csr_array(blocks, (rows, x.size), bool)
        reads = sparse.block_array(links)
        _, parts = connected_components(sparse.block_array([[None, reads], [reads.T, None]]))
        shapes = [x.shape for x in terms] + [x.shape for x in own]
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
        seen = pd.unique(parts[: ends[len(observed) - 1]])
        pieces = np.split(pd.Index(seen).get_indexer(parts), ends[:-1])
        numbers = [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
        self.count = seen.size
        self.of_terms = dict(zip((*observed, *latent), numbers, strict=False))
        self.of_elements = dict(zip(latent, numbers[len(terms) :], strict=True))
        self._observed = observed

    def labelled(self, values: Array, labels: Labels) -> xr.DataArray:
        """Log likelihoods (chain x draw x unit), along a dimension of the model's if one fits."""
        has_latent = np.isin(np.arange(self.count), _joined(self.of_elements))
        # A value that is certain, as on a visit never made, is no observation.
        kept = np.flatnonzero(has_latent | values.any(axis=(0, 1)))
        name, values = "+".join(self._observed), values[..., kept]
        arrays = {name: self.of_terms[name] for name in self._observed} | self.of_elements
        for owner, units in arrays.items():
            dims = labels.dimensions(("posterior", owner), 2 + units.ndim)
            if np.array_equal(units.ravel(), kept):
                whole = xr.Variable(dims, values.reshape(*values.shape[:2], *units.shape))
                return labels.dataset({name: whole}, {})[name]
            for dim, places in zip(dims[2:], np.indices(units.shape), strict=True):
                if (at := _place_of_each(kept, units, places)) is not None:
                    known = np.asarray(labels.coords.get(dim, np.arange(places.max() + 1)))
                    return xr.DataArray(values, {dim: known[at]}, [*dims[:2], dim], name)
        dim = f"{name}_unit"
        return xr.DataArray(values, {dim: np.arange(kept.size)}, ["chain", "draw", dim], name)


def _links(term: Flat, x: Variable) -> sparse.csr_array:
    """Where any row may read any element, the first row and the first column join them all."""
    if (pattern := incidence(term.value, term.axis, x)) is not None:
        return pattern
    rows, size = term.axis.size, x.size
    pairs = np.r_[np.arange(rows), np.zeros(size, int)], np.r_[np.zeros(rows, int), np.arange(size)]
    return sparse.csr_array((np.ones(rows + size, bool), pairs), (rows, size))


def _joined(arrays: Mapping[str, Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays.values()])


def _place_of_each(kept: Array, units: Array, places: Array) -> Array | None:
    """Each kept unit's place along an axis, if it has just one and shares it with no other."""
    pairs = np.unique([units.ravel(), places.ravel()], axis=1)
    own, at = pairs[:, np.isin(pairs[0], kept)]
    return at if np.array_equal(own, kept) and np.unique(at).size == at.size else None
