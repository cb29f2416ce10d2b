"""A model's log density term by term: as we compile it, and as PyMC defines it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import STATUS, Buffer, Memory, Routine
from custom_steps.compiler.source import ELEMENT
from custom_steps.graphs.interpreter import Compiled, Program
from custom_steps.structure.factors import Density
from custom_steps.structure.model import Structure
from custom_steps.structure.states import State, inside
from custom_steps.symbolic.expressions import ONE, Array


def term_routine(structure: Structure) -> tuple[Routine, Buffer]:
    """A routine that returns the log density, less its constants, and leaves each term in a buffer.

    It takes the state to be possible, unless its element is true.
    """

    def write() -> tuple[Routine, Buffer]:
        names, code = list(structure.graphs.terms), Code()
        terms = Buffer(len(names))
        densities = [Density.of([f for f in structure.factors if f.origin == n]) for n in names]
        values = code.values(*(density.value for density in densities))
        with code.block(f"if {ELEMENT}", writes=structure.variables.values()):
            for k, (density, value) in enumerate(zip(densities, values, strict=True)):
                if density.allowed != ONE:
                    value = f"{value} if {code.test(density.allowed)} else -math.inf"
                code.store(terms, str(k), value)
        return code.routine(" + ".join(values)), terms

    return structure.remember("term routine", write)


class OurDensity:
    """Runs compiled code on a memory of its own."""

    def __init__(self, structure: Structure) -> None:
        self.structure, self.memory = structure, Memory(0)
        routine, self._terms = term_routine(structure)
        self._evaluate = self.memory.link(routine)

    def load(self, state: State) -> None:
        for name, variable in self.structure.variables.items():
            self.memory[variable][:] = state[name].ravel()

    def terms(self, state: State) -> dict[str, float]:
        self.load(state)
        self._evaluate(True)
        self.memory[STATUS][0] = 0  # An index may be out of range in an impossible state.
        return dict(
            zip(self.structure.graphs.terms, self.memory[self._terms].tolist(), strict=True)
        )

    def __call__(self, state: State) -> float:
        variables = self.structure.variables
        if not all(inside(variable, state[name]).all() for name, variable in variables.items()):
            return -np.inf
        return sum(self.terms(state).values())


def opinions(structure: Structure, graph: TensorVariable) -> Iterator[Callable[[State], Array]]:
    """PyMC's value for a graph: as it is written, and then with its stabilising rewrites.

    The second takes far longer to prepare, so ask for it only if the first disagrees with ours.
    """
    graphs = structure.graphs
    inputs = list(graphs.values.values())

    def at(function: Callable[..., list[Any]]) -> Callable[[State], Array]:
        def value(state: State) -> Array:
            try:
                return np.asarray(function(*graphs.arguments(state))[0], dtype=float)
            except (IndexError, ValueError, AssertionError):  # PyMC does not allow the state.
                return np.asarray(np.nan)

        return value

    yield at(structure.remember(("as written", graph), lambda: Program(inputs, [graph])))
    yield at(
        structure.remember(("stabilised", graph), lambda: Compiled(inputs, [graph], in_python=True))
    )
