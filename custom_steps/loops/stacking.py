"""Rewrite many like graphs as one, whose first axis runs over them."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Join, MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor, indices_from_subtensor

from custom_steps.graphs import interpreter
from custom_steps.graphs.dependence import is_op
from custom_steps.loops.example import Example, Graphs, Unlike
from custom_steps.loops.families import FEWEST_MEMBERS
from custom_steps.loops.running import Turns
from custom_steps.symbolic.expressions import Array

_MOST_FORMS = 4  # A loop's first and last turns may differ from the rest.


class _Running(Unlike):
    """Each turn builds on the last, with no variable between them."""


class Stacker:
    """Writes a model's graphs anew, in the variables of a rolled model."""

    def __init__(self, example: Example) -> None:
        self._example = example
        self._places: dict[Variable, tuple[TensorVariable, int]] = {}
        self._copies: dict[Variable, Variable] = {}
        self._variables: set[Variable] = set()
        self._stacks: dict[Graphs, TensorVariable] = {}
        self._unfinished: set[Variable] = set()

    def roll(self, members: Sequence[Variable], array: TensorVariable) -> None:
        self._places |= {x: (array, k) for k, x in enumerate(members)}
        self._variables.update(members)

    def replace(self, variable: Variable, new: Variable) -> None:
        self._copies[variable] = new
        self._variables.add(variable)

    def copy(self, graph: Variable) -> Any:
        """One graph, in which a stack of members becomes a part of their array."""
        stack = [graph]
        while graph not in self._copies:
            x = stack[-1]
            if x in self._copies:
                stack.pop()
            elif x in self._places:
                array, k = self._places[x]
                self._copies[x] = array[k]
            elif x.owner is None:
                self._copies[x] = x
            elif (joined := self._joined(x)) is not None:
                self._copies[x] = joined
            elif missing := [y for y in x.owner.inputs if y not in self._copies]:
                stack += missing
            else:
                inputs = [self._copies[y] for y in x.owner.inputs]
                new = x.owner.clone_with_new_inputs(inputs, strict=False)
                self._copies.update(zip(x.owner.outputs, new.outputs, strict=True))
        return self._copies[graph]

    def _joined(self, graph: Variable) -> TensorVariable | None:
        node = graph.owner
        if not isinstance(node.op, MakeVector | Join) or len(node.inputs) < FEWEST_MEMBERS:
            return None
        parts = node.inputs
        with suppress(Unlike, RecursionError):
            whole, shape = self.batched(tuple(parts)), self._example.shape(parts[0])
            places = np.arange(len(parts) * math.prod(shape)).reshape(len(parts), *shape)
            (arranged,) = self._rearranged(node, dict(zip(parts, places, strict=True)))
            return whole.ravel()[arranged].astype(graph.dtype)
        return None

    def _rearranged(self, node: Apply, places: Mapping[Variable, Array]) -> list[Array]:
        """Where an operation that only moves elements about takes them from."""
        inputs = [places[x] if x in places else self._example[x] for x in node.inputs]
        return [np.asarray(x, np.int64) for x in interpreter.perform(node, inputs)]

    def batched(self, graphs: Graphs) -> TensorVariable:
        return pt.broadcast_to(self.stacked(graphs), (len(graphs), *self._example.shape(graphs[0])))

    def stacked(self, graphs: Graphs) -> TensorVariable:
        """The graphs along a first axis, which is left out if they are all the same."""
        if graphs not in self._stacks:
            if len(set(map(self._example.shape, graphs))) > 1:
                raise Unlike
            self._stacks[graphs] = self._by_form(graphs)
        return self._stacks[graphs]

    def flattened(self, graphs: Graphs, shapes: Sequence[tuple[int, ...]]) -> TensorVariable:
        """The graphs, broadcast to shapes that may differ, end to end."""
        example, node = self._example, graphs[0].owner

        def spread(arrays: Any) -> Array:
            return np.concatenate(
                [x.ravel() for x in map(np.broadcast_to, arrays, shapes, strict=True)]
            )

        if all(map(example.is_fixed, graphs)):
            return pt.as_tensor(spread(example[x] for x in graphs))
        if len(set(map(example.shape, graphs))) == 1:
            whole, shape = self.batched(graphs), (len(graphs), *example.shape(graphs[0]))
            return whole.ravel()[spread(np.arange(math.prod(shape)).reshape(shape))]
        if not all(
            x.owner and isinstance(node.op, Elemwise) and x.owner.op == node.op for x in graphs
        ):
            raise Unlike
        columns = zip(*(x.owner.inputs for x in graphs), strict=True)
        return node.op(*(self.flattened(column, shapes) for column in columns))

    def _by_form(self, graphs: Graphs) -> TensorVariable:
        forms = defaultdict(list)
        for k, x in enumerate(graphs):
            forms[self._form(x)].append(k)
        if len(forms) == 1:
            return self._alike(graphs)
        if len(forms) > _MOST_FORMS:
            raise Unlike
        parts = [self.batched(tuple(graphs[k] for k in places)) for places in forms.values()]
        return pt.concatenate(parts)[np.argsort(np.concatenate(list(forms.values())))]

    def _form(self, x: Variable) -> Hashable:
        if self._example.is_fixed(x):
            return "fixed"
        if x in self._variables:
            return self._places[x][0] if x in self._places else x
        if self._is_selection(x):
            return "selection", self._example.shape(x.owner.inputs[0])
        return x.owner.op, x.index, *map(self._example.shape, x.owner.inputs)

    def _is_selection(self, x: Variable) -> bool:
        is_indexing = isinstance(x.owner.op, Subtensor | AdvancedSubtensor)
        return is_indexing and all(map(self._example.is_fixed, x.owner.inputs[1:]))

    def _alike(self, graphs: Graphs) -> TensorVariable:
        first, example = graphs[0], self._example
        if example.is_fixed(first):
            values = np.stack([example[x] for x in graphs])
            return pt.as_tensor(values[0] if (values == values[0]).all() else values)
        if len(set(graphs)) == 1:
            return self.copy(first)
        if first in self._places:
            return self._places[first][0][np.array([self._places[x][1] for x in graphs])]
        if not self._unfinished.isdisjoint(graphs):
            raise _Running(*graphs)
        self._unfinished.update(graphs)
        try:
            return self._operation(graphs)
        except _Running as earlier:
            if set(graphs).isdisjoint(earlier.args):
                raise
            return Turns(graphs, self._is_given).scanned(self.stacked, self.copy)
        finally:
            self._unfinished.difference_update(graphs)

    def _is_given(self, x: Variable) -> bool:
        is_leaf = self._example.is_fixed(x) or x in self._variables
        return is_leaf or (self._is_selection(x) and self._is_given(x.owner.inputs[0]))

    def _operation(self, graphs: Graphs) -> TensorVariable:
        first, node = graphs[0], graphs[0].owner
        if self._is_selection(first):
            return self._selected(graphs)
        columns = list(zip(*(x.owner.inputs for x in graphs), strict=True))
        if isinstance(node.op, ScalarFromTensor | TensorFromScalar | SpecifyShape | TypeCastingOp):
            return self.stacked(columns[0])
        if isinstance(node.op, Subtensor | AdvancedSubtensor):
            return self._looked_up(node, columns)
        inputs = list(map(self.batched if isinstance(node.op, Join) else self.stacked, columns))
        if all(new.ndim == old.ndim for new, old in zip(inputs, node.inputs, strict=True)):
            return self.copy(first)
        cores = [
            x if x.ndim == old.ndim else old.type()
            for x, old in zip(inputs, node.inputs, strict=True)
        ]
        batches = {core: x for core, x in zip(cores, inputs, strict=True) if core is not x}
        result = vectorize_graph(node.op.make_node(*cores).outputs[first.index], batches)
        # PyTensor's last resort is a loop over the batch, which has no scalar form.
        loops = (x for x in ancestors([result], inputs) if x not in inputs and is_op(x, Blockwise))
        if not (isinstance(node.op, Blockwise) or all(is_op(x, Dot) for x in loops)):
            raise Unlike
        return result

    def _selected(self, graphs: Graphs) -> TensorVariable:
        wholes = tuple(x.owner.inputs[0] for x in graphs)
        whole, shape = self.stacked(wholes), self._example.shape(wholes[0])
        is_shared, places = whole.ndim == len(shape), np.arange(math.prod(shape)).reshape(shape)
        taken = [
            self._rearranged(x.owner, {source: places})[0] + (0 if is_shared else k * places.size)
            for k, (x, source) in enumerate(zip(graphs, wholes, strict=True))
        ]
        return whole.ravel()[np.stack(taken)]

    def _looked_up(self, node: Apply, columns: list[Graphs]) -> TensorVariable:
        """Indexing by random integers, as in `transitions[state]`."""
        index = list(indices_from_subtensor(columns[1:], node.op.idx_list))
        while index[-1] == slice(None):
            index.pop()
        if any(isinstance(entry, slice) or entry[0].type.dtype == "bool" for entry in index):
            raise Unlike
        ndim = max(len(self._example.shape(entry[0])) for entry in index)
        arrays = [self.batched(entry) for entry in index]
        arrays = [pt.expand_dims(x, tuple(range(1, 2 + ndim - x.ndim))) for x in arrays]
        if (table := self.stacked(columns[0])).ndim > node.inputs[0].ndim:
            arrays.insert(0, np.arange(len(columns[0])).reshape(-1, *[1] * ndim))
        return table[tuple(arrays)]
