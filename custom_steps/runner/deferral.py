"""Labels that are summed out and not stored need to be drawn only when some step reads them."""

from collections.abc import Collection, Sequence

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Routine
from custom_steps.planning.constants import RELIEVED_SHARE
from custom_steps.steps.step import Step
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import Variable
from custom_steps.updates.exact.family import Exact


def deferring(
    structure: Structure, steps: Sequence[Step], recorded: Collection[Variable]
) -> dict[Step, Exact]:
    """The steps that may put off the draw of their partners, each with their conditional."""
    found = {}
    for step in steps:
        target = step.update.target
        if (removed := target.removed(structure)) and not target.view.redrawn:
            partners = removed.conditional.variables
            if all(x.discrete and x.size > 1 and x not in recorded for x in partners):
                found[step] = removed
    return found


def step_routine(structure: Structure, step: Step, deferred: dict[Step, Exact]) -> Routine:
    """The step's routine, which first makes any draws that it needs and that were put off."""
    update, own, code = step.update, deferred.get(step), Code()
    read = set(update.body(structure)[0].variables()) if deferred else set()
    owing = [x for x in dict.fromkeys(deferred.values()) if read & set(x.conditional.variables)]
    for removed in owing:
        if removed is own:
            code.assign(removed.debt, "is_allowed", "1.0")
        else:
            removed.settle(code)
    before = code.routine() if owing else None
    if own is None or not update.schedule.on_trial:
        return update.routine(structure, before)
    # It is now that much cheaper, and the steps that it stands in for are dearer by a draw.
    share = max((1 - own.operations / update.operations(structure)) ** 2, RELIEVED_SHARE)
    schedule = update.schedule
    relieves = (*schedule.relieves, *schedule.spares)
    leaves = schedule.leaves * (share if own.is_whole else 1)  # Only they can leave a window.
    return update.routine(structure, before, relieves=relieves, leaves=leaves)
