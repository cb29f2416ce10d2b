"""Log densities as routines, for the kernels that explore them."""

import math
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import STATUS, Routine
from custom_steps.compiler.source import ELEMENT, VALUE
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import faults, loop, special
from custom_steps.structure.differences import change_since, has_large_counts
from custom_steps.structure.factors import Density, Factor
from custom_steps.structure.sites import Site
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import (
    ONE,
    Axis,
    Computed,
    Const,
    Expr,
    Read,
    Variable,
    unique,
)
from custom_steps.symbolic.rewriting import Replacement, Substitution


def require(code: Code, condition: Expr) -> None:
    """Return minus infinity unless a condition holds. This comes first, as it guards indices."""
    if condition != ONE:
        with code.block(f"if not {code.test(condition)}"):
            code.line("return -math.inf")


def finish(code: Code, density: Density) -> Routine:
    """End a routine by returning a density."""
    code.is_density = True
    require(code, density.allowed)
    value = less_rounding(code, code.values(*alg.terms(density.value)))
    if code.checks_indices:
        code.call(faults.excuse_index, STATUS, value)
    return code.routine(value)


def less_rounding(code: Code, terms: Sequence[str]) -> str:
    """A name for the sum of a log density's terms."""
    magnitude = " + ".join(f"abs({term})" for term in terms)
    return code.let(code.invocation(special.less_rounding, " + ".join(terms), magnitude))


def anchored_site(code: Code, variable: Variable, factors: Sequence[Factor]) -> Site:
    """The variable's conditional, expanded around its values at this point of `code`."""
    site = Site(variable, factors, anchored=True)
    if site.anchor in site.density.expr.variables:
        code.call(loop.copy, site.anchor, variable)
    return site


def site_routines(
    code: Code, variable: Variable, factors: Sequence[Factor], others: Collection[Variable] = ()
) -> tuple[Routine, Routine]:
    """`prepare` and `density` for a pass over the variable's elements, which `code` is to make.

    Only the variable and the `others` may change during the pass.
    """
    site, prepare = anchored_site(code, variable, factors), Code()
    moving = list(unique([variable, *others]))
    changing = {s: c for s, c in site.statistics.items() if not c.variables.isdisjoint(moving)}
    results = Variable("coefficients", [len(changing)])
    prepare.bind(site.element, ELEMENT)
    for slot, value in enumerate(prepare.values(*changing.values())):
        prepare.store(results, str(slot), value)
    prepared = {statistic: Read(results, Const(slot)) for slot, statistic in enumerate(changing)}
    density = staged(code, site.density_with(site.statistics | prepared), [*moving, results])
    return prepare.routine(), finish(start_site_density(variable, site.element), density)


def staged(
    code: Code, density: Density, moving: Collection[Variable], whole: Expr | None = None
) -> Density:
    """Compute now, for every row, the largest parts of a density that are free of `moving`.

    The density that is returned reads the results. With large counts, in it or in the `whole` of
    which it is a part, it is the change from now.
    """
    if has_large_counts(whole or density.value):
        anchors = {x: x.within(x.lower, x.upper) for x in moving if x in density.value.variables}
        for x, anchor in anchors.items():
            code.call(loop.copy, anchor, x)
        density = Density(density.allowed, change_since(density.value, anchors))

    density = density.after(_with_fixed_arrays(code, density.expr, moving))

    def is_fixed(expr: Expr) -> bool:
        return len(expr.loops) <= 1 and expr.variables.isdisjoint(moving)

    def is_work(expr: Expr) -> bool:
        return bool(expr.args) or (isinstance(expr, Read) and not isinstance(expr.source, Variable))

    by_loops: dict[tuple[Axis, ...], list[Expr]] = {}
    for node in density.expr.walk(lambda node: not is_fixed(node)):
        if is_fixed(node) and is_work(node):
            by_loops.setdefault(node.loops, []).append(node)
    reads = {}
    for loops, parts in by_loops.items():
        (axis,) = loops or [Axis(1)]
        with code.loop(axis) as index:
            for part, value in zip(parts, code.values(*parts), strict=True):
                results = Variable("stage", [axis.size], *part.bounds, discrete=part.integer)
                code.store(results, index, value)
                reads[part] = Read(results, axis.index)
    return density.after(Substitution(nodes=reads))


def _with_fixed_arrays(code: Code, expr: Expr, moving: Collection[Variable]) -> Substitution:
    """Compute now the array functions that are free of `moving`, such as a Cholesky factor."""
    reads = (
        n
        for n in expr.walk(lambda n: not n.variables.isdisjoint(moving) or len(n.loops) > 1)
        if isinstance(n, Read)
    )
    arrays: dict[Any, Replacement] = {}
    for source in unique(read.source for read in reads):
        if isinstance(source, Computed) and source.variables.isdisjoint(moving):
            results = Variable("stage", [source.size], -math.inf, math.inf)
            code.fill(results, Tensor.reading(source, results.shape).flat)
            arrays[source] = partial(Read, results)
    return Substitution(variables=arrays)


def start_site_density(variable: Variable, element: Axis | None = None) -> Code:
    """Begin a routine that sets one element to its `value`, unless that is out of bounds."""
    code = Code()
    if element is not None:
        code.bind(element, ELEMENT)
    lower, upper = (code.pointer(ends) for ends in variable.stored_bounds)
    with code.block(f"if not {lower}[{ELEMENT}] <= {VALUE} <= {upper}[{ELEMENT}]"):
        code.line("return -math.inf")
    code.store(variable, ELEMENT, VALUE)
    return code
