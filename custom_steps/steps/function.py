"""A user's own algorithm as a step."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
import pymc as pm
from numba.extending import is_jitted

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import GENERATOR, STATUS, Buffer, Callback, Memory
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import faults
from custom_steps.steps.base import Step, Variables
from custom_steps.steps.drawing import require_natural
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import Array, Variable


class FunctionStep(Step):
    """Update variables with a function `(state, rng) -> new value`.

    Nothing can check such a function against the model's density: test it with `cs.check`.

    Parameters
    ----------
    var
        A free variable, or a list of them, in which case the function returns a tuple.
    function
        `state` is a named tuple with a copy of each free variable's natural value, and `rng` is
        the chain's NumPy generator. Under `numba.njit` the function runs inside the compiled loop.

    Examples
    --------
    ::

        @numba.njit
        def draw_rate(state, rng):
            return rng.gamma(3 + counts.sum(), 1 / (2 + counts.size))

        cs.FunctionStep(rate, draw_rate)
    """

    knows_atoms = is_exact = True  # As far as we can tell: that is for `cs.check`.

    def __init__(
        self, var: Variables, function: Callable[..., Any], *, model: pm.Model | None = None
    ) -> None:
        super().__init__(var, model)
        if not callable(function):
            raise TypeError(f"{self!r} needs a function of the state and a generator")
        self.function, self.returns_tuple = function, isinstance(var, list | tuple)
        self.conditional = getattr(function, "__name__", "")
        self.validate()

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        own, state = self.variables(structure), list(structure.variables.values())
        results = [Buffer(variable.size) for variable in own]
        if is_jitted(self.function):
            self._call_compiled(code, state, results)
        else:
            code.run(
                Callback(lambda memory: self._in_python(memory, state, own, results), tuple(state))
            )
        with code.block(f"if {code.pointer(STATUS)}[0] == 0"):
            for x, result in zip(own, results, strict=True):
                kind = x.discrete, x.packing
                code.call(faults.commit, STATUS, x, result, *x.stored_bounds, *kind)
                require_natural(code, structure, x)

    def _call_compiled(
        self, code: Code, state: Sequence[Variable], results: Sequence[Buffer]
    ) -> None:
        def field(x: Variable) -> str:
            dtype = "int64" if x.discrete else "float64"
            if x.packing:
                stored, x = x, Variable(x.name, x.shape)
                code.fill(x, Tensor.reading(stored, x.shape).flat)
            if not x.shape:
                return f"{dtype}({code.pointer(x)}[0])"
            return f"{code.argument(x)}.astype(np.{dtype}).reshape({x.shape})"

        fields = (
            f"{code.foreign(_state_type(*(x.name for x in state)))}({', '.join(map(field, state))})"
        )
        with code.block("try"):
            new = code.let(code.invocation(code.foreign(self.function), fields, GENERATOR))
            for i, result in enumerate(results):
                code.call(
                    code.foreign(_flatten),
                    STATUS,
                    result,
                    f"{new}[{i}]" if self.returns_tuple else new,
                )
        with code.block("except Exception"):
            code.call(faults.report, STATUS, faults.USER_EXCEPTION)

    def _in_python(
        self,
        memory: Memory,
        state: Sequence[Variable],
        own: Sequence[Variable],
        results: Sequence[Buffer],
    ) -> Callable[[int], None]:
        make = _state_type(*(x.name for x in state))
        views = [(x, memory[x], np.int64 if x.discrete else np.float64) for x in state]

        def run(_: int) -> None:
            values = (x.natural(view).astype(dtype, copy=False)[()] for x, view, dtype in views)
            new = self.function(make(*values), memory.generator)
            for x, result, value in zip(
                own, results, new if self.returns_tuple else [new], strict=True
            ):
                if value is None or np.size(value) != x.size:
                    raise ValueError(f"the function must return {x.name} in its shape, {x.shape}")
                memory[result][:] = np.ravel(value)

        return run


@cache
def _state_type(*names: str) -> Any:
    return namedtuple("State", [name.replace("::", "_") for name in names], rename=True)


@numba.njit
def _flatten(status: Array, out: Array, value: Any) -> None:
    flat = np.asarray(value).ravel()
    if flat.size != out.size:
        status[0] = faults.WRONG_SHAPE
    for i in range(min(flat.size, out.size)):
        out[i] = flat[i]
