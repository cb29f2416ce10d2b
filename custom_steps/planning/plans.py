"""The plan: a list of steps that prints as a table."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pandas as pd
import pymc as pm
from pymc.step_methods import BlockedStep, CompoundStep

from custom_steps.planning.planner import choose_steps
from custom_steps.steps.base import Step, as_list
from custom_steps.steps.foreign import ForeignStep, WholeModel
from custom_steps.structure.model import structure_of


class Plan(list[Step]):
    """Steps in the order in which they run. Edit it as any list, and pass it as `step=`."""

    def rows(self) -> list[dict[str, str]]:
        return [
            {
                "variables": ", ".join(step.names),
                "step": step.kind,
                "conditional": step.conditional,
                "note": step.note,
                "label": step.label,
            }
            for step in self
        ]

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            self.rows(), columns=["variables", "step", "conditional", "note", "label"]
        )

    def __repr__(self) -> str:
        table = self.table().drop(columns="label")
        cells = [list(table.columns), *table.to_numpy().tolist()]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            return self.table().drop(columns="label").to_html(index=False, justify="left")


def plan(model: pm.Model | None = None, step: Any = None) -> Plan:
    """The steps that `cs.sample` would run, and why.

    Parameters
    ----------
    model : optional
        By default, the model in whose context the call is made.
    step : optional
        Steps to keep, ours or PyMC's. They run first, and only other variables are given steps.
    """
    model = pm.modelcontext(model).root
    if not model.free_RVs:
        raise ValueError("the model has no free variables to sample")
    steps = [] if step is None else as_list(step)
    try:
        structure = structure_of(model)
    except NotImplementedError as reason:
        methods = [m for s in steps for m in (s.methods if isinstance(s, WholeModel) else [s])]
        return Plan([WholeModel(model, methods, str(reason))])
    given = list(flattened(steps, model))
    covered = tuple(sorted({name for s in given if not s.is_supplement for name in s.names}))
    chosen = structure.remember(("plan", covered), lambda: choose_steps(structure, covered))
    return Plan([*given, *chosen])


def flattened(steps: list[Any], model: pm.Model) -> Iterator[Step]:
    for step in steps:
        if isinstance(step, CompoundStep | list | tuple):
            yield from flattened(
                step.methods if isinstance(step, CompoundStep) else list(step), model
            )
        elif isinstance(step, Step):
            if step.model is not model:
                raise ValueError(f"{step!r} was built for another model")
            yield step
        elif isinstance(step, BlockedStep):
            yield ForeignStep(step, model)
        else:
            raise TypeError(f"step= takes step methods, such as cs.Slice(x), and not {step!r}")
