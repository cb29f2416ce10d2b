"""`lp`, the log density of each draw, with PyMC's Jacobians.

It can cost a third of a sweep and is seldom read. So where the trace holds all that it needs, it is
computed when it is first asked for.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import indexing

from custom_steps.audit.densities import term_routine
from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer, Memory, Routine
from custom_steps.compiler.source import ELEMENT
from custom_steps.structure.model import Structure
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Array, Axis

LP = "sample_stats", "lp"


def has_lp(structure: Structure) -> bool:
    """As in `pm.sample`, it is there if some variable is real, but not if it runs in Python."""
    is_real = not all(x.discrete for x in structure.variables.values())
    return is_real and not term_routine(structure)[0].calls_python


def lp_routine(structure: Structure) -> Routine:
    code = Code()
    rest = code.value(alg.add(structure.constant, structure.log_jacobian()))
    return code.routine(f"{code.result(term_routine(structure)[0])} + {rest}")


def deferred_lp(structure: Structure, draws: Mapping[str, Array], rows: int) -> Any:
    """An array for xarray, from the first `rows` draws of each chain."""
    return indexing.LazilyIndexedArray(_Deferred(structure, draws, rows))


class _Deferred(xr.backends.BackendArray):
    def __init__(self, structure: Structure, draws: Mapping[str, Array], rows: int) -> None:
        self._structure, self._draws = structure, draws
        self.shape, self.dtype = (len(next(iter(draws.values()))), rows), np.dtype(float)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(
            key, self.shape, support, self._values.__getitem__
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle holds the numbers, and not the model."""
        return indexing.NumpyIndexingAdapter, (self._values,)

    @cached_property
    def _values(self) -> Array:
        variables = self._structure.variables
        sources = {name: Buffer(0, self._draws[name].dtype) for name in variables}
        code, target, values = Code(), Buffer(0), np.empty(self.shape)
        with code.block(f"for row in range({ELEMENT})", writes=variables.values()):
            for name, x in variables.items():
                with code.loop(Axis(x.size), writes=[x]) as i:
                    draw = f"{code.pointer(sources[name])}[row * {code.count(x.size)} + {i}]"
                    code.store(x, i, draw)
            code.store(target, "row", code.result(lp_routine(self._structure)))
        routine = code.routine()
        for chain, row in enumerate(values):
            memory = Memory(0)
            memory.arrays |= {sources[name]: self._draws[name][chain] for name in variables}
            memory.arrays[target] = row
            memory.link(routine)(row.size)
        return values
