"""Block moves that follow the gradient, for variables whose conditional is nearly normal."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Routine
from custom_steps.compiler.source import ELEMENT, TUNING, VALUE
from custom_steps.kernels import curvature, metropolis, newton
from custom_steps.steps import targets
from custom_steps.steps.base import Step
from custom_steps.steps.gaussian import Solver
from custom_steps.steps.gradients import density_and_gradient
from custom_steps.steps.slice import or_slices
from custom_steps.structure.gaussian import GaussianSystem
from custom_steps.structure.links import Link, links_of
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import Read, Variable


class Newton(Step):
    """Propose from the normal that matches the conditional's gradient and typical curvature.

    This is Gamerman's (1997) proposal with the weights fixed after tuning. Where it is often
    refused, it is cut into the steps of a short Hamiltonian path.
    """

    statistics = ("accept",)
    conditional = "nearly Normal"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        own = self.variables(structure)
        with or_slices(code, structure, own, report, f"{code.pointer(report)}[0]"):
            code.store(report, "0", write_newton(code, structure, own))


class NewtonField(Step):
    """The same for a large, sparsely linked block, such as a random walk under counts.

    The curvature is that of the present priors, plus that which each datum typically adds.
    """

    statistics = ("accept",)
    conditional = "nearly Normal, sparse"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        own = self.variables(structure)
        with or_slices(code, structure, own, report, f"{code.pointer(report)}[0]"):
            code.store(report, "0", self._write_move(code, structure, own))

    def _write_move(self, code: Code, structure: Structure, own: list[Variable]) -> str:
        move = _Move(code, targets.Block(own, structure.factors))
        system, weights = surrogate_of(structure, own)
        solver, measure = Solver(system), Code()
        measure.run(move.density, str(metropolis.STORE_ONLY))
        for link, weight in weights:
            with measure.loop(link.factor.rows, writes=[weight]) as row:
                old, new = measure.values(Read(weight, link.factor.rows.index), link.curvature)
                measure.store(weight, row, f"{old} + {VALUE} * (min({new}, 1e100) - {old})")
        solver.factorise(measure)
        solver.factorise(code)
        places = np.concatenate([system.places(variable).ravel() for variable in own])
        metric = solver.metric(move.vector, places)
        return move.write(code, metric, measure.routine(), interval=4)


def surrogate_of(
    structure: Structure, variables: Sequence[Variable]
) -> tuple[GaussianSystem, list[tuple[Link, Variable]]]:
    """A Gaussian system in which a weight on each row stands for the curvature of its link."""

    def derive() -> tuple[GaussianSystem, list[tuple[Link, Variable]]]:
        links, factors = links_of(variables, structure.factors)
        weights = [(link, Variable("weight", [link.factor.rows.size])) for link in links]
        factors += [f for link, weight in weights for f in link.as_square(weight)]
        return GaussianSystem(variables, factors), weights

    return structure.remember(("surrogate", *variables), derive)


def write_newton(
    code: Code, structure: Structure, own: Sequence[Variable], *, climbs: bool = True
) -> str:
    """Write a move with a dense metric, and return a name for whether it was accepted."""
    with targets.free_coordinates(code, structure, own, structure.factors, unbounded=True) as free:
        move = _Move(code, block := targets.Block(*free))
        n = block.size
        factor = Buffer(n * n, initial=100 * np.eye(n).ravel())
        arrays = move.density, block.position, move.gradient, factor, Buffer(n * n), Buffer(n * n)
        metric = kernel_routine(curvature.apply, move.vector, factor, ELEMENT)
        measure = kernel_routine(curvature.measure, *arrays, VALUE)
        return move.write(code, metric, measure, int(np.clip(5 * n, 50, 150)), climbs=climbs)


class _Move:
    """What the two kinds of metric share."""

    def __init__(self, code: Code, block: targets.Block) -> None:
        self._block, self.gradient, self.vector = block, Buffer(block.size), Buffer(block.size)
        self.density = density_and_gradient(code, block, self.gradient)

    def write(
        self, code: Code, metric: Routine, measure: Routine, interval: int, *, climbs: bool = True
    ) -> str:
        block, record, is_tuned = self._block, Buffer(4, initial=newton.NO_RECORD), Buffer(1)
        vectors = block.position, self.gradient, self.vector
        shared = self.density, metric, *vectors, record, Buffer(block.size)
        with code.block(f"if {TUNING} or not {code.pointer(is_tuned)}[0]"):
            code.run(kernel_routine(newton.tune, *shared, measure, interval, climbs))
            code.store(is_tuned, "0", "1.0")
        last = Buffer(2 * block.size, initial=np.nan)
        update = kernel_routine(newton.update, RNG, STATUS, *shared, last, block.is_closed, TUNING)
        return code.let(code.result(update, TUNING))
