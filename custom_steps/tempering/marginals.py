"""The likelihood without its labels, as factors."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from custom_steps.compiler.routines import Memory
from custom_steps.graphs.tensors import Tensor
from custom_steps.structure.factors import Declined, Factor, linked
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import (
    ZERO,
    Array,
    ArrayFunction,
    Axis,
    Computed,
    Read,
    Subroutine,
    Variable,
)
from custom_steps.symbolic.rewriting import Substitution
from custom_steps.updates import Labels, Network
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.exact.family import Exact

# A sum may cost this many evaluations of the density, as that of a chain with 20 states does.
_DEAREST = 200


def summable_labels(structure: Structure) -> Iterator[tuple[Exact, list[Factor]]]:
    """Linked arrays of labels whose other children are data: their conditional, and their sum."""
    graphs = structure.graphs
    arrays = [x for x in structure.variables.values() if x.discrete and x.size > 1]
    for group in linked([x for x in arrays if x.name not in graphs.lattices], structure.factors):
        conditional = Conditional.full(structure, group)
        children = {factor.origin for factor in conditional.factors} - {x.name for x in group}
        if children and children.isdisjoint(graphs.rvs):
            with suppress(Declined):
                yield _summed(conditional)


def _summed(conditional: Conditional) -> tuple[Exact, list[Factor]]:
    with suppress(Declined):
        if (labels := Labels.of(conditional)).is_whole:
            return labels, labels.marginal(())[0]  # A formula, which has a gradient.
    network = Network.of(conditional)
    if network.integral_operations > _DEAREST * (conditional.operations + conditional.size):
        raise Declined("the labels are too closely linked")
    return network, _by_elimination(conditional)


def _by_elimination(conditional: Conditional) -> list[Factor]:
    """The network's integral, as an array function of the other variables."""
    read = {x for factor in conditional.factors for x in factor.value.variables}
    others = (x for x in conditional.structure.variables.values() if x in read)
    arguments = {
        x: Variable(x.name, x.shape, x.lower, x.upper, discrete=x.discrete, simplex=x.simplex)
        for x in others
        if x not in conditional.variables
    }
    passed = Substitution(variables={x: partial(Read, own) for x, own in arguments.items()})
    factors = [replace(factor, value=passed(factor.value)) for factor in conditional.factors]
    network = Network(Conditional(conditional.structure, conditional.variables, factors))
    settled, integral = network.marginal(())
    back = Substitution(variables={own: partial(Read, x) for x, own in arguments.items()})
    marginal = [replace(factor, value=back(factor.value)) for factor in settled]
    if integral is None:
        return marginal
    code = Subroutine((*arguments.values(),), integral.log_integral, integral.integral_operations)
    function = ArrayFunction("a network's integral", partial(_compute, code), subroutine=code)
    total = Computed(function, [Tensor.reading(x, x.shape).flat for x in arguments], 1)
    return [*marginal, Factor(conditional.variables[0].name, Axis(1), Read(total, ZERO))]


def _compute(subroutine: Subroutine, *values: Array) -> Array:
    memory = Memory(0)
    for argument, value in zip(subroutine.arguments, values, strict=True):
        memory[argument][:] = np.ravel(value)
    return np.array([memory.link(subroutine.routine)()])
