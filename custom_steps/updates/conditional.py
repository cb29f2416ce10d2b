"""The density that a move must keep."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Routine
from custom_steps.compiler.source import ELEMENT, VALUE
from custom_steps.structure.differences import has_large_counts
from custom_steps.structure.factors import Declined, Density, Factor, involving
from custom_steps.structure.incidence import reads_per_row
from custom_steps.structure.model import Structure
from custom_steps.structure.sites import Site
from custom_steps.symbolic.expressions import Variable
from custom_steps.updates import coordinates, densities
from custom_steps.updates.operations import count


class Integral(Protocol):
    """A part of a log density that no factor can express, such as a log determinant."""

    conditional: Conditional  # Of the variables that it is over.

    @property
    def log_integral(self) -> Routine: ...
    @property
    def integral_operations(self) -> float: ...


@dataclass(frozen=True, eq=False)
class Conditional:
    """The density of some variables, given the rest: their `factors`, plus any `integral`."""

    structure: Structure
    variables: Sequence[Variable]
    factors: Sequence[Factor]
    integral: Integral | None = None
    is_full: bool = False  # Whether it is the model's own conditional, as it stands.
    is_relative: bool = False  # Whether the variable is a displacement, which starts at zero.
    charted: Sequence[str] = ()  # The variables that it holds as coordinates.

    @staticmethod
    def full(structure: Structure, variables: Sequence[Variable]) -> Conditional:
        return structure.remember(
            ("full", *variables),
            lambda: Conditional(structure, variables, structure.blanket(*variables), is_full=True),
        )

    def of(self, *variables: Variable) -> Conditional:
        """The same density, for some of its variables alone."""
        if self.is_full:
            return Conditional.full(self.structure, variables)
        return replace(self, variables=variables, factors=involving(self.factors, variables))

    def __str__(self) -> str:
        return ", ".join(x.name for x in self.variables)

    @property
    def size(self) -> int:
        return sum(x.size for x in self.variables)

    @property
    def variable(self) -> Variable:
        if len(self.variables) > 1:
            raise Declined(f"this move takes one variable, not {self}")
        return self.variables[0]

    @cached_property
    def site(self) -> Site:
        x = self.variable
        return self.structure.site(x) if self.is_full else Site(x, self.factors)

    @property
    def is_closed(self) -> bool:
        """Whether no other variable enters the factors, which then never change."""
        parts = [self, self.integral.conditional] if self.integral else [self]
        own = {x for part in parts for x in part.variables}
        own |= {self.structure.variables[name] for name in self.charted}
        values = [factor.value for part in parts for factor in part.factors]
        return all(x.variables <= own and not has_large_counts(x) for x in values)

    def require_factors(self) -> None:
        if self.integral is not None:
            raise Declined(f"the density of {self} holds an integral that has no formula")

    @contextmanager
    def freed(self, code: Code, *, unbounded: bool = False) -> Iterator[Conditional]:
        """The density in coordinates that can be moved one at a time, while `code` is to do so.

        A simplex and its like are replaced by PyMC's coordinates for them. With `unbounded`, so is
        every variable that has a transform.
        """
        s, names = self.structure, [] if self.is_relative else [x.name for x in self.variables]
        charted = [n for n in coordinates.transformed(s, names) if unbounded or s.is_curved(n)]
        for x in (x for x in self.variables if x.simplex and x.name not in charted):
            raise Declined(f"{x.name} needs its simplex transform to be moved by this step")
        free = [s.chart(x.name).coordinates if x.name in charted else x for x in self.variables]
        factors = involving(s.charted(charted, list(self.factors)), free)
        coordinates.encode(code, s, charted)
        yield replace(self, variables=free, factors=factors, is_full=False, charted=charted)
        coordinates.decode(code, s, charted)

    def site_routines(self, code: Code, x: Variable, *others: Variable) -> tuple[Routine, Routine]:
        """`prepare` and `density` for a pass over the elements of `x`, which `code` is to make.

        Only `x` and the `others` may change during the pass.
        """
        if self.integral is None:
            return densities.site_routines(code, x, self.factors, others)
        density = Density.of(involving(self.factors, [x]))
        routine = densities.finish(densities.start_site_density(x), density)
        return Code().routine(), self.with_integral(routine)

    def with_integral(self, density: Routine, unless_element: int = -1) -> Routine:
        if self.integral is None:
            return density
        code = Code()
        value = code.call("call", density, ELEMENT, VALUE)
        with code.block(f"if {ELEMENT} == {unless_element} or not {value} > -math.inf"):
            code.line(f"return {value}")
        coordinates.decode(code, self.structure, self.charted)
        return code.routine(f"{value} + {code.result(self.integral.log_integral)}")

    @cached_property
    def operations(self) -> float:
        """Of one evaluation of the density."""
        own = count((factor.value for factor in self.factors), self.variables)
        return own + (self.integral.integral_operations if self.integral else 0)

    def site_operations(self, evaluations: float) -> float:
        """Of a pass that evaluates the density so often for each element in turn."""
        x, site = self.variable, self.site
        if self.integral is not None:
            return evaluations * x.size * self.operations
        rows = sum(count([f.value], [x]) * reads_per_row(f, [x]).mean() for f in site.residuals)
        return count(site.statistics.values()) + evaluations * (count(site.statistics) + rows)
