"""Rough costs of updates, in rows of factors evaluated."""

from __future__ import annotations

from collections.abc import Sequence

from custom_steps.structure.factors import Factor, involving
from custom_steps.structure.incidence import reads_per_row
from custom_steps.symbolic.expressions import Computed, Read, Variable


def reads_per_sweep(variable: Variable, factors: Sequence[Factor]) -> int:
    """The rows evaluated when each element's conditional is evaluated once."""
    return int(sum(reads_per_row(f, [variable]).sum() for f in involving(factors, [variable])))


def slow_function(factors: Sequence[Factor], variables: Sequence[Variable]) -> str | None:
    """An array function that would run for every trial value of the variables, if there is one."""
    for factor in involving(factors, variables):
        for node in factor.value.walk():
            if isinstance(node, Read) and isinstance(source := node.source, Computed):
                large = source.function.kernel is None or source.size > 100
                if large and not source.variables.isdisjoint(variables):
                    return f"{source.function.name} in {factor.origin} has no scalar form"
    return None
