"""An update as one of PyMC's step methods."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import pymc as pm
from pymc.blocking import PointType, StatsType
from pymc.step_methods import BlockedStep
from pytensor.tensor import TensorVariable

from custom_steps.audit import limits
from custom_steps.audit.arithmetic import audit_density
from custom_steps.audit.densities import OurDensity
from custom_steps.compiler.routines import Memory
from custom_steps.loops.rolling import source_of, up_to_date
from custom_steps.steps.handwritten import record_of, users_code
from custom_steps.steps.hints import hint_at_dist
from custom_steps.steps.points import PointAdapter
from custom_steps.structure.model import Structure, structure_of
from custom_steps.structure.states import State
from custom_steps.updates import Move, Schedule, Target
from custom_steps.updates.move import Trait
from custom_steps.updates.target import as_list
from custom_steps.updates.update import Update

type Variables = TensorVariable | Sequence[TensorVariable]

REMEDY = "Widen the proposal, or give the variable a second step"
_TURNS_WITHOUT_HELP = 200
_COMPILED_SHARE = 0.3  # Of a sweep's time in `pm.sample`, for a model of moderate size.
_AUDITED_DRAWS = frozenset(8**k for k in range(1, 20))

hint_at_dist()


class Step(BlockedStep):
    """A target, a move and a schedule, joined into a step for `cs.sample` or `pm.sample`.

    Parameters
    ----------
    target
        A free variable or a list of them, for their full conditional; or a `cs.Target`.
    move
        One of the moves in `cs.updates`, or a `cs.Move` of your own.
    schedule : cs.Schedule, optional
        By default, it runs in every pass.

    Raises
    ------
    ValueError
        If the move does not suit the target.

    Examples
    --------
    ::

        collapsed = cs.Target(scale).without(effects, cs.updates.Gaussian)
        cs.Step(collapsed, cs.updates.Slice(), cs.Schedule(share=0.5))
    """

    def __new__(cls, *_: Any, **__: Any) -> Self:
        # PyMC's version would split a step of several variables into a CompoundStep.
        return object.__new__(cls)

    def __init__(
        self,
        target: Variables | Target,
        move: Move,
        schedule: Schedule | None = None,
        *,
        model: pm.Model | None = None,
    ) -> None:
        model = pm.modelcontext(model).root
        if not isinstance(target, Target):
            target = Target([_free_variable(model, x) for x in as_list(target)])
        self._adopt(Update(target, move, Schedule() if schedule is None else schedule), model)
        self.update.body(structure_of(model))

    def _adopt(self, update: Update, model: pm.Model) -> None:
        self.update, self._model, self.names = update, model, list(update.target.moved)
        if not update.target.variables or len(set(self.names)) < len(self.names):
            raise ValueError(f"{self.kind} needs distinct variables to update, not {self.names}")
        rvs = (_free_variable(model, x) for x in self.names)
        self.vars = [model.rvs_to_values[rv] for rv in rvs]
        self._keys = {name: value.name for name, value in zip(self.names, self.vars, strict=True)}
        if (loops := source_of(model)) and (source := loops.source):
            self.vars = [source.rvs_to_values[source[x]] for x in loops.source_names(self.names)]
        self.tune = True
        self._adapter: PointAdapter | None = None
        if (code := users_code(update.move)) is not None:
            record_of(model)[self.label, id(code)] = self

    @staticmethod
    def handwritten_for(model: pm.Model) -> list[Step]:
        """The handwritten steps that have been built for a model."""
        return list(record_of(model).values())

    @property
    def is_handwritten(self) -> bool:
        """Whether it holds a user's own algorithm, which only `cs.check` can test."""
        return users_code(self.update.move) is not None

    @property
    def model(self) -> pm.Model:
        """The one that it works on. For a plan's steps, that has the user's loops as arrays."""
        return up_to_date(self._model)

    @property
    def may_run(self) -> bool:
        """False if its share is 0, and no trial can raise that."""
        return self.update.schedule.share > 0 or self.update.schedule.on_trial

    def missed(self, structure: Structure) -> dict[str, str]:
        """For each variable of which this step alone would miss a part, words for that part."""
        return {}

    def with_nuts_options(self, options: Mapping[str, Any]) -> Self:
        if (move := self.update.move.with_nuts_options(options)) is self.update.move:
            return self
        other = copy.copy(self)
        other.update = replace(self.update, move=move)
        return other

    @property
    def kind(self) -> str:
        return self.update.move.name

    @property
    def label(self) -> str:
        """What the names of its statistics begin with."""
        return self.update.label

    def __repr__(self) -> str:
        return f"{self.kind}({', '.join(self.names)})"

    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, Any]]:
        return (), {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_model": self.model, "_adapter": None, "_visited": []}

    @property
    def name(self) -> str:
        return self.kind

    @property
    def stats_dtypes(self) -> list[dict[str, Any]]:  # type: ignore[override]
        own = {name: dtype for name, (_, dtype) in self.update.statistics.items()}
        return [dict.fromkeys(self._signature, bool) | own]

    @property
    def _signature(self) -> dict[str, bool]:
        """A trace from `pm.sample` has no plan, so this tells a report that a user's code ran."""
        return {f"{self.label}_ran": True} if self.is_handwritten else {}

    @property
    def stats_dtypes_shapes(self) -> dict[str, Any]:  # type: ignore[override]
        return {name: (dtype, []) for name, dtype in self.stats_dtypes[0].items()}

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self.tune = tune > 0
        structure = structure_of(self.model)
        memory = Memory(self.rng.integers(2**63, size=4), tune, draws)
        _, report = self.update.body(structure)
        # Here no step can relieve another, and the Python around them makes operations weigh less.
        cost = _COMPILED_SHARE * self.update.schedule.cost
        routine = self.update.routine(structure, cost=cost, saving=0.0)
        written = [*self.names, *self.update.target.view.redrawn]
        self._adapter = PointAdapter(structure, written, routine, memory, self.update.activity)
        self._draws, self._visited = 0, list[State]()
        self._missed, self._turns, self._last = dict(self.missed(structure)), 0, dict[str, Any]()
        if symmetry := self.update.target.symmetry:
            words = f"{self!r} moves only along a {symmetry.__name__}: pass step=cs.plan(step=...)"
            self._missed = dict.fromkeys(self.names, words)
        slots = {k: report.names.index(field) for k, (field, _) in self.update.statistics.items()}
        self._report = self._signature, slots, memory[report]

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        if not (loops := source_of(self._model)):
            return self._step(point)
        new, statistics = self._step(loops.point(point))
        return point | loops.source_point(new), statistics

    def _step(self, point: PointType) -> tuple[PointType, StatsType]:
        if self._adapter is None:
            self.setup_chain(getattr(self, "rng", None), int(self.tune), 0)
        assert self._adapter is not None
        before, point = point, self._adapter.step(point, self.tune)
        if self._missed:
            self._require_help(before, point)
        self._draws += not self.tune
        if not self.tune and self._draws in _AUDITED_DRAWS:
            self._audit_point(point)
        signature, slots, values = self._report
        return point, [signature | {name: values.item(slot) for name, slot in slots.items()}]

    def _require_help(self, point: PointType, new: PointType) -> None:
        """In `pm.sample`, only the points show whether another step moves the same variables."""
        keys = self._keys
        for name in list(self._missed) if self._last else ():
            if (point[keys[name]] != self._last[keys[name]]).any():
                del self._missed[name]
        self._last, self._turns = {key: new[key].copy() for key in keys.values()}, self._turns + 1
        if self._missed and self._turns == _TURNS_WITHOUT_HELP:
            raise ValueError(next(iter(self._missed.values())))

    def _audit_point(self, point: PointType) -> None:
        """`pm.sample` has no hook at its end, so its runs are audited as they go."""
        assert self._adapter is not None
        ours = OurDensity(structure := structure_of(self.model))
        self._visited = [structure.natural(point), *self._visited[:1]]
        for name in () if self.update.has(Trait.PREDICTS) else self.names:
            x = structure.variables[name]
            limits.require_settled(x, self._adapter.stored(x))
        inexact = () if self.update.has(Trait.EXACT) else self.names
        limits.require_precision(ours, self._visited[0], inexact)
        if len(self._visited) > 1:
            audit_density(ours, self._visited)
            self.update.audit(ours, self._visited)


def moved_by_others(step: Step, steps: Sequence[Step]) -> set[str]:
    return {name for other in steps if other is not step and other.may_run for name in other.names}


def missed_by(step: Step, steps: Sequence[Step], structure: Structure) -> str:
    """Words for a part of the posterior that a step misses, unless another step may reach it."""
    others = moved_by_others(step, steps)
    if others.issuperset(step.names):
        return ""
    return next((x for name, x in step.missed(structure).items() if name not in others), "")


def _free_variable(model: pm.Model, variable: Any) -> TensorVariable:
    if isinstance(variable, str):
        variable = model.named_vars.get(variable, variable)
    if isinstance(variable, TensorVariable):
        rv = model.values_to_rvs.get(variable, variable)
        if rv in model.free_RVs:
            return rv
    known = ", ".join(rv.name for rv in model.free_RVs)
    raise ValueError(
        f"a step cannot update {variable}: it is not a free random variable of this model, "
        f"which has {known}"
    )
