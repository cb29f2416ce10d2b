"""The plan: a list of steps that prints as a table."""

import itertools
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
import pymc as pm
from pymc.step_methods import BlockedStep, CompoundStep

from custom_steps.loops.rolling import rolled, source_of
from custom_steps.planning.candidates import Candidate
from custom_steps.planning.chooser import Rule, choose
from custom_steps.steps.foreign import Foreign, WholeModel
from custom_steps.steps.step import Step
from custom_steps.structure.model import Structure, structure_of
from custom_steps.updates.target import as_list

_COLUMNS = ["variables", "step", "conditional", "note"]
_WIDTH, _CELL_WIDTHS = 100, (24, 18, 30)  # The note takes what the other columns leave.
_MOST_NAMES = 12


class Plan(list[Step]):
    """Steps in the order in which they run. Edit it as any list, and pass it as `step=`."""

    def rows(self) -> list[dict[str, str]]:
        return list(map(_row, self))

    def table(self) -> pd.DataFrame:
        """A row for each step. Its `label` begins the names of its statistics."""
        return pd.DataFrame(self.rows(), columns=[*_COLUMNS, "label"])

    def _summary(self) -> list[list[str]]:
        """The same, with the variables that have like steps to themselves on one row."""
        groups: dict[tuple[Any, ...], list[str]] = {}
        for k, (step, row) in enumerate(zip(self, self.rows(), strict=True)):
            key = row["step"], row["conditional"], row["note"], k if len(step.names) > 1 else None
            groups.setdefault(key, []).append(_listed(step.update.target.variables))
        return [[_listed(names, "; "), *key[:-1]] for key, names in groups.items()]

    def __repr__(self) -> str:
        rows = [_COLUMNS, *self._summary()]
        widths = [
            min(most, max(len(row[k]) for row in rows)) for k, most in enumerate(_CELL_WIDTHS)
        ]
        widths.append(_WIDTH - sum(width + 2 for width in widths))
        cells = (map(textwrap.wrap, row, widths, strict=True) for row in rows)
        lines = (line for row in cells for line in itertools.zip_longest(*row, fillvalue=""))
        return "\n".join(
            "  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines
        )

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            table = pd.DataFrame(self._summary(), columns=_COLUMNS)
            return table.to_html(index=False, justify="left")


def _row(step: Step) -> dict[str, str]:
    target, schedule = step.update.target, step.update.schedule
    what = [getattr(step, "conditional", step.update.move.summary)]
    what += [f"without {_listed(target.partners)}"] if target.partners else []
    what += [f"along a {target.symmetry.__name__}"] if target.symmetry else []
    why = [getattr(step, "note", "")]
    if schedule.on_trial:
        why.append("if tuning finds it useful")
    elif schedule.share < 1:
        why.append(f"in {schedule.share:.0%} of passes")
    return {
        "variables": ", ".join(step.names),
        "step": step.kind,
        "conditional": ", ".join(filter(None, what)),
        "note": " ".join(filter(None, why)),
        "label": step.label,
    }


def _listed(names: Sequence[str], separator: str = ", ") -> str:
    more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
    return separator.join(names[:_MOST_NAMES]) + more


def plan(model: pm.Model | None = None, step: Any = None, rules: Sequence[Rule] = ()) -> Plan:
    """The steps that `cs.sample` would run, and why.

    Parameters
    ----------
    model : optional
        By default, the model in whose context the call is made.
    step : optional
        Steps to keep, ours or PyMC's. They run first, and only other variables are given steps.
    rules : list of functions, optional
        Further rules. Each takes a `cs.Survey`, and yields the candidates that it offers.
    """
    model = pm.modelcontext(model).root
    if not model.free_RVs:
        raise ValueError("the model has no free variables to sample")
    steps = [] if step is None else as_list(step)
    # A step or a rule of the user's own knows the variables only as they were declared.
    if not rules and all(map(_is_rolled, steps)) and (loops := rolled(model)):
        model = loops.model
    return plan_as_written(model, steps, as_list(rules))


def _is_rolled(step: Any) -> bool:
    return isinstance(step, Candidate) and source_of(step.model) is not None


def plan_as_written(model: pm.Model, steps: list[Any], rules: Sequence[Rule] = ()) -> Plan:
    """The plan for a model's own variables. It replaces steps that were chosen for arrays."""
    if not source_of(model):
        steps = [step for step in steps if not _is_rolled(step)]
    try:
        structure = structure_of(model)
    except NotImplementedError as reason:
        methods = [m for s in steps for m in (s.methods if isinstance(s, WholeModel) else [s])]
        return Plan([WholeModel(model, methods, str(reason))])
    given = list(flattened(steps, model))
    main = [step for step in given if _suffices(step)]
    covered = {name for step in main for name in step.names}
    if rules:  # They are the user's own, and may have changed since the last call.
        return Plan([*given, *choose(structure, covered, rules)])
    return Plan([*given, *automatic_steps(structure, covered)])


def automatic_steps(structure: Structure, covered: set[str]) -> list[Candidate]:
    return structure.remember(("plan", frozenset(covered)), lambda: choose(structure, covered, ()))


def _suffices(step: Step) -> bool:
    """Whether its variables can do without any other step."""
    if isinstance(step, Candidate):
        return not step.is_supplement
    return step.update.suffices(structure_of(step.model))


def flattened(steps: list[Any], model: pm.Model) -> Iterator[Step]:
    for step in steps:
        if isinstance(step, CompoundStep | list | tuple):
            yield from flattened(list(getattr(step, "methods", step)), model)
        elif isinstance(step, Step):
            if step.model is not model:
                raise ValueError(f"{step!r} was built for another model")
            yield step
        elif isinstance(step, BlockedStep):
            yield Step(step.vars, Foreign(step), model=model)
        else:
            raise TypeError(f"step= takes step methods, such as cs.Slice(x), and not {step!r}")
