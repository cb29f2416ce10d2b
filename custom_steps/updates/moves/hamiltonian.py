"""Hamiltonian Monte Carlo."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Bundle, Record
from custom_steps.compiler.source import TUNING
from custom_steps.kernels import hamiltonian, metric, scheduling
from custom_steps.structure.factors import Declined
from custom_steps.structure.gaussian import is_unbounded
from custom_steps.updates.blocks import Block
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.gradients import taped_density
from custom_steps.updates.metrics import Dense, Metric
from custom_steps.updates.move import Move, Trait
from custom_steps.updates.operations import TRIAL_VALUE

_GRADIENT = 2.5  # Its operations, over those of the density.


@dataclass(frozen=True)
class Hamiltonian(Move):
    """Follow the gradient along a path, whose step size and length are learnt during tuning.

    `kernels.hamiltonian` describes the algorithm.
    """

    metric: type[Metric] = Dense
    typical_steps: float = 20  # Only to count its operations before it runs.
    most_steps: int = 1023
    target_accept: float = 0.85
    climbs: bool = False  # Whether tuning may jump towards the mode. That leads down a funnel.

    traits, standard_statistics = Trait.NEEDS_GRADIENT, ("diverging",)
    statistics = {"accept": float, "steps": float, "diverging": np.bool_}  # noqa: RUF012

    def __post_init__(self) -> None:
        if not (isinstance(self.metric, type) and issubclass(self.metric, Metric)):
            raise TypeError(f"a metric is a class, such as cs.updates.Dense, not {self.metric!r}")
        if not (self.most_steps >= 1 and 0 < self.target_accept < 1):
            raise ValueError("a path needs at least one step, and a target_accept between 0 and 1")

    @property
    def summary(self) -> str:  # type: ignore[override]
        return f"{self.metric.words} metric"

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        with conditional.freed(code, unbounded=True) as free:
            require_unbounded(free)
            block, n = Block(free), free.size
            gradient = Buffer(n)
            own = self.metric(code, block, taped_density(code, block, gradient), gradient)
            learner = Record.of(metric.Learner(own.interval, self.climbs))
            path = Bundle.of_vectors(hamiltonian.Path, n, start=_point(n), end=_point(n))
            settings = self.target_accept, self.typical_steps, self.most_steps, free.is_closed
            tuning = Record.of(hamiltonian.Tuning(*settings))
            state = own.geometry, learner, path, tuning, report
            code.run(kernel_routine(hamiltonian.update, RNG, STATUS, *state, TUNING), TUNING)
            if free.is_closed:  # Otherwise, slow mixing may be the doing of other steps.
                plain: dict[str, Any] = {
                    "stored": block.position,
                    "packings": np.zeros(n, np.int64),
                }
                watch = Bundle.of_vectors(scheduling.Watch, n, **plain)
                with code.block(f"if {TUNING}"):
                    code.run(kernel_routine(hamiltonian.adapt_stretch, watch, tuning))

    def operations(self, conditional: Conditional) -> float:
        step = _GRADIENT * conditional.operations + TRIAL_VALUE + 10 * conditional.size
        gradients = self.typical_steps + (not conditional.is_closed)
        return gradients * step + self.metric.operations(conditional, self.typical_steps)

    def with_nuts_options(self, options: Mapping[str, Any]) -> Move:
        depth, accept = options.get("max_treedepth"), options.get("target_accept")
        most = self.most_steps if depth is None else 2**depth - 1
        return replace(self, most_steps=most, target_accept=accept or self.target_accept)


def require_unbounded(free: Conditional) -> None:
    free.require_factors()
    for x in (x for x in free.variables if not is_unbounded(x)):
        raise Declined(f"{x.name} has no unbounded coordinates, in which to follow a gradient")


def _point(n: int) -> Bundle:
    return Bundle.of_vectors(hamiltonian.Point, n, position=Buffer(n, initial=math.nan))
