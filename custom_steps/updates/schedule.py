"""When an update runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from custom_steps.compiler.code import Code, in_turn, kernel_routine
from custom_steps.compiler.routines import LEDGER, RNG, Buffer, Bundle, Record, Routine
from custom_steps.compiler.source import TUNING
from custom_steps.kernels import loop, scheduling
from custom_steps.kernels.packing import POSITIVE
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import Variable

_MOST_WATCHED = 20  # Elements of each variable.


@dataclass(frozen=True)
class Schedule:
    """By default, an update runs in every pass.

    Parameters
    ----------
    share : float
        The chance that it runs in a pass.
    on_trial : bool
        Tuning then runs it in every pass if that gives more effective draws per operation. If not,
        it keeps any `share` below 1.
    cost : float
        For a trial: its operations, over those of a whole pass as the chain starts.
    """

    share: float = 1.0
    on_trial: bool = False
    cost: float = 0.5
    best_time: float = 1.0  # The fewest passes that it could need for an effective draw.
    # By running, it leaves some other updates, named by their labels, a share of their next turn.
    relieves: tuple[str, ...] = ()
    leaves: float = 0.0
    saving: float = 0.0  # The operations that this spares, in the units of `cost`.
    spares: tuple[str, ...] = ()  # Others that it can relieve if its partners need not be drawn.
    is_relieved: bool = False

    def __post_init__(self) -> None:
        if not (0 <= self.share <= 1 and self.cost >= 0):
            raise ValueError("a schedule needs a share between 0 and 1, and no negative cost")

    @property
    def is_always(self) -> bool:
        return self.share == 1 and not (self.on_trial or self.is_relieved)

    def around(
        self, body: Routine, report: Record, structure: Structure, label: str, own: list[Variable]
    ) -> Routine:
        """A routine that runs `body` when it is due. A trial watches the `own` variables."""
        code, turn = Code(), Record.of(scheduling.Turn(self.share, self.share == 1, self.cost))
        relief = _relief(structure, label if self.is_relieved else "")
        watch = Watch(own)
        if self.on_trial and self.share == 1:
            with code.block(f"if {TUNING}"):
                watch.show(code, scheduling.note_others)
        runs = code.call(scheduling.takes_turn, RNG, turn, relief)
        code.call(loop.copy, code.array(report), np.asarray(report.initial))
        with code.block(f"if {runs}"):
            code.run(body if self.share == 1 else body.lazily(), TUNING)
            code.assign(report, "ran", "1.0")
            if self.relieves:  # They share a coin, and so any draw of labels that they wait for.
                coin = code.call(scheduling.toss, RNG, self.leaves)
                for other in self.relieves:
                    code.store(_relief(structure, other), "0", coin)
        with code.block(f"if {TUNING}"):
            done = (code.field(report, name) for name in ("ran", "effort"))
            code.call(scheduling.charge, LEDGER, turn, *done)
            if self.on_trial:
                trial = scheduling.Trial(self.saving, self.share % 1, self.best_time)
                watch.show(code, scheduling.review, LEDGER, turn, Record.of(trial))
        return code.routine()


def _relief(structure: Structure, label: str) -> Buffer:
    return structure.remember(("relief", label), lambda: Buffer(1, initial=1.0))


def is_watchable(x: Variable) -> bool:
    """The elements of an array of labels change too seldom to tell of its mixing."""
    return x.size == 1 or (x.size > 1 and not x.discrete)


class Watch:
    """The first elements of some variables, by which tuning judges their mixing."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self._watched = list(filter(is_watchable, variables)) or variables
        kinds = [(x.lower[:_MOST_WATCHED] > 0) * (x.packing or POSITIVE) for x in self._watched]
        packings = np.concatenate(kinds).astype(np.int64)
        self._stored, n = Buffer(packings.size), packings.size
        self._all = Bundle.of_vectors(scheduling.Watch, n, stored=self._stored, packings=packings)

    def show(self, code: Code, kernel: Callable[..., None], *state: Record) -> None:
        counts = [min(x.size, _MOST_WATCHED) for x in self._watched]
        places = zip(np.cumsum([0, *counts]).tolist(), self._watched, counts, strict=False)
        code.run(in_turn([kernel_routine(loop.copy_first, self._stored, *x) for x in places]))
        code.run(kernel_routine(kernel, self._all, *state))
