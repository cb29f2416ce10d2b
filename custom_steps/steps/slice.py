"""Slice sampling."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Routine
from custom_steps.compiler.source import ELEMENT, TUNING, VALUE
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import laplace, leaps, loop, metropolis, slicing
from custom_steps.steps import points, targets
from custom_steps.steps.base import Step
from custom_steps.steps.prior_proposals import write_prior_proposals
from custom_steps.structure import factors as fac
from custom_steps.structure.factors import Factor
from custom_steps.structure.model import Structure
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Variable

_LEAST_SUCCESS = 0.2


class Slice(Step):
    """Slice-sample each element in turn (Neal, 2003). It needs no tuning constant.

    It serves real and integer variables. One with a bound is sliced on the log or logit scale, so
    that its order of magnitude need not be known. One with point masses, such as a censored
    one, also gets proposals from its prior.

    Parameters
    ----------
    variables
        A free variable, or a list of them.
    """

    knows_atoms = True

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        graphs, own = structure.graphs, self.variables(structure)
        with_atoms = [x for x in own if x.name in (*graphs.atoms, *graphs.hidden_atoms)]
        smooth = [x for x in own if x not in with_atoms]
        _write_each(code, structure, smooth)
        for variable in with_atoms:
            _write_around_atoms(code, structure, variable)


def _write_each(code: Code, structure: Structure, own: Sequence[Variable]) -> None:
    with targets.free_coordinates(code, structure, own, structure.factors) as (variables, factors):
        for variable in variables:
            write_slices(code, variable, factors)
    for x in own:
        if structure.graphs.is_circular(x.name):
            _write_reflections(code, x, structure.factors)


def _write_reflections(code: Code, x: Variable, factors: Sequence[Factor]) -> None:
    """Propose -x for each angle, which joins the two ends of its range."""
    proposal, log_ratio, accepted = (Buffer(x.size) for _ in range(3))
    angles = Tensor.reading(x, x.shape).flat
    code.fill(proposal, replace(angles, value=alg.negate(angles.value)))
    routines = targets.site_routines(code, x, factors)
    code.call(metropolis.accept_sites, RNG, STATUS, *routines, x, proposal, log_ratio, accepted)


@contextmanager
def or_slices(
    code: Code, structure: Structure, own: Sequence[Variable], report: Buffer, success: str
) -> Iterator[None]:
    """A block for a move that needs gradients. Slices take over if tuning finds that it fails.

    `success` is source for whether the move has just worked. Its `report` then holds zeros.
    """
    rate, slices = Buffer(1, initial=1.0), Code()
    has_failed = code.let(f"{code.pointer(rate)}[0] < {_LEAST_SUCCESS}")
    with code.block(f"if not {has_failed}", writes=structure.variables.values()):
        yield
        with code.block(f"if {TUNING}"):
            code.call(metropolis.track_rate, rate, f"float64({success})")
    _write_each(slices, structure, own)
    with code.block("else"):
        code.call(loop.copy, report, np.zeros(report.size))
        code.run(slices.routine(seldom=True), TUNING)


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
    usual, density = targets.site_routines(code, x, [*structure.factors, *elsewhere])
    prepare.run(usual, ELEMENT)
    prepare.bind(at_atom.axis, ELEMENT)
    slice_along(code, x, prepare.routine(prepare.value(at_atom.value)), density)
    write_prior_proposals(code, structure, [x])


class BlockSlice(Step):
    """Slice along directions that make a few correlated variables independent.

    The directions come from their covariance on the unconstrained scale, learnt during tuning
    (Tibbits, Groendyke, Haran and Liechty, 2014). Where independent proposals with that covariance
    are often accepted, they take over most of the work.
    """

    conditional = "learnt directions"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        own = self.variables(structure)
        write_block_slices(code, structure, own, structure.factors, alone=True)


def write_block_slices(
    code: Code,
    structure: Structure,
    own: Sequence[Variable],
    factors: Sequence[Factor],
    remainder: Routine | None = None,
    *,
    alone: bool = False,
) -> None:
    """`remainder` gives any part of the log density that is not in the factors.

    The move is `alone` if it is not a collapsed one, and must then search for other modes itself.
    """
    with targets.free_coordinates(code, structure, own, factors, unbounded=True) as (
        variables,
        charted,
    ):
        block = targets.Block(variables, charted)
        density = block.enter(code)
        if remainder is not None:
            density = _with_remainder(structure, own, density, remainder)
        code.run(_explore(block, density, alone), TUNING)
    # Without a transform, only these slices can reach mass that lies very near a bound.
    for x in own:
        if alone and x.packing and not structure.has_chart(x.name):
            write_slices(code, x, factors)


def _with_remainder(
    structure: Structure, own: Sequence[Variable], density: Routine, remainder: Routine
) -> Routine:
    code = Code()
    value = code.let(code.result(density, ELEMENT))
    with code.block(f"if {ELEMENT} == {metropolis.STORE_ONLY} or not {value} > -math.inf"):
        code.line(f"return {value}")
    points.decode(code, structure, [variable.name for variable in own])
    return code.routine(f"{value} + {code.result(remainder)}")


def _explore(block: targets.Block, density: Routine, alone: bool) -> Routine:
    n, ellipse = block.size, targets.Ellipse(block)
    origin, prepare, along, code = Buffer(n), Code(), Code(), Code()
    prepare.call(loop.copy, origin, block.position)
    along.call(slicing.move_along, block.position, origin, ellipse.factor, ELEMENT, VALUE)
    arrays = density, block.position, ellipse.centre, ellipse.factor
    record, work = Buffer(3, initial=leaps.NO_RECORD), Buffer(3 * n * (n + 1))
    with code.block(f"if {TUNING} and {code.invocation(leaps.needs_a_fit, record)}"):
        fit = kernel_routine(laplace.fit, RNG, *arrays, work, seldom=True)
        with code.block(f"if {code.result(fit)}"):
            code.call(leaps.trust_the_fit, record)
            ellipse.restart(code)
    leap = kernel_routine(leaps.leap, RNG, STATUS, *arrays, work, record, TUNING, alone)
    with code.block(f"if {code.result(leap, TUNING)}"):
        distance = Variable("distance", [n])
        slice_along(code, distance, prepare.routine(), along.routine(along.result(density)))
    with code.block(f"if {TUNING}"):
        code.line(ellipse.learn(code, "1.0"))
    return code.routine()


def write_slices(code: Code, variable: Variable, factors: Sequence[Factor]) -> None:
    slice_along(code, variable, *targets.site_routines(code, variable, factors))


def slice_along(code: Code, x: Variable, prepare: Routine, density: Routine) -> None:
    tuning = Buffer(x.size, initial=2.0), TUNING, Buffer(1, np.int64)
    arguments = RNG, STATUS, prepare, density, x, x.lower, x.upper, x.discrete, x.packing, *tuning
    code.run(kernel_routine(slicing.update_sites, *arguments), TUNING)
