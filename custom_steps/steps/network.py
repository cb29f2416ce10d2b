"""Joint moves of discrete variables."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Buffer
from custom_steps.compiler.source import LONGEST_LITERAL
from custom_steps.kernels import discrete, loop, metropolis, network
from custom_steps.steps.base import Step
from custom_steps.steps.targets import Block
from custom_steps.structure.factors import Declined
from custom_steps.structure.model import Structure
from custom_steps.structure.networks import Network
from custom_steps.symbolic.expressions import Axis, Const, Variable


class JointDiscrete(Step):
    """Draw discrete variables together from their joint conditional, by variable elimination.

    No deterministic or zero-probability link can trap it.
    """

    conditional = "exact, by elimination"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        net = network_of(structure, self.variables(structure))
        if not net.counts:
            return
        logs, schedule = _write_tables(code, net), net.schedule()
        integers = (
            net.segments(),
            schedule.buckets,
            schedule.inputs,
            schedule.scopes,
            schedule.patterns,
        )
        arrays = (np.array(x, dtype=np.uint32).ravel() for x in integers)
        chosen, (width, *others) = Buffer(len(net.counts), np.int64), set(net.counts)
        literal = "0" if others or width > LONGEST_LITERAL else str(width)
        code.run(
            kernel_routine(
                network.draw,
                RNG,
                STATUS,
                chosen,
                logs,
                Buffer(schedule.size),
                *arrays,
                f"int64({literal})",
            )
        )
        for variable, nodes in net.nodes.items():
            if nodes.elements.size:
                with code.loop(axis := Axis(nodes.elements.size)) as i:
                    index = f"{code.pointer(chosen)}[{code.argument(nodes.first)} + {i}]"
                    element = code.position(Const(nodes.elements, [axis]))
                    code.store(variable, element, f"{code.value(Const(nodes.values[0]))} + {index}")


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


def _write_tables(code: Code, net: Network) -> Buffer:
    logs, barriers = Buffer(net.size), net.barriers()
    code.run(kernel_routine(loop.copy, logs, barriers))
    for table in net.own:
        start = Const(net.own_starts[table.nodes[:, 0]], [table.rows])
        with code.loop(table.rows), code.loop(table.axes[0]) as k:
            code.accumulate(logs, f"{code.position(start)} + {k}", code.value(table.value))
    for table, offset in net.joint.items():
        with code.loops(table.loops):
            code.store(logs, code.flat_index(table.loops, offset), code.value(table.value))
    return logs


class Exchange(Step):
    """Metropolis moves of units between elements, for integers whose sum is constrained."""

    statistics = ("accept",)
    conditional = "keeps the sum"

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        block, accepted = Block(self.variables(structure), structure.factors), Buffer(1)
        density, count = block.enter(code), code.let("0.0")
        with code.block(f"for _ in range({code.count(block.size)})"):
            code.call(discrete.propose_exchange, RNG, block.proposal, block.position)
            code.call(
                metropolis.accept_block,
                RNG,
                STATUS,
                density,
                "0",
                block.position,
                block.proposal,
                accepted,
            )
            code.line(f"{count} += {code.pointer(accepted)}[0]")
        code.store(report, "0", f"{count} / {code.count(block.size)}")
