"""A user's own algorithm as a move."""

from collections import namedtuple
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import GENERATOR, STATUS, Callback, Memory, Record
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import faults
from custom_steps.structure.model import Structure
from custom_steps.structure.states import State
from custom_steps.symbolic.expressions import Array, Variable
from custom_steps.updates import drawing
from custom_steps.updates.blocks import Block
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.move import ACCEPTANCE, Move, Trait


class Function(Move):
    """`function(state, rng)` gives the new value, or a tuple of them if `returns_tuple`.

    With `hastings` it gives a pair: that as a proposal, and the log Hastings ratio.
    """

    def __init__(self, function: Callable[..., Any], returns_tuple: bool, hastings: bool) -> None:
        if not callable(function):
            raise TypeError("FunctionStep needs a function of the state and a generator")
        self.function, self.returns_tuple, self.hastings = function, returns_tuple, hastings
        self.summary = getattr(function, "__name__", "")
        self.statistics = ACCEPTANCE if hastings else {}
        # A function that decides for itself is taken on trust: that is for `cs.check`.
        trusted = Trait(0) if hastings else Trait.KNOWS_ATOMS | Trait.EXACT
        self.traits = Trait.NEEDS_FULL_CONDITIONAL | trusted

    @property
    def name(self) -> str:
        return "FunctionStep"

    @property
    def users_code(self) -> Callable[..., Any]:
        return self.function

    def call(self, structure: Structure, state: State, rng: np.random.Generator) -> Any:
        """What the function returns at a state, outside any run."""
        values = (
            np.array(state[name], np.int64 if x.discrete else np.float64).reshape(x.shape)[()]
            for name, x in structure.variables.items()
        )
        return self.function(_state_type(*structure.variables)(*values), rng)

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        structure, own = conditional.structure, conditional.variables
        state = list(structure.variables.values())
        results = [Variable(x.name, x.shape) for x in own]
        results += [Variable("its log Hastings ratio", ())] * self.hastings
        if is_jitted(self.function):
            self._call_compiled(code, state, results)
        else:
            code.run(Callback(lambda memory: self._in_python(memory, state, results), tuple(state)))
        with code.block(f"if {code.pointer(STATUS)}[0] == 0", writes=[*state, *results]):
            if self.hastings:
                code.assign(report, "accept", _decide(code, conditional, *results))
            for x, result in zip(own, results, strict=False):
                if not self.hastings:
                    kind = x.discrete, x.packing
                    code.call(faults.commit, STATUS, x, result, *x.stored_bounds, *kind)
                drawing.require_natural(code, structure, x)

    def _call_compiled(
        self, code: Code, state: Sequence[Variable], results: Sequence[Variable]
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
        new = code.let(code.invocation(code.foreign(self.function), fields, GENERATOR))
        value, count = f"{new}[0]" if self.hastings else new, len(results) - self.hastings
        parts = [f"{value}[{i}]" for i in range(count)] if self.returns_tuple else [value]
        for result, part in zip(results, [*parts, f"{new}[1]"], strict=False):
            code.call(_flatten, STATUS, result, part)

    def _in_python(
        self, memory: Memory, state: Sequence[Variable], results: Sequence[Variable]
    ) -> Callable[[int], None]:
        make = _state_type(*(x.name for x in state))
        views = [(x, memory[x], np.int64 if x.discrete else np.float64) for x in state]

        def run(_: int) -> None:
            values = (x.natural(view).astype(dtype, copy=False)[()] for x, view, dtype in views)
            new = self.function(make(*values), memory.generator)
            if self.hastings and not (isinstance(new, tuple) and len(new) == 2):
                raise ValueError("the function must return a proposal and its log Hastings ratio")
            new, *ratio = new if self.hastings else [new]
            parts = [*(new if self.returns_tuple and np.iterable(new) else [new]), *ratio]
            if len(parts) != len(results):
                raise ValueError(f"the function must return {', '.join(x.name for x in results)}")
            for x, value in zip(results, parts, strict=True):
                if value is None or np.size(value) != x.size:
                    raise ValueError(f"the function must return {x.name} in its shape, {x.shape}")
                memory[x][:] = np.ravel(value)

        return run


def _decide(code: Code, conditional: Conditional, *results: Variable) -> str:
    block, (*values, log_ratio) = Block(conditional), results
    block.pack(code, block.proposal, [Tensor.reading(x, x.shape) for x in values])
    code.call(faults.require_whole, STATUS, block.proposal, block.discrete)
    return block.accept(code, block.enter(code), f"{code.pointer(log_ratio)}[0]")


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
