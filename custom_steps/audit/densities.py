"""A model's log density term by term: as we compile it, and as PyMC defines it."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable

from custom_steps.compiler.code import Code, in_turn
from custom_steps.compiler.routines import STATUS, Buffer, Memory, Routine
from custom_steps.compiler.source import ELEMENT
from custom_steps.graphs.interpreter import Compiled, Program
from custom_steps.structure.factors import Density, Factor
from custom_steps.structure.model import Structure
from custom_steps.structure.states import State, inside, substitution
from custom_steps.symbolic.expressions import ONE, Array, Expr
from custom_steps.symbolic.rewriting import Substitution, evaluate


def term_routine(structure: Structure) -> tuple[Routine, Buffer]:
    """A routine that returns the log density, less its constants, and leaves each term in a buffer.

    It takes the state to be possible, unless its element is true.
    """

    def write() -> tuple[Routine, Buffer]:
        by_origin: dict[str, list[Factor]] = {name: [] for name in structure.graphs.terms}
        for factor in structure.factors:
            by_origin[factor.origin].append(factor)
        terms, parts = Buffer(len(by_origin)), []
        for k, density in enumerate(map(Density.of, by_origin.values())):
            code = Code()
            value = stored = code.value(density.value)
            with code.block(f"if {ELEMENT}", writes=density.allowed.variables):
                if density.allowed != ONE:
                    stored = f"{value} if {code.test(density.allowed)} else -math.inf"
                code.store(terms, code.argument(k), stored)
            parts.append(code.routine(value))
        return in_turn(parts), terms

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


def log_gammas(factor: Factor) -> list[Expr]:
    """These grow large, and may cancel inside a factor."""
    return [node for node in factor.value.walk() if node.op == "gammaln" and node.variables]


def magnitude(parts: Iterable[Expr], at: Substitution) -> float:
    """The largest sum of sizes over an expression's rows, which bounds its rounding error."""
    sizes = (abs(evaluate(at, part, *part.loops)) for part in parts)
    return max((float(x[np.isfinite(x)].sum()) for x in sizes), default=0.0)


def rounding_error(structure: Structure, origins: Collection[str], state: State) -> float:
    """How far two ways to compute some terms may differ, where large numbers cancel in them."""
    factors = [f for f in structure.factors if f.origin in origins and not f.is_constraint]
    parts = (part for factor in factors for part in (factor.value, *log_gammas(factor)))
    return 1e-13 * magnitude(parts, substitution(structure.variables, state))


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
            except IndexError, ValueError, AssertionError:  # PyMC does not allow the state.
                return np.asarray(np.nan)

        return value

    yield at(structure.remember(("as written", graph), lambda: Program(inputs, [graph])))
    yield at(
        structure.remember(("stabilised", graph), lambda: Compiled(inputs, [graph], in_python=True))
    )
