"""Discrete variables that are linked, as in a hidden chain or a Bayesian network."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from custom_steps.compiler.code import Code, kernel_routine
from custom_steps.compiler.routines import RNG, STATUS, Argument, Buffer, Routine
from custom_steps.compiler.source import LONGEST_LITERAL
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import loop, network
from custom_steps.structure import networks
from custom_steps.structure.factors import Declined, Factor
from custom_steps.symbolic.expressions import Const, Flat, Variable
from custom_steps.updates import operations
from custom_steps.updates.conditional import Conditional, Integral
from custom_steps.updates.exact.family import Exact
from custom_steps.updates.move import Trait


class Network(Exact):
    """Variable elimination. No deterministic or zero-probability link can trap its draws."""

    draw_name, traits = "Elimination", Trait.MOVES_FREELY

    def __init__(self, conditional: Conditional) -> None:
        super().__init__(conditional)
        try:
            conditional.require_factors()
            if not all(x.discrete for x in conditional.variables):
                raise Declined("it is not discrete")
            self.graph = net = networks.Network(conditional.variables, conditional.factors)
        except Declined as reason:
            raise Declined(f"no exact joint draw of {conditional}: {reason}") from None
        tables = [table.value for table in (*net.own, *(x.distinct() for x in net.joint))]
        self.integral_operations = operations.count(tables) + 8 * net.size + 4 * net.operations
        self.operations = self.integral_operations + 5 * net.counts.sum()

    @cached_property
    def _elimination(self) -> _Elimination:
        return _Elimination(self.graph)

    def draw(self, code: Code) -> None:
        if self.graph.counts.size:
            self._elimination.draw(code)

    def marginal(self, others: Sequence[Variable]) -> tuple[list[Factor], Integral | None]:
        return self.graph.settled(), self if self.graph.counts.size else None

    def ordinate(self, code: Code) -> list[Flat]:
        """At a draw. An element that has only one value is sure to have it."""
        net = self.graph
        chances = Variable("log chances", [net.counts.size + 1])  # The last stays at 0.
        if net.counts.size:
            self._elimination.draw(code, chances)
        shares = []
        for x, nodes in net.nodes.items():
            places = np.full(x.size, net.counts.size)
            if nodes.elements.size:
                places[nodes.elements] = net.slots()[nodes.first :][: nodes.elements.size]
            shares.append(Tensor.reading(chances, chances.shape).rearranged(places).flat)
        return shares

    @property
    def log_integral(self) -> Routine:
        return self._elimination.integral


class _Elimination:
    """Writes the numerical work on a network. `integral` returns the log of its total weight."""

    def __init__(self, net: networks.Network) -> None:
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
            in_logs = kernel_routine(network.sum_out_in_logs, *arrays).lazily()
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

    def draw(self, code: Code, log_chances: Variable | None = None) -> None:
        slots = self._net.slots()
        chosen, words = Buffer(slots.size, np.uint32), Buffer(slots.size, np.uint64)
        arrays = chosen, words, self._work, self._buckets, self._scopes
        code.run(self.integral)
        code.run(kernel_routine(network.draw_back, RNG, STATUS, *arrays, self._width))
        if log_chances:
            code.run(kernel_routine(network.log_chances, log_chances, chosen, *arrays[2:]))
        for variable, nodes in self._net.nodes.items():
            places = nodes.elements, slots[nodes.first :][: nodes.elements.size]
            indices = (x.astype(np.uint32) for x in places)
            lowest = float(nodes.values[0])
            code.run(kernel_routine(network.place, variable, *indices, chosen, lowest))
