"""Moves for binary variables and Ising lattices."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import RNG, STATUS, Argument, Buffer, Record
from custom_steps.kernels import discrete, lattice, random
from custom_steps.kernels.packing import BELOW_ONE
from custom_steps.structure.factors import Declined
from custom_steps.structure.model import Structure
from custom_steps.structure.sites import Site
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, ZERO, Const, Expr, Flat, Variable
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.exact.enumeration import Choices
from custom_steps.updates.exact.labels import Labels
from custom_steps.updates.move import ACCEPTANCE, Move, Trait


@dataclass(frozen=True)
class Lattice:
    """An Ising variable whose other factors each concern one site, and so only add to its field."""

    variable: Variable
    beta: float
    periodic: bool
    field: Flat

    @staticmethod
    def of(structure: Structure, variable: Variable) -> Lattice | None:
        if variable.name not in structure.graphs.lattices or len(variable.shape) != 2:
            return None
        beta, field, periodic = (
            structure.lower(x) for x in structure.graphs.parameters(variable.name)
        )
        site = Site(variable, [f for f in structure.factors if f.origin != variable.name])
        choices = Choices(variable)
        if not site.independent or choices.elements.size < variable.size:
            return None
        one, zero = (choices.weight(site, value) for value in (ONE, ZERO))
        if one is None or zero is None:
            return None
        log_odds = alg.add(field.at(choices.element), alg.subtract(one, zero))
        return Lattice(
            variable,
            _number(beta.flat.value),
            bool(_number(periodic.flat.value)),
            Flat(choices.visit, log_odds, variable.shape),
        )

    def write_field(self, code: Code) -> Argument:
        if alg.is_data(self.field.value):
            return self.field.value.over(self.field.axis).copy()
        code.fill(field := Buffer(self.variable.size), self.field)
        return field


def _write_checkerboard(code: Code, grid: Lattice, field: float) -> None:
    x = grid.variable
    sites = np.arange(x.size).reshape(x.shape)
    inside = np.pad(np.ones(np.subtract(x.shape, 2), dtype=bool), 1)
    colours = np.array(
        [inside & (np.indices(x.shape).sum(axis=0) % 2 == k) for k in range(2)], np.uint8
    )
    padded = np.pad(sites, 1, "wrap") if grid.periodic else np.pad(sites, 1, constant_values=-1)
    around = sites, padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    # Neighbours along the edge are visited far apart, so that neither waits for the other.
    edge = np.stack(around, axis=-1)[~inside]
    edge = edge[np.argsort(np.indices(x.shape).sum(axis=0)[~inside] % 2, kind="stable")]
    probabilities = np.minimum(special.expit(grid.beta * np.arange(-4, 5) + field), BELOW_ONE)
    limits = (256 * probabilities[::2]).astype(np.uint8)
    words = 4 * -(-x.size // 32)
    work = Buffer(x.size, np.uint8), Buffer(words, np.uint64), Buffer(words, np.uint64)
    tables = probabilities, limits, colours.ravel(), edge.ravel()
    code.call(lattice.checkerboard, RNG, x, x.shape[1], *tables, *work)


def _number(expr: Expr) -> float:
    assert isinstance(expr, Const)
    return float(expr.values)


class SiteFlip(Move):
    """Draw each binary element in turn from its conditional, or flip some chosen at random."""

    def __init__(self, order: str = "systematic") -> None:
        if order not in ("systematic", "random"):
            raise ValueError(f"order must be 'systematic' or 'random', not {order!r}")
        self.order = order
        if order == "random":
            self.statistics, self.summary = ACCEPTANCE, "random flips"
        else:
            self.traits, self.summary = Trait.ENUMERATES, "Bernoulli"

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        for x in (x for x in conditional.variables if not x.is_binary):
            raise Declined(f"SiteFlip is for variables that are 0 or 1, and {x.name} is not")
        if self.order == "random":
            _write_random_flips(code, conditional, report)
            return
        for x in conditional.variables:
            if not conditional.is_full or (grid := Lattice.of(conditional.structure, x)) is None:
                Labels.of(conditional.of(x)).draw(code)
            elif (field := alg.number(grid.field.value)) is not None and min(x.shape) > 2:
                _write_checkerboard(code, grid, field)
            else:
                settings = x.shape[1], grid.periodic, grid.beta, grid.write_field(code)
                code.call(lattice.heat_bath, RNG, STATUS, x, *settings)


def _write_random_flips(code: Code, conditional: Conditional, report: Record) -> None:
    variables, size = conditional.variables, conditional.size
    routines = [conditional.site_routines(code, x, *variables) for x in variables]
    accepted = code.let("0.0")
    with code.block(f"for _ in range({code.count(size)})", writes=variables):
        # One choice more than there are elements: that of flipping nothing.
        choice = code.let(code.invocation(random.below, RNG, size + 1))
        for variable, (prepare, density) in zip(variables, routines, strict=True):
            with code.block(f"if 0 <= {choice} < {code.count(variable.size)}"):
                flip = code.invocation(discrete.flip, RNG, variable, choice, prepare, density)
                code.line(f"{accepted} += {flip}")
            code.line(f"{choice} -= {code.count(variable.size)}")
    # Scaled by the expected number of proposals, which keeps the average rate unbiased.
    code.assign(report, "accept", f"{accepted} * {code.argument((size + 1) / size**2)}")


class SwendsenWang(Move):
    """Redraw whole clusters of an Ising lattice (Swendsen and Wang, 1987)."""

    summary, traits = "clusters", Trait.NEEDS_FULL_CONDITIONAL

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        x = conditional.variable
        if (grid := Lattice.of(conditional.structure, x)) is None or grid.beta < 0:
            raise Declined(
                f"SwendsenWang({x.name}) needs one Ising lattice with beta >= 0, whose children "
                "each depend on one site; SiteFlip serves the rest"
            )
        n, columns = x.size, x.shape[1]
        bonds, root, pending = Buffer(2 * n, np.uint8), Buffer(n, np.uint32), Buffer(n, np.uint32)
        probability, words = min(-math.expm1(-grid.beta), BELOW_ONE), Buffer(n // 4 + 1, np.uint64)
        code.call(lattice.draw_bonds, RNG, bonds, x, columns, probability, words)
        code.call(lattice.find_clusters, root, bonds, columns, grid.periodic, pending)
        field = np.empty(0) if grid.field.value == ZERO else grid.write_field(code)
        work = Buffer(n), Buffer(n // 8 + 1, np.uint64)
        code.call(lattice.redraw_clusters, RNG, STATUS, x, root, field, *work)
