"""PyMC's own step methods, run between compiled stretches."""

import threading
from collections.abc import Callable, Mapping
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
from custom_steps.compiler.routines import Callback, Memory, Record
from custom_steps.compiler.source import TUNING
from custom_steps.steps import points
from custom_steps.steps.gradients import has_usable_gradient
from custom_steps.steps.step import Step
from custom_steps.structure.factors import Declined
from custom_steps.updates import Move, Schedule, Target, coordinates
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.move import Trait
from custom_steps.updates.operations import PYTHON_CALL
from custom_steps.updates.update import Update

_copying = threading.Lock()
_ARVIZ_NAMES = {
    "model_logp": "lp",
    "mean_tree_accept": "acceptance_rate",
    "depth": "tree_depth",
    "tree_size": "n_steps",
}
_NUTS_STEPS = 60  # Its gradients in a typical draw, in evaluations of the density.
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


class Foreign(Move):
    """Wraps one of PyMC's steps. Each chain gets its own copy."""

    traits = Trait.READS_GRAPHS | Trait.NEEDS_FULL_CONDITIONAL

    def __init__(self, method: BlockedStep) -> None:
        if isinstance(method, PopulationArrayStepShared):
            raise ValueError(f"{type(method).__name__} moves all chains together: use pm.sample")
        self._method = method
        self._declare(method)

    def _declare(self, kind: Any) -> None:
        # Clock readings, and a count that is no part of a step's state, would make one seed give
        # different traces.
        self.statistics = {
            _ARVIZ_NAMES.get(name, name): dtype
            for name, (dtype, shape) in kind.stats_dtypes_shapes.items()
            if shape == []
            and np.dtype(dtype).kind in "bif"
            and not any(word in name for word in ("counter", "time", "divergences"))
        }
        self.standard_statistics = list(self.statistics)
        self.declares_state = "rng" in kind._state_class.__dataclass_fields__  # All of PyMC's do.

    @property
    def name(self) -> str:
        return type(self._method).__name__

    @property
    def users_code(self) -> BlockedStep | None:
        method = vars(self).get("_method")
        return None if type(method).__module__.startswith("pymc.") else method

    def method(self, model: pm.Model, names: list[str]) -> BlockedStep:
        return self._method

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        structure, own = conditional.structure, [x.name for x in conditional.variables]
        model, spares = structure.graphs.model, list[BlockedStep]()

        def bind(memory: Memory) -> Callable[[int], None]:
            views = points.point_views(structure, structure.variables, memory)
            dtypes = {value.name: value.dtype for value in model.value_vars}
            with _copying:
                original = self.method(model, own)
                if spares and self.declares_state:
                    method = spares.pop()
                    method.sampling_state = original.sampling_state
                else:
                    method = cloudpickle.loads(cloudpickle.dumps(original))
            if getattr(method, "tune", None) is False:  # An earlier pm.sample left it so.
                method.tune = True
            method.setup_chain(memory.generator.spawn(1)[0], memory.tune, memory.draws)
            memory.stateful.append(Loan(method, spares))
            keys = [_PYMC_NAMES.get(name, name) for name in self.statistics]
            reported, was_tuning = memory[report][: len(keys)], True

            def run(tuning: int) -> None:
                nonlocal was_tuning
                # Only once, also over a restart: DEMetropolisZ drops some history at each call.
                if was_tuning and not tuning and getattr(method, "tune", True):
                    method.stop_tuning()
                was_tuning = bool(tuning)
                point, stats = self._take(
                    method, {k: x.astype(dtypes[k]) for k, x in views.items()}
                )
                for key in map(structure.graphs.point_name, own):
                    views[key][...] = point[key]
                reported[:] = [stats.get(key, np.nan) for key in keys]

            return run

        coordinates.encode(code, structure, structure.variables)
        code.run(Callback(bind, tuple(structure.variables.values())), TUNING)
        coordinates.decode(code, structure, points.with_dependents(structure, own))

    def _take(self, method: BlockedStep, point: PointType) -> tuple[PointType, dict[str, Any]]:
        point, (stats,) = method.step(point)
        return point, stats


class NUTS(Foreign):
    """PyMC's NUTS, for a gradient that we cannot write. It is compiled only once it is to run."""

    name, traits = "NUTS", Foreign.traits | Trait.NEEDS_GRADIENT

    def __init__(self, **options: Any) -> None:
        self.options = options
        self._declare(pm.NUTS)

    def with_nuts_options(self, options: Mapping[str, Any]) -> Move:
        return NUTS(**self.options | dict(options))

    def method(self, model: pm.Model, names: list[str]) -> BlockedStep:
        if "_method" not in vars(self):
            with model:
                self._method = pm.NUTS([model[name] for name in names], **self.options)
        return self._method

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        if not has_usable_gradient(conditional.structure, [x.name for x in conditional.variables]):
            raise Declined(f"PyMC has no finite gradient in {conditional}")
        super().write(code, conditional, report)

    def operations(self, conditional: Conditional) -> float:
        return _NUTS_STEPS * (conditional.operations + PYTHON_CALL)

    def _take(self, method: BlockedStep, point: PointType) -> tuple[PointType, dict[str, Any]]:
        try:
            return super()._take(method, point)
        except SamplingError:  # The gradient is not finite here.
            return point, dict.fromkeys(pm.NUTS.stats_dtypes_shapes, 0) | {"diverging": 1}


class WholeModel(Step):
    """Stands for `pm.sample` in the plan of a model that we cannot read."""

    kind = label = "pm.sample"

    def __init__(self, model: pm.Model, methods: list[BlockedStep], reason: str) -> None:
        self._model, self.methods, self.note = model, methods, reason
        self.names, self.vars = [rv.name for rv in model.free_RVs], model.value_vars
        self.update = Update(Target(self.names), NUTS(), Schedule())
