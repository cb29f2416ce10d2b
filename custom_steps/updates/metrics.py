"""Metrics: coordinates in which a block's density resembles a standard normal."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import Buffer, Bundle, Record, Routine
from custom_steps.compiler.source import ELEMENT, VALUE
from custom_steps.kernels import dense, low_rank, metric, metropolis
from custom_steps.structure.gaussian import GaussianSystem
from custom_steps.structure.links import Link, links_of
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ZERO, Array, Read, Variable
from custom_steps.updates.blocks import Block
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.exact.gaussian import Solver, factorising
from custom_steps.updates.operations import SPARSE

_REMEMBERED, _MOST_DIRECTIONS = 150, 32  # The draws that a low-rank metric rests on, and its rank.


class Metric(ABC):
    """`geometry` is what `kernels.metric` takes. A `gradient` of no size stands for none."""

    words: str  # For a plan.
    interval = 1  # The tuning sweeps between measurements.

    def __init__(self, code: Code, block: Block, density: Routine, gradient: Buffer) -> None:
        self.block, self.vector = block, Buffer(block.size)
        self._at: dict[str, Any] = {
            "density": density,
            "position": block.position,
            "gradient": gradient,
        }
        apply, measure = self._routines(code)
        parts: dict[str, Any] = {"apply": apply, "measure": measure, "origin": Buffer(block.size)}
        self.geometry = Bundle(metric.Geometry, vector=self.vector, **self._at, **parts)

    @abstractmethod
    def _routines(self, code: Code) -> tuple[Routine, Routine]:
        """`apply` and `measure`."""

    @staticmethod
    def operations(conditional: Conditional, steps: float) -> float:
        """Of a path of so many steps."""
        return 2 * steps * conditional.size


class LowRank(Metric):
    """A scale for each element and a few directions, from the draws and their gradients."""

    words = "low-rank"

    def _routines(self, code: Code) -> tuple[Routine, Routine]:
        n, window = self.block.size, Record.of(low_rank.Window())
        rank = min(n, _MOST_DIRECTIONS)
        rows = {name: Buffer(_REMEMBERED * n) for name in ("draws", "gradients")}
        rows |= {"directions": Buffer(rank * n), "weights": Buffer(_REMEMBERED + rank)}
        arrays = Bundle.of_vectors(low_rank.LowRank, rank**2, scales=Buffer(n, initial=1.0), **rows)
        measure = kernel_routine(low_rank.measure, *self._at.values(), arrays, window, ELEMENT)
        return kernel_routine(low_rank.apply, self.vector, arrays, window, ELEMENT), measure


class Ellipse:
    """The state of a dense metric."""

    def __init__(self, n: int, axes: Array | None = None) -> None:
        self.axes = Buffer(n * n, initial=(np.eye(n) if axes is None else axes).ravel())
        matrices = {name: Buffer(n * n) for name in ("precision", "root", "scatter")}
        self.arrays = Bundle.of_vectors(dense.Dense, n, axes=self.axes, **matrices)
        self.window = Record.of(metric.Window(max(50, 5 * n)))

    def learn(self, code: Code, position: Variable, moved: str = "1.0") -> str:
        """Count in a draw, and return a name for whether the ellipse has changed."""
        learn = kernel_routine(dense.learn_from_draws, position, VALUE, self.arrays, self.window)
        return code.call("call", learn, "0", moved)


class Dense(Metric):
    """A full matrix, from the density's curvature."""

    words = "dense"

    def _routines(self, code: Code) -> tuple[Routine, Routine]:
        self.ellipse = ellipse = Ellipse(self.block.size)
        self.interval = int(np.clip(5 * self.block.size, 50, 150))
        arrays = *self._at.values(), self.vector, ellipse.arrays
        apply = kernel_routine(dense.apply, self.vector, ellipse.axes, ELEMENT)
        return apply, kernel_routine(dense.measure, *arrays, VALUE)

    @staticmethod
    def operations(conditional: Conditional, steps: float) -> float:
        return steps * conditional.size**2


class Sparse(Metric):
    """For linear predictors: the present priors' curvature, plus what each datum typically adds.

    It follows the priors' scales from sweep to sweep, as no fixed metric can.
    """

    words, interval = "sparse", 4

    def _routines(self, code: Code) -> tuple[Routine, Routine]:
        system, weights = _surrogate(self.block.conditional)
        solver, measure, share = Solver(system), Code(), Variable("share", ())
        measure.run(self._at["density"], str(metropolis.STORE_ONLY))
        measure.store(share, "0", VALUE)
        for link, weight in weights:
            old = Read(weight, link.factor.rows.index)
            change = alg.subtract(alg.minimum(link.curvature, alg.as_expr(1e100)), old)
            with measure.loop(link.factor.rows, writes=[weight]) as row:
                new = measure.value(alg.add(old, alg.mul(Read(share, ZERO), change)))
                measure.store(weight, row, new)
        solver.factorise(code)
        return solver.as_metric(self.vector), measure.routine(solver.factorise(measure))

    @staticmethod
    def operations(conditional: Conditional, steps: float) -> float:
        system, _ = _surrogate(conditional)
        return factorising(system) + 2 * SPARSE * steps * system.rows.size


def _surrogate(conditional: Conditional) -> tuple[GaussianSystem, list[tuple[Link, Variable]]]:
    """A Gaussian system in which a weight on each row stands for the curvature of its link."""

    def derive() -> tuple[GaussianSystem, list[tuple[Link, Variable]]]:
        links, factors = links_of(conditional.variables, conditional.factors)
        weights = [(link, Variable("weight", [link.factor.rows.size])) for link in links]
        factors += [f for link, weight in weights for f in link.as_square(weight)]
        return GaussianSystem(conditional.variables, factors), weights

    key = "surrogate", *conditional.variables, *conditional.factors
    return conditional.structure.remember(key, derive)
