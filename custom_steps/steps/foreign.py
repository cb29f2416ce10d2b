"""PyMC's own step methods, run between compiled stretches."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
from pymc.blocking import PointType
from pymc.exceptions import SamplingError
from pymc.step_methods import BlockedStep
from pymc.step_methods.arraystep import PopulationArrayStepShared
from pymc.step_methods.state import DataClassState

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer, Callback, Memory
from custom_steps.compiler.source import TUNING
from custom_steps.steps import points
from custom_steps.steps.base import Step, Variables
from custom_steps.steps.slice import or_slices
from custom_steps.structure.model import Structure

_copying = threading.Lock()
_ARVIZ_NAMES = {
    "model_logp": "lp",
    "mean_tree_accept": "acceptance_rate",
    "depth": "tree_depth",
    "tree_size": "n_steps",
}
_PYMC_NAMES = {ours: theirs for theirs, ours in _ARVIZ_NAMES.items()}


class Loan:
    """One chain's copy of a step. Copies are slow to make, so a finished chain hands its own on."""

    def __init__(self, method: BlockedStep, spares: list[BlockedStep]) -> None:
        self._method, self._spares = method, spares

    @property
    def sampling_state(self) -> DataClassState:
        if adaptation := getattr(self._method, "step_adapt", None):
            adaptation._tuned_stats.clear()  # It grows with every draw, and only feeds a warning.
        return self._method.sampling_state

    @sampling_state.setter
    def sampling_state(self, state: DataClassState) -> None:
        self._method.sampling_state = state

    def release(self) -> None:
        self._spares.append(self._method)


class ForeignStep(Step):
    """Wraps one of PyMC's steps. Each chain gets its own copy."""

    reads_graphs = True

    def __init__(self, method: BlockedStep, model: pm.Model) -> None:
        if isinstance(method, PopulationArrayStepShared):
            raise ValueError(f"{type(method).__name__} moves all chains together: use pm.sample")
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
        # Clock readings, and a count that is no part of a step's state, would make one seed give
        # different traces.
        declared = self.method_type.stats_dtypes_shapes.items()
        return {
            _ARVIZ_NAMES.get(name, name): dtype
            for name, (dtype, shape) in declared
            if shape == []
            and np.dtype(dtype).kind in "bif"
            and not any(word in name for word in ("counter", "time", "divergences"))
        }

    @property
    def statistics(self) -> list[str]:  # type: ignore[override]
        return list(self.statistic_types)

    @property
    def declares_state(self) -> bool:
        """Whether the step declares what its state is, as all of PyMC's do."""
        return "rng" in self.method_type._state_class.__dataclass_fields__

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        spares: list[BlockedStep] = []

        def bind(memory: Memory) -> Callable[[int], None]:
            views = points.point_views(structure, structure.variables, memory)
            dtypes = {value.name: value.dtype for value in self.model.value_vars}
            own, reported, names = (
                [value.name for value in self.vars],
                memory[report],
                self.statistics,
            )
            with _copying:
                if spares and self.declares_state:
                    method = spares.pop()
                    method.sampling_state = self.method.sampling_state
                else:
                    method = cloudpickle.loads(cloudpickle.dumps(self.method))
            if getattr(method, "tune", None) is False:  # An earlier pm.sample left it so.
                method.tune = True
            method.setup_chain(memory.generator.spawn(1)[0], memory.tune, memory.draws)
            memory.stateful.append(Loan(method, spares))

            was_tuning = True

            def run(tuning: int) -> None:
                nonlocal was_tuning
                # Only once, also over a restart: DEMetropolisZ drops some history at each call.
                if was_tuning and not tuning and getattr(method, "tune", True):
                    method.stop_tuning()
                was_tuning = bool(tuning)
                point, stats = self._take(
                    method, {k: x.astype(dtypes[k]) for k, x in views.items()}
                )
                for key in own:
                    views[key][...] = point[key]
                reported[:] = [stats.get(_PYMC_NAMES.get(name, name), np.nan) for name in names]

            return run

        points.encode(code, structure, structure.variables)
        code.run(Callback(bind, tuple(structure.variables.values())), TUNING)
        points.decode(code, structure, points.with_dependents(structure, self.names))

    def _take(self, method: BlockedStep, point: PointType) -> tuple[PointType, dict[str, Any]]:
        point, (stats,) = method.step(point)
        return point, stats


class NUTS(ForeignStep):
    """PyMC's NUTS, compiled only once it is to run."""

    method_type = pm.NUTS
    kind = "NUTS"

    def __init__(self, variables: Variables, model: pm.Model | None = None) -> None:
        Step.__init__(self, variables, model)
        self.options: dict[str, Any] = {}

    def with_options(self, options: dict[str, Any]) -> NUTS:
        """A copy that passes more keywords to `pm.NUTS`."""
        other = copy.copy(self)
        other.options = self.options | options
        other.__dict__.pop("method", None)
        return other

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        diverging = f"{code.pointer(report)}[{self.statistics.index('diverging')}]"
        moved = f"{code.pointer(report)}[{self.statistics.index('index_in_trajectory')}] != 0"
        own, lp = (
            self.variables(structure),
            f"{code.pointer(report)}[{self.statistics.index('lp')}]",
        )
        with or_slices(code, structure, own, report, f"{moved} and not {diverging}"):
            super().write(code, structure, report)
        code.line(f"{lp} = {lp} or math.nan")  # Zero means that NUTS did not run.

    def _take(self, method: BlockedStep, point: PointType) -> tuple[PointType, dict[str, Any]]:
        try:
            return super()._take(method, point)
        except SamplingError:  # The gradient is not finite here.
            return point, dict.fromkeys(self.method_type.stats_dtypes_shapes, 0) | {"diverging": 1}

    @cached_property
    def method(self) -> BlockedStep:  # type: ignore[override]
        with self.model:
            return pm.NUTS(self.vars, **self.options)


class WholeModel(Step):
    """Stands for `pm.sample` in the plan of a model that we cannot read."""

    kind = "pm.sample"

    def __init__(self, model: pm.Model, methods: list[BlockedStep], reason: str) -> None:
        self.model, self.methods, self.note = model, methods, reason
        self.names, self.vars = [rv.name for rv in model.free_RVs], model.value_vars

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        raise NotImplementedError(self.note)
