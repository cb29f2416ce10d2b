"""Joint moves of discrete variables."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Argument, Buffer
from custom_steps.compiler.source import LONGEST_LITERAL, TUNING
from custom_steps.kernels import discrete, loop, network
from custom_steps.steps.base import Step
from custom_steps.steps.targets import Block
from custom_steps.structure.factors import Declined, Factor
from custom_steps.structure.incidence import pattern_of, reads_per_row
from custom_steps.structure.model import Structure
from custom_steps.structure.networks import Network
from custom_steps.symbolic.expressions import Array, Const, Variable


class JointDiscrete(Step):
    """Draw discrete variables together from their joint conditional, by variable elimination.

    No deterministic or zero-probability link can trap it.
    """

    conditional = "exact, by elimination"
    moves_freely = True

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        variables = self.variables(structure)
        if network_of(structure, variables).counts.size:
            elimination_of(structure, variables).draw(code)


class ForwardBackward(JointDiscrete):
    """Draw a whole `MarkovChain` at once: filter forwards, then sample backwards.

    It takes time linear in the chain's length, and does not underflow. The children may be of any
    family, and may depend on a few neighbouring states.

    Parameters
    ----------
    var
        A `MarkovChain`, or any finite discrete array whose elements are linked in chains or trees.
    """

    conditional = "the whole path"

    def __init__(self, var: TensorVariable, model: pm.Model | None = None) -> None:
        super().__init__([var], model)
        self.validate()


def network_of(structure: Structure, variables: Sequence[Variable]) -> Network:
    def derive() -> Network:
        try:
            if not all(variable.discrete for variable in variables):
                raise Declined("it is not discrete")
            return Network(variables, structure.factors)
        except Declined as reason:
            names = ", ".join(variable.name for variable in variables)
            raise Declined(f"no exact joint draw of {names}: {reason}") from None

    return structure.remember(("network", *variables), derive)


def elimination_of(structure: Structure, variables: Sequence[Variable]) -> Elimination:
    network = network_of(structure, variables)
    return structure.remember(("elimination", *variables), lambda: Elimination(network))


class Elimination:
    """Writes the numerical work on a network. `integral` returns the log of its total weight."""

    def __init__(self, net: Network) -> None:
        self._net, schedule, code = net, net.schedule(), Code()
        self._work, (width, *others) = Buffer(schedule.size), np.unique(net.counts)
        self._width = f"int64({0 if others or width > LONGEST_LITERAL else width})"
        starts, uses = net.segments()
        self._buckets, self._scopes, *integers = (
            np.array(x, dtype=np.uint32).ravel()
            for x in (
                *(schedule.buckets, schedule.scopes, schedule.inputs, schedule.patterns),
                *(net.own_entries(), starts),
            )
        )
        logs = self._write_tables(code)
        arrays: list[Argument] = [self._work, logs, self._buckets, *integers, uses]
        total = code.let(code.result(kernel_routine(network.sum_out, *arrays, self._width)))
        with code.block(f"if math.isnan({total})"):
            in_logs = kernel_routine(network.sum_out_in_logs, *arrays, seldom=True)
            code.line(f"{total} = {code.result(in_logs)}")
        self.integral = code.routine(total)

    def _write_tables(self, code: Code) -> Buffer:
        net, logs = self._net, Buffer(self._net.size)
        code.run(kernel_routine(loop.copy, logs, net.barriers()))
        for table in net.own:
            start = Const(net.own_starts[table.nodes[:, 0]], [table.rows])
            with code.loop(table.rows), code.loop(table.axes[0]) as k:
                code.accumulate(logs, f"{code.position(start)} + {k}", code.value(table.value))
        for whole, offset in net.joint.items():
            table = whole.distinct()
            with code.loops(axes := (table.rows, *table.axes)):
                code.store(logs, code.flat_index(axes, offset), code.value(table.value))
        return logs

    def draw(self, code: Code) -> None:
        slots = self._net.slots()
        chosen, words = Buffer(slots.size, np.uint32), Buffer(slots.size, np.uint64)
        arrays = chosen, words, self._work, self._buckets, self._scopes
        code.run(self.integral)
        code.run(kernel_routine(network.draw_back, RNG, STATUS, *arrays, self._width))
        for variable, nodes in self._net.nodes.items():
            places = nodes.elements, slots[nodes.first :][: nodes.elements.size]
            indices = (x.astype(np.uint32) for x in places)
            lowest = float(nodes.values[0])
            code.run(kernel_routine(network.place, variable, *indices, chosen, lowest))


class Exchange(Step):
    """Metropolis moves of units between elements, for integers whose sum is constrained."""

    statistics = ("accept",)
    conditional = "keeps the sum"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        own = self.variables(structure)
        block, accepted = Block(own, structure.factors), Buffer(1)
        density, count = block.enter(code), code.let("0.0")
        sizes, lower = Buffer(block.size, initial=1.0), np.concatenate([x.lower for x in own])
        arrays = block.proposal, block.position, sizes, _tied_groups(own, structure.factors)
        with code.block(f"if {TUNING}"):
            code.call(discrete.track_sizes, sizes, block.position, lower)
        with code.block(f"for i in range({code.count(block.size)})"):
            code.call(discrete.propose_exchange, RNG, *arrays, "i")
            block.accept(code, density, accepted)
            code.line(f"{count} += {code.pointer(accepted)}[0]")
        code.store(report, "0", f"{count} / {code.count(block.size)}")


def is_equation(factor: Factor, integers: Sequence[Variable]) -> bool:
    """Whether a constraint tests an equality of several of the integers' elements."""
    if not (factor.is_constraint and any(node.op == "eq" for node in factor.value.walk())):
        return False
    return bool(np.max(reads_per_row(factor, integers)) > 1)


def _tied_groups(variables: Sequence[Variable], factors: Sequence[Factor]) -> Array:
    """A number for each element, shared by those that equations tie together."""
    equations = [factor for factor in factors if is_equation(factor, variables)]
    reads = sparse.block_array([[pattern_of(f, x) for x in variables] for f in equations])
    graph = sparse.block_array([[None, reads.T], [reads, None]])
    return connected_components(graph, directed=False)[1][: reads.shape[1]].astype(np.int64)
