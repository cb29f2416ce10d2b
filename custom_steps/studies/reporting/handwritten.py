"""The steps of a run that hold a user's own code, and so are for ``cs.check`` to test."""

from collections import Counter
from typing import Any, NamedTuple

import custom_steps as cs
from custom_steps.diagnostics import what_ran

from .run import Run

FUNCTION = "FunctionStep"


class Handwritten(NamedTuple):
    """A step that ran. `step` is None if it is not at hand."""

    name: str
    step: cs.Step | None
    is_alone: bool  # whether it is known that no other step moves its variables


def handwritten_steps(run: Run, given: Any = None) -> list[Handwritten]:
    """List those among the `given` steps, or else those that the trace names.

    A model remembers the handwritten steps that were built for it, so a name is usually enough.
    """
    if given is not None:
        plan = [step for step in cs.plan(run.model, given) if step.may_run]
        moves = Counter(name for step in plan for name in step.names)
        return [
            Handwritten(repr(step), step, all(moves[name] == 1 for name in step.names))
            for step in plan
            if step.is_handwritten
        ]
    built = [] if run.model is None else cs.Step.handwritten_for(run.model)
    if "plan" in run.trace["posterior"].attrs:
        return _in_plan(run, built)
    # In a trace from pm.sample, each such step leaves a statistic.
    stats: Any = run.trace.children.get("sample_stats", {})
    labels = [name.removesuffix("_ran") for name in stats if name.endswith("_ran")]
    steps = {label: [step for step in built if step.label == label] for label in labels}
    return [
        Handwritten(repr(like[0]) if like else label, like[0] if len(like) == 1 else None, False)
        for label, like in steps.items()
        if like or label.startswith(FUNCTION)
    ]


def _in_plan(run: Run, built: list[cs.Step]) -> list[Handwritten]:
    plan = what_ran(run.trace)
    if not (times := plan.filter(like="chain ")).empty:
        plan = plan[times.any(axis="columns")]
    moves = Counter(name for names in plan["variables"] for name in names.split(", "))
    found = []
    for _, rows in plan.groupby(["label", "conditional"], sort=False):
        row = rows.iloc[0]
        like = [step for step in built if step.label == row["label"]]
        if row["step"] == FUNCTION:
            like = [step for step in like if step.update.move.summary == row["conditional"]]
        elif not like:
            continue
        name = f"{row['step']}({row['variables']})"
        is_alone = all(moves[variable] == 1 for variable in row["variables"].split(", "))
        # With more namesakes than ran, a sound one might be tested in place of a faulty one.
        at_hand = like if 0 < len(like) <= len(rows) else [None]
        found += [Handwritten(name, step, is_alone) for step in at_hand]
    return found
