"""Joint draws of variables whose conditional is Gaussian, or can be made so."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from custom_steps.audit.conditionals import LogDensity, audit_conditional
from custom_steps.audit.densities import OurDensity
from custom_steps.compiler.code import Code, in_turn, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Routine
from custom_steps.compiler.source import ELEMENT
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import faults, loop, polya_gamma, sparse
from custom_steps.structure.factors import Declined, Density, Factor
from custom_steps.structure.gaussian import GaussianSystem, is_unbounded
from custom_steps.structure.links import Link, links_of
from custom_steps.structure.states import State, substitution
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Array, Const, Flat, Variable
from custom_steps.updates import drawing, operations
from custom_steps.updates.conditional import Conditional, Integral
from custom_steps.updates.exact.family import Exact


class Gaussian(Exact):
    """Several variables are jointly normal, with a precision that is factorised as a sparse one.

    That is Rue's (2001) method. Logit and probit children are first given latent variables (Polson,
    Scott and Windle, 2013; Albert and Chib, 1993).
    """

    draw_name = "Gaussian"

    def __init__(self, conditional: Conditional) -> None:
        super().__init__(conditional)
        self._require_trusted_factors()
        for x in (x for x in conditional.variables if not is_unbounded(x)):
            raise Declined(f"{x.name} has bounds")
        # A displacement can be proposed as if it had no limits, and be refused outside them.
        self._limits = [
            f for f in conditional.factors if f.is_constraint and conditional.is_relative
        ]
        smooth = [f for f in conditional.factors if f not in self._limits]
        links, factors = links_of(conditional.variables, smooth)
        for link in (link for link in links if conditional.is_relative or not link.can_augment):
            raise Declined(f"not Gaussian in {link.factor}")
        self.latents = [(link, Variable("latent", [link.factor.rows.size])) for link in links]
        factors += [factor for link, latent in self.latents for factor in link.augmented(latent)]
        self.system = GaussianSystem(conditional.variables, factors)
        trials = sum(map(_trials, links))
        draws = operations.DRAW * self.system.size + operations.POLYA_GAMMA * trials
        self.operations = factorising(self.system) + draws

    @cached_property
    def _solver(self) -> Solver:
        return Solver(self.system)

    def draw(self, code: Code) -> None:
        for link, latent in self.latents:
            is_logit = link.op == "softplus"
            kernel = polya_gamma.polya_gamma if is_logit else polya_gamma.positive_normals
            with code.loop(link.factor.rows) as row:
                code.store(latent, row, drawing.drawn(code, kernel, link.trials, link.predictor))
        self._solver.draw(code)
        if self._limits:
            with code.block(f"if not {code.test(Density.of(self._limits).allowed)}"):
                code.call(loop.copy, self.conditional.variable, np.zeros(self.conditional.size))

    def marginal(self, others: Sequence[Variable]) -> tuple[list[Factor], Integral | None]:
        """Each evaluation costs one factorisation (Knorr-Held and Rue, 2002)."""
        self._require_no_latents()
        return [], self

    def ordinate(self, code: Code) -> list[Flat]:
        """At the mean, where each element's conditional given those after it has its peak."""
        self._require_no_latents()
        self._solver.integrate(code)
        precisions, shares = Tensor.reading(self._solver.diagonal, (self.system.size,)), []
        for x in self.conditional.variables:
            own = precisions.rearranged(self.system.places(x)).flat
            shares.append(
                replace(own, value=alg.mul(0.5, alg.log(alg.divide(own.value, math.tau))))
            )
        return shares

    def _require_no_latents(self) -> None:
        for link, _ in self.latents:
            raise Declined(f"not Gaussian in {link.factor}")

    @cached_property
    def log_integral(self) -> Routine:
        code = Code()
        correction = self._solver.integrate(code)
        at_mean = code.value(Density.of(self.conditional.factors).value)
        return code.routine(f"{correction} + {at_mean}")

    @property
    def integral_operations(self) -> float:
        return factorising(self.system) + self.conditional.operations

    def audit(self, ours: OurDensity, states: Sequence[State]) -> None:
        def given(state: State) -> LogDensity:
            return self.system.log_density(substitution(self.structure.variables, state))

        if not self.latents:  # Given latents, the system is no conditional of the model's.
            audit_conditional(ours, self.structure, self.conditional.variables, given, states)


def factorising(system: GaussianSystem) -> float:
    """The operations that assemble a system, factorise it and solve it."""
    arithmetic = system.assembly.nnz + system.operations + 3 * system.rows.size
    return operations.count(system.weights) + operations.SPARSE * arithmetic + 10 * system.size


def _trials(link: Link) -> float:
    typical = (
        link.trials.values.mean() if isinstance(link.trials, Const) else link.trials.bounds.high
    )
    return float(typical) * link.factor.rows.size


class Solver:
    """Writes the numerical work on a system."""

    def __init__(self, system: GaussianSystem) -> None:
        self._system = system
        self._values = Buffer(system.assembly.shape[0])
        self.diagonal = Variable("diagonal", [system.size])
        self._solution = Variable("solution", [system.size])
        self._starts, self._rows, *by_rows = map(
            _indices,
            (system.starts, system.rows, system.row_starts, system.row_entries, system.row_columns),
        )
        self._assemble = self._write_assembly()
        pattern = self._starts, self._rows, *by_rows
        work = Buffer(system.size)
        self._factorise = kernel_routine(
            sparse.factorise, self._values, *pattern, work, self.diagonal
        )

    def _write_assembly(self) -> Routine:
        system, code = self._system, Code()
        weights, matrix = Buffer(system.weight_count), system.assembly
        code.values(*(weight for weight in system.weights if not weight.loops))
        for weight, start in system.weights.items():
            with code.loops(weight.loops):
                code.store(weights, code.flat_index(weight.loops, start), code.value(weight))
        pattern = _indices(matrix.indptr), _indices(matrix.indices)
        code.run(kernel_routine(sparse.assemble, self._values, *pattern, matrix.data, weights))
        return code.routine()

    def _solve(self, code: Code, *, with_noise: bool) -> None:
        arrays = self._solution, self._values, self._starts, self._rows
        code.run(kernel_routine(sparse.solve, RNG, *arrays, with_noise))
        places = ((x, _indices(self._system.places(x).ravel())) for x in self._system.variables)
        code.run(
            in_turn([kernel_routine(sparse.gather, x, at, self._solution) for x, at in places])
        )

    def draw(self, code: Code) -> None:
        with code.block(f"if not {self.factorise(code)}"):
            code.run(self._write_second_try())
        self._solve(code, with_noise=True)

    def factorise(self, code: Code) -> str:
        """Assemble the present system, and return a name for whether it has a sound factor."""
        code.run(self._assemble)
        return code.let(code.result(self._factorise))

    def as_metric(self, vector: Buffer) -> Routine:
        """The factor as `kernels.metric` applies one, to the variables laid end to end."""
        places = self._system.rank
        arrays = self._solution, self._values, self._starts, self._rows
        return kernel_routine(sparse.apply_metric, vector, _indices(places), *arrays, ELEMENT)

    def _write_second_try(self) -> Routine:
        """Factorise a system that rounding has made singular, tethered to the present values."""
        code = Code()
        for variable in self._system.variables:
            code.call(
                sparse.scatter, self._solution, self._system.places(variable).flatten(), variable
            )
        code.run(self._assemble)
        code.call(sparse.tether, RNG, self._values, self._starts, self._solution)
        with code.block(f"if not {code.result(self._factorise)}"):
            code.call(faults.report, STATUS, faults.IMPROPER)
        return code.routine().lazily()

    def integrate(self, code: Code) -> str:
        """Set the variables to their mean. Add the result to the density to get its integral."""
        with code.block(f"if not {self.factorise(code)}"):
            code.line("return -math.inf")
        self._solve(code, with_noise=False)
        return code.let(f"-0.5 * {code.result(kernel_routine(sparse.log_product, self.diagonal))}")


def _indices(array: Array) -> Array:
    return array.astype(np.uint32)
