"""PyMC's own step methods, run between compiled stretches."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
from pymc.step_methods import BlockedStep

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer, Callback, Memory
from custom_steps.compiler.source import TUNING
from custom_steps.steps import points
from custom_steps.steps.base import Step, Variables
from custom_steps.structure.model import Structure

_copying = threading.Lock()


class ForeignStep(Step):
    """Wraps one of PyMC's steps. Each chain gets its own copy."""

    def __init__(self, method: BlockedStep, model: pm.Model) -> None:
        super().__init__(method.vars, model)
        self.method = method

    @property
    def method_type(self) -> Any:
        return self.method

    @property
    def kind(self) -> str:
        return type(self.method).__name__ if "method" in vars(self) else "a step of PyMC's"

    @property
    def statistic_types(self) -> dict[str, Any]:
        # Clock readings would make one seed give different traces.
        declared = self.method_type.stats_dtypes_shapes.items()
        return {
            name: dtype
            for name, (dtype, shape) in declared
            if shape == []
            and np.dtype(dtype).kind in "bif"
            and "counter" not in name
            and "time" not in name
        }

    @property
    def statistics(self) -> list[str]:  # type: ignore[override]
        return list(self.statistic_types)

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        def bind(memory: Memory) -> Callable[[int], None]:
            views = points.point_views(structure, structure.variables, memory)
            dtypes = {value.name: value.dtype for value in self.model.value_vars}
            own, reported, names = (
                [value.name for value in self.vars],
                memory[report],
                self.statistics,
            )
            with _copying:
                method = cloudpickle.loads(cloudpickle.dumps(self.method))
            method.setup_chain(memory.generator.spawn(1)[0], memory.tune, memory.draws)
            memory.stateful.append(method)

            def run(tuning: int) -> None:
                if not tuning:
                    method.stop_tuning()
                point, (stats,) = method.step(
                    {key: x.astype(dtypes[key]) for key, x in views.items()}
                )
                for key in own:
                    views[key][...] = point[key]
                reported[:] = [stats.get(name, np.nan) for name in names]

            return run

        points.encode(code, structure, structure.variables)
        code.run(Callback(bind, tuple(structure.variables.values())), TUNING)
        points.decode(code, structure, points.with_dependents(structure, self.names))


class NUTS(ForeignStep):
    """PyMC's NUTS, compiled only once it is to run."""

    method_type = pm.NUTS
    kind = "NUTS"

    def __init__(self, variables: Variables, model: pm.Model | None = None) -> None:
        Step.__init__(self, variables, model)

    @cached_property
    def method(self) -> BlockedStep:  # type: ignore[override]
        with self.model:
            return pm.NUTS(self.vars)
