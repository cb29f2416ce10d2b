"""Joint draws of variables whose conditional is Gaussian, or can be made so."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from custom_steps.audit.conditionals import LogDensity, audit_conditional
from custom_steps.audit.densities import OurDensity
from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Routine
from custom_steps.compiler.source import ELEMENT
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import faults, polya_gamma, sparse
from custom_steps.steps import drawing
from custom_steps.steps.base import Step
from custom_steps.structure.factors import Declined
from custom_steps.structure.gaussian import GaussianSystem
from custom_steps.structure.links import Link, links_of
from custom_steps.structure.model import CONDITIONAL, Structure
from custom_steps.structure.states import State, substitution
from custom_steps.symbolic.expressions import Array, Variable

type Augmentation = list[tuple[Link, Variable]]


class Gaussian(Step):
    """Draw several variables at once from their multivariate normal conditional.

    The precision matrix is factorised as a sparse one (Rue, 2001). Logit and probit children are
    first given latent variables (Polson, Scott and Windle, 2013; Albert and Chib, 1993).
    """

    is_exact = True

    def audit(self, ours: OurDensity, states: Sequence[State]) -> None:
        audit_gaussian(ours, self.seen(ours.structure), self.names, states)

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        system, latents = system_of(structure, self.variables(structure))
        for link, latent in latents:
            kernel = (
                polya_gamma.polya_gamma if link.op == "softplus" else polya_gamma.positive_normals
            )
            with code.loop(link.factor.rows) as row:
                code.store(latent, row, drawing.drawn(code, kernel, link.trials, link.predictor))
        Solver(system).draw(code)


def audit_gaussian(
    ours: OurDensity, seen: Structure, names: Sequence[str], states: Sequence[State]
) -> None:
    variables = [seen.variables[name] for name in names]
    system, latents = system_of(seen, variables)

    def given(state: State) -> LogDensity:
        return system.log_density(substitution(seen.variables, state))

    if not latents:  # Given latents, the system is no conditional of the model's.
        audit_conditional(ours, seen, variables, given, states)


def system_of(
    structure: Structure, variables: Sequence[Variable]
) -> tuple[GaussianSystem, Augmentation]:
    def derive() -> tuple[GaussianSystem, Augmentation]:
        if any((CONDITIONAL, x.name) in structure.distrusted for x in variables):
            raise Declined("its derived conditional failed the audit")
        links, factors = links_of(variables, structure.factors)
        for link in links:
            if not link.can_augment:
                raise Declined(f"not Gaussian: {link.factor}")
        latents = [(link, Variable("latent", [link.factor.rows.size])) for link in links]
        factors += [factor for link, latent in latents for factor in link.augmented(latent)]
        return GaussianSystem(variables, factors), latents

    return structure.remember(("gaussian", *variables), derive)


class Solver:
    """Writes the numerical work on a system."""

    def __init__(self, system: GaussianSystem) -> None:
        self._system = system
        self._values, self._diagonal = Buffer(system.assembly.shape[0]), Buffer(system.size)
        self._solution = Variable("solution", [system.size])
        self._starts, self._rows, *by_rows = map(
            _indices,
            (system.starts, system.rows, system.row_starts, system.row_entries, system.row_columns),
        )
        self._assemble = self._write_assembly()
        pattern = self._starts, self._rows, *by_rows
        work = Buffer(system.size)
        self._factorise = kernel_routine(
            sparse.factorise, self._values, *pattern, work, self._diagonal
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
        solution = Tensor.reading(self._solution, self._solution.shape)
        for variable in self._system.variables:
            code.fill(variable, solution.rearranged(self._system.places(variable)).flat)

    def draw(self, code: Code) -> None:
        with code.block(f"if not {self.factorise(code)}"):
            code.run(self._write_second_try())
        self._solve(code, with_noise=True)

    def factorise(self, code: Code) -> str:
        """Assemble the present system, and return a name for whether it has a sound factor."""
        code.run(self._assemble)
        return code.let(code.result(self._factorise))

    def metric(self, vector: Buffer, places: Array) -> Routine:
        """The factor as a metric for `kernels.newton`. `places` orders the vector's elements."""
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
        return code.routine(seldom=True)

    def integrate(self, code: Code) -> str:
        """Set the variables to their mean. Add the result to the density to get its integral."""
        with code.block(f"if not {self.factorise(code)}"):
            code.line("return -math.inf")
        self._solve(code, with_noise=False)
        return code.let(f"-0.5 * {code.result(kernel_routine(sparse.log_product, self._diagonal))}")


def _indices(array: Array) -> Array:
    return array.astype(np.uint32)
