"""Rank what a step makes of a posterior draw among other such draws."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from custom_steps.checking.ranks import RIVALS, rank_among
from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer, Memory, Routine
from custom_steps.compiler.source import ELEMENT
from custom_steps.graphs.tensors import Tensor
from custom_steps.references.sweeps import (
    CHAINS,
    CLOCK,
    TUNING_SWEEPS,
    Background,
    Sweeps,
    Untestable,
    reference,
)
from custom_steps.steps.step import Step
from custom_steps.structure.factors import Density
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import Array, Variable
from custom_steps.updates import densities

_PILOT_DRAWS = 500
_BATCH = _PILOT_DRAWS // (RIVALS + 3)  # The replicates at each state of the other variables.
_NEGLIGIBLE_CORRELATION = 0.1
_RETUNING_SWEEPS = 200
_MOST_UPDATES_IN_GAP = 5000  # Of single elements.
_MOST_SWEEPS_IN_GAP = 256
_MOST_ELEMENTS = 500  # Of a larger variable, evenly spaced ones are ranked.
_SETTLING = 8  # The control gives the reference so many gaps to undo the step's work.
_ADRIFT, _UNDERFLOWING = 1e50, 1e-290
_BLUR = 1e-13


class Broken(Exception):
    """The step made something that is no state of the model, or misses some that are."""


@dataclass(frozen=True)
class Statistic:
    variable: str | None  # The log density belongs to all of a step's variables.
    label: str


@dataclass(frozen=True)
class Ranks:
    """A row for each replicate, and a column for each statistic."""

    stepped: Array
    controls: Array  # The reference's own draws, from before and after the step.
    moved: Array  # Whether the step ever changed each statistic.
    travel: dict[str, float]  # For each element that moved, 1 - Spearman's rho of start and end.


class Experiment:
    """One step, and a reference for its variables while the others are held fixed."""

    def __init__(
        self, step: Step, whole: Structure, background: Background, rng: np.random.Generator
    ) -> None:
        structure = whole.without(step.update.target.view.ignored)
        self._background, self._rng, self._own = (
            background,
            rng,
            [structure.variables[name] for name in step.names],
        )
        self._memory = memory = Memory(rng.integers(2**63), TUNING_SWEEPS)
        self._size = sum(x.size for x in self._own)
        self.statistics = [Statistic(None, "the log density")]
        self.elements: list[tuple[str, bool]] = []  # Each one's label, and whether it is whole.
        self._variables = list(whole.variables.values())
        for x in self._own:
            places = (np.unravel_index(i, x.shape) for i in range(0, x.size, _stride(x)))
            labels = [f"{x.name}{list(map(int, place)) or ''}" for place in places]
            self.elements += [(label, x.discrete) for label in labels]
            labels += [f"the sum of {x.name}"] * (x.size > 1)
            self.statistics += [Statistic(x.name, label) for label in labels]
        record = self._write_record(structure)
        self._step = Sweeps(
            memory, [step.update.body(whole)[0]], [step.update.activity], Broken, record
        )
        self._standstill = Sweeps(memory, [Code().routine()], [""], Broken, record)
        self._reference = reference(memory, structure, step.names, record)
        self._tune()
        self._gap = self._find_gap()

    @property
    def updates_in_gap(self) -> int:
        return self._gap * max(self._size, 1)

    def ranks(self, replicates: int, transitions: int, confirming: bool) -> Ranks:
        """When `confirming`, draws are further apart, and there are controls."""
        stepped, controls, moved, distances = [], [], [], []
        for done in range(0, replicates, _BATCH):
            batch = self._batch(min(_BATCH, replicates - done), transitions, confirming)
            rivals, (start, end, *settled) = batch[:RIVALS], batch[RIVALS:]
            if not (end[:, 0] > -np.inf).all():
                raise Broken("it reached a state that the model does not allow")
            stepped.append(rank_among(end, rivals, self._rng))
            controls.append(
                np.hstack([rank_among(x, rivals, self._rng) for x in (start, *settled)])
            )
            moved.append(~np.isclose(start, end, rtol=100 * _BLUR, atol=0).all(0))
            distances.append(self._distances(len(start)))
        by_step, by_reference = np.sum(distances, axis=0)
        # The 1 keeps an element that seldom differs between draws from seeming slow by chance.
        shares = (1 + by_step) / (1 + by_reference)
        travel = {label: shares[i] for i, (label, _) in enumerate(self.elements) if by_step[i]}
        return Ranks(np.vstack(stepped), np.vstack(controls), np.any(moved, axis=0), travel)

    def reference_states(self, count: int) -> list[list[Array]]:
        """Independent draws of the step's variables, at a new state of the others."""
        self._begin()
        self._reference(_SETTLING * self._gap)
        states = []
        for _ in range(count):
            self._memory[CLOCK][1] = 0
            self._reference(self._gap)
            states.append([self._memory[x].copy() for x in self._variables])
        return states

    def path(self, state: list[Array], transitions: int) -> Array:
        """The `elements` at one of those states, and after each transition from there."""
        for x, value in zip(self._variables, state, strict=True):
            self._memory[x][:] = value
        self._memory[CLOCK][1] = 0
        self._standstill(1)
        self._step(1, times=min(transitions, _PILOT_DRAWS - 1))
        return self._recorded_elements()

    def _distances(self, replicates: int) -> Array:
        """The last batch's squared distances in rank, from starts to ends and to rivals."""
        values = self._recorded_elements()
        ranks = rankdata(values, axis=0) / len(values)
        stages = ranks.reshape(replicates, len(values) // replicates, -1).swapaxes(0, 1)
        squares = ((stages - stages[RIVALS]) ** 2).sum(1)
        return np.array([squares[RIVALS + 1], squares[:RIVALS].mean(0)])

    def _recorded_elements(self) -> Array:
        _, *parts = self._parts()
        return np.hstack([part[:, :: _stride(x)] for x, part in zip(self._own, parts, strict=True)])

    def _batch(self, replicates: int, transitions: int, confirming: bool) -> Array:
        """Statistics by stage, replicate and kind."""
        gap = self._gap * (4 if confirming else 2)
        self._begin()
        self._reference(_SETTLING * gap)
        self._memory[CLOCK][1] = 0
        values = [self._memory[x] for x in self._own]
        for _ in range(replicates):
            self._reference(gap, times=RIVALS + 1)
            start = [x.copy() for x in values]
            self._step(transitions)
            if confirming:
                self._reference(_SETTLING * gap)
            # What a wrong step did must not reach the next replicate.
            for x, value in zip(values, start, strict=True):
                x[:] = value
        return self._recorded().reshape(replicates, -1, len(self.statistics)).swapaxes(0, 1)

    def _write_record(self, structure: Structure) -> Routine:
        """A routine that writes the log density and the variables in a row of the records."""
        code, records = Code(), Buffer(_PILOT_DRAWS * (1 + self._size))
        self._records = self._memory[records].reshape(_PILOT_DRAWS, -1)
        density = densities.finish(Code(), Density.of(structure.blanket(*self._own)))
        row, offset = f"{ELEMENT} * {code.argument(1 + self._size)}", 1
        code.store(records, row, code.invocation("call", density, "0", "0.0"))
        for x in self._own:
            code.fill(records, Tensor.reading(x, x.shape).flat, f"{row} + {code.argument(offset)}")
            offset += x.size
        return code.routine()

    def _begin(self) -> None:
        # A conditional's shape may vary widely with the other variables, as in a funnel.
        self._background.place(self._memory)
        self._memory[CLOCK][1] = 0
        self._reference.retune(_RETUNING_SWEEPS)
        self._memory[CLOCK][1] = 0

    def _parts(self) -> list[Array]:
        """The records so far, of the log density and then of each variable."""
        rows = self._records[: self._memory[CLOCK][1]]
        return np.hsplit(rows, np.cumsum([1, *(x.size for x in self._own[:-1])]))

    def _recorded(self) -> Array:
        density, *parts = self._parts()
        if any(((part != 0) & (abs(part) < _UNDERFLOWING)).any() for part in parts):
            raise Untestable("its values are too near zero for floating point: try a firmer prior")

        def blurred(values: Array, size: Array) -> Array:
            # Otherwise a constant, such as a simplex's sum, would be ranked by its rounding error.
            return values + _BLUR * size * self._rng.standard_normal(values.shape)

        def columns() -> Iterator[Array]:
            for x, part in zip(self._own, parts, strict=True):
                yield blurred(part[:, :: _stride(x)], abs(part[:, :: _stride(x)]))
                if x.size > 1:
                    yield blurred(part.sum(1, keepdims=True), abs(part).sum(1, keepdims=True))

        return np.hstack([blurred(density, 1e6 + abs(np.nan_to_num(density))), *columns()])

    def _tune(self) -> None:
        for _ in range(TUNING_SWEEPS // 100):
            self._begin()
            self._step(100, tuning=True)

    def _find_gap(self) -> int:
        """The sweeps after which the reference has forgotten where it was."""
        most = np.clip(_MOST_UPDATES_IN_GAP // max(self._size, 1), 8, _MOST_SWEEPS_IN_GAP)
        gap = 1
        while (correlations := self._correlations(gap)).max() > _NEGLIGIBLE_CORRELATION:
            if 2 * gap > most:
                slowest = self.statistics[int(correlations.argmax())].label
                raise Untestable(
                    f"the reference mixes too slowly in {slowest}, or the posterior is improper: "
                    "test the step on a smaller model or on less data"
                )
            gap *= 2
        return gap

    def _correlations(self, gap: int) -> Array:
        def pilot() -> Array:
            self._begin()
            self._reference(gap, times=_PILOT_DRAWS)
            if (np.quantile(abs(self._records[:, 1:]), 0.1, axis=0) > _ADRIFT).any():
                raise Untestable("the reference drifts without end, so the posterior is improper")
            ranks = rankdata(self._recorded(), axis=0)
            return ranks - ranks.mean(0)

        x = np.array([pilot() for _ in range(CHAINS)])
        return abs((x[:, 1:] * x[:, :-1]).sum((0, 1))) / np.maximum((x**2).sum((0, 1)), 1)


def _stride(variable: Variable) -> int:
    return max(1, -(-variable.size // _MOST_ELEMENTS))
