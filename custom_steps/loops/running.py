"""A value that each turn of a loop computes from the last turn's, as a `scan`."""

from collections.abc import Callable
from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import walk
from pytensor.tensor import TensorVariable

from custom_steps.loops.example import Graphs, Unlike

_MOST_IRREGULAR = 3  # The first turns, which read starting values in place of a last turn.


class Turns:
    """Each part of some graphs belongs to the first turn that needs it, unless it `is_given`."""

    def __init__(self, results: Graphs, is_given: Callable[[Variable], bool]) -> None:
        self._results, self._turn = results, dict[Variable, int]()

        def inputs(x: Variable) -> list[Variable]:
            return [] if x in self._turn or is_given(x) else x.owner.inputs

        for turn, result in enumerate(results):
            new = [x for x in walk([result], inputs) if inputs(x)]
            self._turn |= dict.fromkeys(new, turn)

    def scanned(
        self, stacked: Callable[[Graphs], TensorVariable], copy: Callable[[Variable], Any]
    ) -> TensorVariable:
        for first in range(1, _MOST_IRREGULAR + 1):
            if (found := self._one_turn(first)) is not None:
                break
        else:
            raise Unlike
        body, carried, given = found
        arrays = {column: stacked(column) for column in given}
        sequences = [column for column in given if arrays[column].ndim > column[0].ndim]
        shared = [column for column in given if column not in sequences]
        outputs = [*carried.values(), self._results[first:]]
        if any(column[0].dtype != "float64" for column in outputs):
            raise Unlike

        def turn(*arguments: TensorVariable) -> list[TensorVariable]:
            new = dict(zip([*sequences, *carried, *shared], arguments, strict=True))
            for column in body:
                node = column[0].owner.op.make_node(*(new[xs] for xs in _inputs(column)))
                new[column] = node.outputs[column[0].index]
            return [new[column] for column in outputs]

        *_, later = pytensor.scan(
            turn,
            sequences=[arrays[column] for column in sequences],
            outputs_info=[*(copy(column[0]) for column in carried), None],
            non_sequences=[arrays[column] for column in shared],
            n_steps=len(self._results) - first,
            return_updates=False,
        )
        return pt.concatenate([pt.stack(list(map(copy, self._results[:first]))), later])

    def _one_turn(
        self, first: int
    ) -> tuple[list[Graphs], dict[Graphs, Graphs], list[Graphs]] | None:
        """What the turns from `first` on compute, carry over and are given, if they are alike.

        A column holds the like parts of those turns. One that is carried maps to its next values.
        """
        body, earlier, given = dict[Graphs, None](), dict[Graphs, None](), dict[Graphs, None]()

        def visit(column: Graphs) -> bool:
            lags = {
                t - self._turn[x] if x in self._turn else None for t, x in enumerate(column, first)
            }
            if lags == {None} or len(set(column)) == 1:
                given[column] = None
            elif lags == {1}:
                earlier[column] = None
            elif column not in body:
                if (
                    lags != {0}
                    or len({(x.owner.op, x.index, len(x.owner.inputs)) for x in column}) > 1
                ):
                    return False
                if not all(map(visit, _inputs(column))):
                    return False
                body[column] = None
            return True

        if not visit(self._results[first:]):
            return None
        by_start = {column[:-1]: column for column in body}
        if not earlier or any(column[1:] not in by_start for column in earlier):
            return None
        return list(body), {column: by_start[column[1:]] for column in earlier}, list(given)


def _inputs(column: Graphs) -> list[Graphs]:
    return list(zip(*(x.owner.inputs for x in column), strict=True))
