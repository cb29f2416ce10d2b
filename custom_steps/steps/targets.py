"""Log densities as routines, for the kernels that explore them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer, Routine
from custom_steps.compiler.source import ELEMENT, TUNING, VALUE
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import loop, metropolis
from custom_steps.steps import points
from custom_steps.structure.factors import Density, Factor, involving
from custom_steps.structure.model import Structure
from custom_steps.structure.sites import Site
from custom_steps.symbolic.expressions import ONE, Axis, Const, Expr, Read, Variable
from custom_steps.symbolic.rewriting import Substitution


@contextmanager
def free_coordinates(
    code: Code, structure: Structure, variables: Sequence[Variable], *, unbounded: bool = False
) -> Iterator[tuple[list[Variable], list[Factor]]]:
    """Variables that can be moved one element at a time, and their factors.

    A simplex and its like are replaced by PyMC's coordinates for them. With `unbounded`, so is
    every variable that has a transform.
    """
    graphs, names = structure.graphs, [variable.name for variable in variables]
    charted = [n for n in points.transformed(structure, names) if unbounded or graphs.is_curved(n)]
    for variable in variables:
        if variable.simplex and variable.name not in charted:
            raise ValueError(
                f"{variable.name} needs its simplex transform to be moved by this step"
            )
    points.encode(code, structure, charted)
    moved = [structure.chart(v.name).coordinates if v.name in charted else v for v in variables]
    yield moved, structure.charted(charted, structure.blanket(*variables))
    points.decode(code, structure, charted)


def finish(code: Code, density: Density) -> Routine:
    """End a routine by returning a density. Constraints come first, as they guard its indices."""
    if density.allowed != ONE:
        with code.block(f"if not {code.test(density.allowed)}"):
            code.line("return -math.inf")
    return code.routine(code.value(density.value))


def site_routines(
    code: Code, variable: Variable, factors: Sequence[Factor]
) -> tuple[Routine, Routine]:
    """`prepare` and `density` for one pass over the variable's elements, which `code` is to make."""
    site = Site(variable, factors, anchored=True)
    if site.anchor in site.density.expr.variables:
        code.call(loop.copy, site.anchor, variable)
    coefficients = set(site.statistics.values())

    def is_fixed(expr: Expr) -> bool:
        free = variable not in expr.variables or expr in coefficients
        return free and set(expr.loops) <= {site.element}

    prepare = Code()
    prepare.bind(site.element, ELEMENT)
    density = staged(prepare, site.density, is_fixed)
    return prepare.routine(), finish(start_site_density(site.variable, site.element), density)


def staged(code: Code, density: Density, is_fixed: Callable[[Expr], bool]) -> Density:
    """Compute now the largest fixed parts of a density, and return it in terms of the results."""

    def is_work(expr: Expr) -> bool:
        return bool(expr.args) or (isinstance(expr, Read) and not isinstance(expr.source, Variable))

    nodes = density.expr.walk(lambda node: not is_fixed(node))
    fixed = [node for node in nodes if is_fixed(node) and is_work(node)]
    lows, highs = ([part.bounds[end] for part in fixed] for end in range(2))
    stage = Variable("stage", [len(fixed)], lows, highs)
    for slot, value in enumerate(code.values(*fixed)):
        code.store(stage, str(slot), value)
    substitute = Substitution(
        nodes={part: Read(stage, Const(slot)) for slot, part in enumerate(fixed)}
    )
    return Density(substitute(density.allowed), substitute(density.value))


def start_site_density(variable: Variable, element: Axis | None = None) -> Code:
    """Begin a routine that sets one element to its `value`, unless that is out of bounds."""
    code = Code()
    if element is not None:
        code.bind(element, ELEMENT)
    lower, upper = (code.pointer(ends) for ends in (variable.lower, variable.upper))
    with code.block(f"if not {lower}[{ELEMENT}] <= {VALUE} <= {upper}[{ELEMENT}]"):
        code.line("return -math.inf")
    code.store(variable, ELEMENT, VALUE)
    return code


class Block:
    """Several variables laid end to end in `position`."""

    def __init__(self, variables: Sequence[Variable], factors: Sequence[Factor]) -> None:
        self.variables, self.factors = list(variables), involving(factors, variables)
        self.size = sum(variable.size for variable in variables)
        self.position = Variable("position", [self.size])
        self.proposal = Variable("proposal", [self.size])
        self.discrete = np.concatenate([np.full(v.size, int(v.discrete)) for v in variables])
        self.offsets = np.cumsum([0, *(variable.size for variable in variables)]).tolist()

    def enter(self, code: Code) -> Routine:
        """Load `position`, and return its density, valid while no other variable changes."""
        self.load(code)
        moving = frozenset(self.variables)
        density = staged(
            code, Density.of(self.factors), lambda x: not (x.loops or x.variables & moving)
        )
        routine = self.start_density()
        lower, upper = (
            np.concatenate([getattr(v, end) for v in self.variables]) for end in ("lower", "upper")
        )
        with routine.block(
            f"if not {routine.invocation(metropolis.within, self.position, lower, upper)}"
        ):
            routine.line("return -math.inf")
        return finish(routine, density)

    def start_density(self) -> Code:
        """Begin a routine that sets the variables from `position`."""
        code = Code()
        for variable, part in zip(self.variables, self.parts(self.position), strict=True):
            code.fill(variable, part.flat)
        with code.block(f"if {ELEMENT} == {metropolis.STORE_ONLY}"):
            code.line("return 0.0")
        return code

    def parts(self, vector: Variable) -> list[Tensor]:
        """Each variable's share of a vector like `position`."""
        whole = Tensor.reading(vector, vector.shape)
        return [
            whole.rearranged(offset + np.arange(variable.size).reshape(variable.shape))
            for variable, offset in zip(self.variables, self.offsets, strict=False)
        ]

    def pack(self, code: Code, vector: Variable, parts: Sequence[Tensor]) -> None:
        for part, offset in zip(parts, self.offsets, strict=False):
            code.fill(vector, part.flat, offset)

    def load(self, code: Code) -> None:
        self.pack(code, self.position, [Tensor.reading(v, v.shape) for v in self.variables])

    def learn_covariance(self, code: Code, factor: Buffer, scale: Buffer) -> None:
        """While tuning, keep `factor` the Cholesky factor of the position's covariance."""
        n = self.size
        window = Buffer(2, np.int64, initial=[0, max(50, 5 * n)])
        with code.block(f"if {TUNING}"):
            code.call(
                metropolis.learn_covariance,
                self.position,
                Buffer(n),
                Buffer(n * n),
                factor,
                scale,
                window,
            )
