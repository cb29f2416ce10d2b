"""The routines that tempering adds to a plan: one set for the reference, one for all hot rungs."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from custom_steps.compiler.code import Code, in_turn, kernel_routine
from custom_steps.compiler.routines import STATUS, Argument, Buffer, Record, Routine
from custom_steps.compiler.source import TUNING
from custom_steps.kernels import tempering
from custom_steps.planning.candidates import Candidate
from custom_steps.planning.plans import automatic_steps
from custom_steps.steps.foreign import WholeModel
from custom_steps.steps.step import Step
from custom_steps.structure.factors import Declined, Density
from custom_steps.structure.model import Structure
from custom_steps.tempering.path import Path
from custom_steps.updates import LogitWalk
from custom_steps.updates.densities import finish
from custom_steps.updates.drawing import draw_from_priors
from custom_steps.updates.moves.function import Function
from custom_steps.updates.update import Update


class Tempering:
    """A rung keeps all its variables in the words of one `state`, so that two can be exchanged."""

    def __init__(self, structure: Structure, steps: Sequence[Step]) -> None:
        for step in steps:
            _require_whole_range(structure, step.update)
        path, variables = Path.of(structure), structure.variables
        sizes = (-(-x.size * np.dtype(x.dtype).itemsize // 8) for x in variables.values())
        ends = list(itertools.accumulate(sizes, initial=0))
        self.spans = dict(zip(variables, itertools.pairwise(ends), strict=True))
        self.state, self.spare = (Buffer(ends[-1], np.int64) for _ in range(2))
        self.tally, self.refusals = Record.of(tempering.Tally()), Buffer(1, np.int64)
        self.trade = kernel_routine(tempering.trade, self.state, self.spare)
        log_ratio = finish(Code(), Density.of(path.log_ratio))
        self.level = kernel_routine(tempering.level, STATUS, log_ratio)
        own = [step for step in steps if not isinstance(step, Candidate)]
        self.hot_updates = _updates_for(path.tempered, own, path.absent)
        self.visit_hot = self._visit(path.tempered, self.hot_updates)
        at_reference = _updates_for(path.reference, [], path.absent)
        self.visit_reference = self._visit(path.reference, at_reference)
        code = Code()
        for labels in path.labels:
            code.run(labels.redrawing)
        draw_from_priors(code, structure, path.barren)
        self.complete = code.routine()  # Draws the variables that hot rungs do without.

    def _visit(self, structure: Structure, updates: Sequence[Update]) -> Routine:
        def attempt(update: Update) -> Routine:
            written = (*update.target.moved, *update.target.view.redrawn)
            ends = [end for name in written for end in self.spans[name]]
            arrays = self.state, self.spare, min(ends), max(ends), self.refusals
            step = update.routine(structure)
            return kernel_routine(tempering.attempt, STATUS, step, *arrays, TUNING)

        return in_turn([*map(attempt, updates), self.level])

    def arguments(self) -> Iterator[Argument]:
        for routine in (self.visit_reference, self.visit_hot, self.complete):
            yield from routine.walk()


def require_readable(steps: Sequence[Step]) -> None:
    if isinstance(steps[0], WholeModel):
        raise ValueError(f"this model cannot be tempered: {steps[0].note}")


def _updates_for(structure: Structure, steps: Sequence[Step], absent: set[str]) -> list[Update]:
    """Those of the user's steps that apply to another density, and automatic ones for the rest."""
    twins = (replace(step.update) for step in steps if absent.isdisjoint(step.names))
    kept = [update for update in twins if _applies(update, structure)]
    moved = (update.target.moved for update in kept if update.suffices(structure))
    return [*kept, *(step.update for step in automatic_steps(structure, absent.union(*moved)))]


def _applies(update: Update, structure: Structure) -> bool:
    if isinstance(update.move, Function):  # Nothing tells it the temperature.
        return False
    try:
        update.body(structure)
    except Declined:
        return False
    return True


def _require_whole_range(structure: Structure, update: Update) -> None:
    if isinstance(move := update.move, LogitWalk):
        x = update.target.conditional(structure).variable
        if (np.ravel(move.lower) > x.lower).any() or (np.ravel(move.upper) < x.upper).any():
            raise ValueError(
                f"LogitWalk's bounds truncate {x.name}, and tempering would carry it past them. "
                "Put the bounds in the model, as with pm.Truncated"
            )
