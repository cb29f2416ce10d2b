"""Steps for binary variables and Ising lattices."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable
from scipy import special

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import RNG, STATUS, Argument, Buffer
from custom_steps.kernels import discrete, lattice, random
from custom_steps.kernels.packing import BELOW_ONE
from custom_steps.steps import targets
from custom_steps.steps.base import Step, Variables
from custom_steps.steps.enumeration import Choices, write_enumeration
from custom_steps.structure.model import Structure
from custom_steps.structure.sites import Site
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, ZERO, Const, Expr, Flat, Variable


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


class SiteFlip(Step):
    """Update binary elements one at a time, each at the cost of its own neighbours and children.

    Parameters
    ----------
    var
        A binary variable, such as an `Ising` lattice, or a list of them.
    order : "systematic" or "random"
        A systematic sweep draws every element from its conditional. A random sweep makes as many
        Metropolis flips of elements chosen at random, and sometimes of none. Flipping every
        element in turn would be periodic where all flips are accepted; neither of these is.
    """

    def __init__(
        self,
        var: Variables,
        order: Literal["systematic", "random"] = "systematic",
        *,
        model: pm.Model | None = None,
    ) -> None:
        super().__init__(var, model)
        if order not in ("systematic", "random"):
            raise ValueError(f"order must be 'systematic' or 'random', not {order!r}")
        self.order, self.is_enumeration = order, order == "systematic"
        self.statistics = ("accept",) if order == "random" else ()
        self.conditional = "random flips" if order == "random" else "Bernoulli"
        self.validate()

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        variables = self.variables(structure)
        for variable in variables:
            if not variable.is_binary:
                raise ValueError(
                    f"SiteFlip is for variables that are 0 or 1, and {variable.name} is not"
                )
        if self.order == "random":
            _write_random_flips(code, structure, variables, report)
            return
        for variable in variables:
            if (grid := Lattice.of(structure, variable)) is None:
                write_enumeration(code, variable, structure.factors)
            elif (field := alg.number(grid.field.value)) is not None and min(variable.shape) > 2:
                _write_checkerboard(code, grid, field)
            else:
                settings = variable.shape[1], grid.periodic, grid.beta, grid.write_field(code)
                code.call(lattice.heat_bath, RNG, STATUS, variable, *settings)


def _write_random_flips(
    code: Code, structure: Structure, variables: list[Variable], report: Buffer
) -> None:
    size = sum(variable.size for variable in variables)
    routines = [
        targets.site_routines(code, variable, structure.factors, variables)
        for variable in variables
    ]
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
    code.store(report, "0", f"{accepted} * {code.argument((size + 1) / size**2)}")


class SwendsenWang(Step):
    """Redraw whole clusters of an `Ising` lattice (Swendsen and Wang, 1987).

    It mixes near and beyond the critical point, where single flips do not. It needs beta >= 0, and
    children that each depend on one site.

    Parameters
    ----------
    var
        An `Ising` variable.
    """

    conditional = "clusters"

    def __init__(self, var: TensorVariable, *, model: pm.Model | None = None) -> None:
        super().__init__([var], model)
        self.validate()

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        (variable,) = self.variables(structure)
        grid = Lattice.of(structure, variable)
        if grid is None or grid.beta < 0:
            raise ValueError(
                f"{self!r} needs one Ising lattice with beta >= 0, whose children each depend on "
                "one site; SiteFlip serves the rest"
            )
        n, columns = variable.size, variable.shape[1]
        bonds, root, pending = Buffer(2 * n, np.uint8), Buffer(n, np.uint32), Buffer(n, np.uint32)
        probability = min(-math.expm1(-grid.beta), BELOW_ONE)
        code.call(
            lattice.draw_bonds,
            RNG,
            bonds,
            variable,
            columns,
            probability,
            Buffer(n // 4 + 1, np.uint64),
        )
        code.call(lattice.find_clusters, root, bonds, columns, grid.periodic, pending)
        field = np.empty(0) if grid.field.value == ZERO else grid.write_field(code)
        code.call(
            lattice.redraw_clusters,
            RNG,
            STATUS,
            variable,
            root,
            field,
            Buffer(n),
            Buffer(n // 8 + 1, np.uint64),
        )
