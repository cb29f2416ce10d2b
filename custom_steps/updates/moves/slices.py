"""Slice sampling."""

from dataclasses import replace

import numpy as np

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Record, Routine
from custom_steps.compiler.source import ELEMENT, TUNING
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import metropolis, slicing
from custom_steps.structure import factors as fac
from custom_steps.structure.model import Structure
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Variable
from custom_steps.updates import densities
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.move import Move, Trait
from custom_steps.updates.moves.prior_proposals import write_prior_proposals
from custom_steps.updates.operations import TRIAL_VALUE

_EVALUATIONS = 6  # For each element.
_ONE_BY_ONE = 2  # An array's elements cannot share vector instructions.


class Slice(Move):
    """Slice-sample each element in turn (Neal, 2003)."""

    traits = Trait.KNOWS_ATOMS

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        graphs = conditional.structure.graphs
        for x in conditional.variables:
            if conditional.is_full and x.name in (*graphs.atoms, *graphs.hidden_atoms):
                _write_around_atoms(code, conditional.structure, x)
                continue
            with conditional.of(x).freed(code) as free:
                slice_along(code, free.variable, *free.site_routines(code, free.variable))
            if not conditional.is_relative and graphs.is_circular(x.name):
                _write_reflections(code, conditional, x)

    def operations(self, conditional: Conditional) -> float:
        return sum(
            (_ONE_BY_ONE if x.size > 1 else 1)
            * (
                conditional.of(x).site_operations(_EVALUATIONS)
                + _EVALUATIONS * TRIAL_VALUE * x.size
            )
            for x in conditional.variables
        )


def slice_along(code: Code, x: Variable, prepare: Routine, density: Routine) -> None:
    tuning = Buffer(x.size, initial=2.0), TUNING, Buffer(1, np.int64)
    arguments = RNG, STATUS, prepare, density, x, x.lower, x.upper, x.discrete, x.packing, *tuning
    code.run(kernel_routine(slicing.update_sites, *arguments), TUNING)


def _write_reflections(code: Code, conditional: Conditional, x: Variable) -> None:
    """Propose -x for each angle, which joins the two ends of its range."""
    proposal, log_ratio, accepted = (Buffer(x.size) for _ in range(3))
    angles = Tensor.reading(x, x.shape).flat
    code.fill(proposal, replace(angles, value=alg.negate(angles.value)))
    routines = conditional.site_routines(code, x)
    code.call(metropolis.accept_sites, RNG, STATUS, *routines, x, proposal, log_ratio, accepted)


def _write_around_atoms(code: Code, structure: Structure, x: Variable) -> None:
    """Slices move the elements that are at no point mass, and proposals pass to and from one."""
    graphs = structure.graphs
    test = graphs.atoms.get(x.name)
    if test is None or graphs.parents(test) != [x.name] or not graphs.is_generative(x.name):
        raise ValueError(
            f"{x.name} has point masses that no step can follow, as they are not fixed or its "
            "prior has no draws. Make it a Deterministic of a smooth variable, as in "
            "pm.math.maximum(latent, limit)"
        )
    at_atom, prepare = structure.lower(test).broadcast(x.shape).flat, Code()
    elsewhere = fac.require(x.name, replace(at_atom, value=alg.negation(at_atom.value)))
    usual, density = densities.site_routines(code, x, [*structure.factors, *elsewhere])
    prepare.run(usual, ELEMENT)
    prepare.bind(at_atom.axis, ELEMENT)
    slice_along(code, x, prepare.routine(prepare.value(at_atom.value)), density)
    write_prior_proposals(code, structure, [x])
