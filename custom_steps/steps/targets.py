"""Log densities as routines, for the kernels that explore them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Routine
from custom_steps.compiler.source import ELEMENT, VALUE
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import loop, metropolis
from custom_steps.steps import points
from custom_steps.structure.factors import Density, Factor, involving
from custom_steps.structure.model import Structure
from custom_steps.structure.sites import Site
from custom_steps.symbolic.expressions import ONE, Const, Expr, Read, Variable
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
    fixed = _fixed_parts(site)
    stage = Variable(
        "stage", [len(fixed)], [x.bounds.low for x in fixed], [x.bounds.high for x in fixed]
    )
    prepare = Code()
    prepare.bind(site.element, ELEMENT)
    for slot, value in enumerate(prepare.values(*fixed)):
        prepare.store(stage, str(slot), value)

    staged = Substitution(nodes={part: Read(stage, Const(slot)) for slot, part in enumerate(fixed)})
    density = start_site_density(site)
    return prepare.routine(), finish(
        density, Density(staged(site.density.allowed), staged(site.density.value))
    )


def start_site_density(site: Site) -> Code:
    """Begin a routine that sets one element to its `value`, unless that is out of bounds."""
    code, variable = Code(), site.variable
    code.bind(site.element, ELEMENT)
    lower, upper = (code.pointer(ends) for ends in (variable.lower, variable.upper))
    with code.block(f"if not {lower}[{ELEMENT}] <= {VALUE} <= {upper}[{ELEMENT}]"):
        code.line("return -math.inf")
    code.store(variable, ELEMENT, VALUE)
    return code


def _fixed_parts(site: Site) -> list[Expr]:
    """The largest parts of a site's density that do not change with its value."""
    coefficients = set(site.statistics.values())

    def is_fixed(expr: Expr) -> bool:
        free = site.variable not in expr.variables or expr in coefficients
        return free and set(expr.loops) <= {site.element}

    def is_work(expr: Expr) -> bool:
        return bool(expr.args) or (isinstance(expr, Read) and not isinstance(expr.source, Variable))

    nodes = site.density.expr.walk(lambda node: not is_fixed(node))
    return [node for node in nodes if is_fixed(node) and is_work(node)]


class Block:
    """Several variables laid end to end in `position`, with their joint `density`."""

    def __init__(self, variables: Sequence[Variable], factors: Sequence[Factor]) -> None:
        self.variables = list(variables)
        self.size = sum(variable.size for variable in variables)
        self.position = Variable("position", [self.size])
        self.proposal = Variable("proposal", [self.size])
        self.discrete = np.concatenate([np.full(v.size, int(v.discrete)) for v in variables])
        self._offsets = np.cumsum([0, *(variable.size for variable in variables)]).tolist()
        code = Code()
        for variable, part in zip(variables, self.parts(self.position), strict=True):
            code.fill(variable, part.flat)
        with code.block(f"if {ELEMENT} == {metropolis.STORE_ONLY}"):
            code.line("return 0.0")
        lower, upper = (
            np.concatenate([getattr(v, end) for v in variables]) for end in ("lower", "upper")
        )
        with code.block(
            f"if not {code.invocation(metropolis.within, self.position, lower, upper)}"
        ):
            code.line("return -math.inf")
        self.density = finish(code, Density.of(involving(factors, variables)))

    def parts(self, vector: Variable) -> list[Tensor]:
        """Each variable's share of a vector like `position`."""
        whole = Tensor.reading(vector, vector.shape)
        return [
            whole.rearranged(offset + np.arange(variable.size).reshape(variable.shape))
            for variable, offset in zip(self.variables, self._offsets, strict=False)
        ]

    def pack(self, code: Code, vector: Variable, parts: Sequence[Tensor]) -> None:
        for part, offset in zip(parts, self._offsets, strict=False):
            code.fill(vector, part.flat, offset)

    def load(self, code: Code) -> None:
        self.pack(code, self.position, [Tensor.reading(v, v.shape) for v in self.variables])
