"""Log densities as routines, for the kernels that explore them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Routine
from custom_steps.compiler.source import ELEMENT, VALUE
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import covariance, faults, loop, metropolis, packing, special
from custom_steps.steps import points
from custom_steps.structure.differences import change_since, has_large_counts
from custom_steps.structure.factors import Density, Factor, involving
from custom_steps.structure.model import Structure
from custom_steps.structure.sites import Site
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, Array, Axis, Const, Expr, Read, Variable, unique
from custom_steps.symbolic.rewriting import Substitution


@contextmanager
def free_coordinates(
    code: Code,
    structure: Structure,
    variables: Sequence[Variable],
    factors: Sequence[Factor],
    *,
    unbounded: bool = False,
) -> Iterator[tuple[list[Variable], list[Factor]]]:
    """Variables that can be moved one element at a time, and their factors.

    A simplex and its like are replaced by PyMC's coordinates for them. With `unbounded`, so is
    every variable that has a transform.
    """
    names = [variable.name for variable in variables]
    charted = [
        n for n in points.transformed(structure, names) if unbounded or structure.is_curved(n)
    ]
    for variable in variables:
        if variable.simplex and variable.name not in charted:
            raise ValueError(
                f"{variable.name} needs its simplex transform to be moved by this step"
            )
    points.encode(code, structure, charted)
    moved = [structure.chart(v.name).coordinates if v.name in charted else v for v in variables]
    yield moved, structure.charted(charted, involving(factors, variables))
    points.decode(code, structure, charted)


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


class Block:
    """Several variables' natural values, laid end to end in `position`."""

    def __init__(self, variables: Sequence[Variable], factors: Sequence[Factor]) -> None:
        self.variables, self.factors = list(variables), involving(factors, variables)
        self.size = sum(variable.size for variable in variables)
        self.position = Variable("position", [self.size])
        self.proposal = Variable("proposal", [self.size])
        self.discrete = np.concatenate([np.full(v.size, int(v.discrete)) for v in variables])
        # A packed value that no move changes must come back with all of its precision.
        self._loaded = {v: Buffer(v.size) for v in variables if v.packing}
        self.offsets = np.cumsum([0, *(variable.size for variable in variables)]).tolist()

    @property
    def is_closed(self) -> bool:
        """Whether no other variable enters the density, which then never changes."""
        values = [factor.value for factor in self.factors]
        return all(x.variables <= set(self.variables) and not has_large_counts(x) for x in values)

    def enter(self, code: Code) -> Routine:
        """Load `position`, and return its density, valid while no other variable changes."""
        self.load(code)
        density = staged(code, Density.of(self.factors), self.variables)
        routine = self.start_density()
        lower, upper = (
            np.concatenate([getattr(v, end) for v in self.variables]) for end in ("lower", "upper")
        )
        with routine.block(
            f"if not {routine.invocation(metropolis.within, self.position, lower, upper)}"
        ):
            routine.line("return -math.inf")
        return finish(routine, density)

    def accept(
        self, code: Code, density: Routine, accepted: Buffer, hastings: Routine | None = None
    ) -> None:
        """Accept or reject `proposal`. `hastings` is its log density, unless it is symmetric."""
        arrays = self.position, self.proposal, accepted
        code.call(metropolis.accept_block, RNG, STATUS, density, hastings or "0", *arrays)

    def start_density(self) -> Code:
        """Begin a routine that sets the variables from `position`."""
        code = Code()
        for variable, part in zip(self.variables, self.parts(self.position), strict=True):
            if variable not in self._loaded:
                code.fill(variable, part.flat)
                continue
            with code.loop(part.flat.axis) as index:
                old, new = code.pointer(self._loaded[variable]), code.value(part.flat.value)
                arguments = f"{old}[{index}]", new, variable.packing
                code.store(variable, index, code.invocation(packing.unless_moved, *arguments))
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
        for variable, loaded in self._loaded.items():
            code.call(loop.copy, loaded, variable)


class Ellipse:
    """A block's centre and the Cholesky factor of its covariance, as tuning learns them."""

    def __init__(self, block: Block, factor: Array | None = None) -> None:
        n, self._block = block.size, block
        self.centre = Buffer(n)
        self.factor = Buffer(n * n, initial=(np.eye(n) if factor is None else factor).ravel())
        self._window = Buffer(3, np.int64, initial=[0, 0, max(50, 5 * n)])

    def learn(self, code: Code, moved: str) -> str:
        """Source that counts the present position, and is true when the ellipse has changed."""
        n = self._block.size
        arrays = Buffer(2 * n + n * n), self._window, self.centre, self.factor
        return code.invocation(covariance.learn, self._block.position, moved, *arrays)

    def restart(self, code: Code) -> None:
        """Forget the positions counted since the ellipse last changed."""
        code.store(self._window, "0", "0")
