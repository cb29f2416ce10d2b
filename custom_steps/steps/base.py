"""What all steps share, and the adapter that lets PyMC run them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pymc as pm
from pymc.blocking import PointType, StatsType
from pymc.step_methods import BlockedStep
from pytensor.tensor import TensorVariable

from custom_steps.audit import limits
from custom_steps.audit.arithmetic import audit_density
from custom_steps.audit.densities import OurDensity
from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer, Memory, Routine
from custom_steps.steps.drawing import draw_from_priors
from custom_steps.steps.points import PointAdapter, decode, encode
from custom_steps.structure.model import Structure, structure_of
from custom_steps.structure.states import State
from custom_steps.symbolic.expressions import Variable

type Variables = TensorVariable | Sequence[TensorVariable]

_AUDITED_DRAWS = frozenset(8**k for k in range(1, 20))


class Step(BlockedStep):
    """A transition that leaves the posterior invariant.

    A subclass implements `write`, and ends its constructor by calling `validate`. It keeps only
    its settings, because the routine is written anew whenever the model's data change.
    """

    statistics: Sequence[str] = ()  # What `write` puts in its `report`, in order.
    conditional = ""  # For the plan's table.
    note = ""
    is_automatic = False
    is_supplement = False  # Whether its variables need other steps as well.
    # The variables that no data inform, which an automatic step integrates out, and those among
    # them that descend from its own, which it must then draw anew.
    ignored: Sequence[str] = ()
    redrawn: Sequence[str] = ()
    straightened: Sequence[str] = ()  # Zero-sum variables, which it sees in free coordinates.
    relieved_of: Sequence[str] = ()  # It skips its turn when another step has just drawn these.
    knows_atoms = False  # Whether it is right for a variable with point masses.
    is_exact = False  # Whether it draws without comparing densities, so that they cannot round.
    is_prediction = False  # Whether it draws from priors, as no data inform its variables.
    is_enumeration = False  # Whether it weighs every value of each element.
    moves_freely = False  # Whether no hard constraint among its variables can trap it.
    reads_graphs = False  # Whether it works from PyMC's graphs, and so from the whole model.

    def __new__(cls, *_: Any, **__: Any) -> Self:
        # PyMC's version would split a step of several variables into a CompoundStep.
        return object.__new__(cls)

    def __init__(self, variables: Variables, model: pm.Model | None = None) -> None:
        self.model = pm.modelcontext(model).root
        rvs = [self._free_variable(variable) for variable in as_list(variables)]
        self.names: list[str] = [rv.name for rv in rvs]
        if not rvs or len(set(self.names)) < len(rvs):
            raise ValueError(f"{self.kind} needs distinct variables to update, not {self.names}")
        self.vars = [self.model.rvs_to_values[rv] for rv in rvs]
        self.tune = True
        self._written: tuple[Structure, Routine, Buffer] | None = None
        self._adapter: PointAdapter | None = None

    def _free_variable(self, variable: Any) -> TensorVariable:
        if isinstance(variable, TensorVariable):
            rv = self.model.values_to_rvs.get(variable, variable)
            if rv in self.model.free_RVs:
                return rv
        known = ", ".join(rv.name for rv in self.model.free_RVs)
        raise ValueError(
            f"{self.kind} cannot update {variable}: it is not a free random variable of this "
            f"model, which has {known}"
        )

    @abstractmethod
    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        """Write one transition."""

    def validate(self) -> None:
        """Raise now whatever is wrong with this step for the model as it stands."""
        self.routine(structure_of(self.model))

    def routine(self, structure: Structure) -> tuple[Routine, Buffer]:
        """The transition, and the buffer in which it reports its statistics."""
        if self._written is None or self._written[0] is not structure:
            self._require_no_atoms(structure)
            code, report = Code(), Buffer(len(self.statistics))
            encode(code, structure, self.straightened)
            seen = self.seen(structure)
            with self._unless_relieved(code, seen):
                self.write(code, seen, report)
            decode(code, structure, set(self.straightened) & set(self.names))
            draw_from_priors(code, structure, self.redrawn)
            self._written = structure, code.routine(), report
        return self._written[1:]

    def seen(self, structure: Structure) -> Structure:
        """The structure that this step works on."""
        return structure.without(self.ignored).in_coordinates(self.straightened)

    def audit(self, ours: OurDensity, states: Sequence[State]) -> None:
        """Raise if what this step takes for a conditional is wrong at some visited states."""

    def missed(self, structure: Structure) -> dict[str, str]:
        """For each variable of which this step alone would miss a part, words for that part."""
        return {}

    def _require_no_atoms(self, structure: Structure) -> None:
        graphs = structure.graphs
        for name in () if self.knows_atoms else self.names:
            if name in graphs.atoms or name in graphs.hidden_atoms:
                raise ValueError(
                    f"{name} has point masses, which {self.kind} cannot reach. Leave it to "
                    "cs.Slice or the automatic plan, or make it a Deterministic of a smooth "
                    "variable and a switch"
                )

    @contextmanager
    def _unless_relieved(self, code: Code, structure: Structure) -> Iterator[None]:
        if not self.relieved_of:
            yield
            return
        flag = relief(structure, self.relieved_of)
        with code.block(f"if not {code.pointer(flag)}[0]", writes=structure.variables.values()):
            yield
        code.store(flag, "0", "0")

    def variables(self, structure: Structure) -> list[Variable]:
        return [structure.variables[name] for name in self.names]

    def rows_evaluated(self, structure: Structure) -> int:
        """A rough cost of one transition."""
        return sum(factor.rows.size for factor in structure.blanket(*self.variables(structure)))

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def label(self) -> str:
        return "_".join([self.kind, *self.names])

    @property
    def statistic_types(self) -> dict[str, Any]:
        """The statistics by their names in `sample_stats`."""
        return {f"{self.label}_{statistic}": np.float64 for statistic in self.statistics}

    @property
    def activity(self) -> str:
        return f"updating {', '.join(self.names)} with {self.kind}"

    def __repr__(self) -> str:
        return f"{self.kind}({', '.join(self.names)})"

    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, Any]]:
        return (), {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_written": None, "_adapter": None, "_visited": []}

    # PyMC's side.

    @property
    def name(self) -> str:
        return self.kind

    @property
    def stats_dtypes(self) -> list[dict[str, Any]]:  # type: ignore[override]
        return [self.statistic_types]

    @property
    def stats_dtypes_shapes(self) -> dict[str, Any]:  # type: ignore[override]
        return {name: (dtype, []) for name, dtype in self.statistic_types.items()}

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self.tune = tune > 0
        structure = structure_of(self.model)
        memory = Memory(self.rng.integers(2**63, size=4), tune, draws)
        routine, report = self.routine(structure)
        self._adapter = PointAdapter(
            structure, [*self.names, *self.redrawn], routine, memory, self.activity
        )
        self._draws, self._visited = 0, list[State]()
        self._report = list(self.statistic_types), memory[report]

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        if self._adapter is None:
            self.setup_chain(getattr(self, "rng", None), int(self.tune), 0)
        assert self._adapter is not None
        point = self._adapter.step(point, self.tune)
        self._draws += not self.tune
        if not self.tune and self._draws in _AUDITED_DRAWS:
            self._audit_point(point)
        names, values = self._report
        return point, [dict(zip(names, values.tolist(), strict=True))]

    def _audit_point(self, point: PointType) -> None:
        """`pm.sample` has no hook at its end, so its runs are audited as they go."""
        assert self._adapter is not None
        ours = OurDensity(structure := structure_of(self.model))
        self._visited = [structure.natural(point), *self._visited[:1]]
        for x in () if self.is_prediction else self.variables(structure):
            limits.require_settled(x, self._adapter.stored(x))
        limits.require_precision(ours, self._visited[0], () if self.is_exact else self.names)
        if len(self._visited) > 1:
            audit_density(ours, self._visited)
            self.audit(ours, self._visited)


def missed_by(step: Step, steps: Sequence[Step], structure: Structure) -> str:
    """Words for a part of the posterior that a step misses, unless another step may reach it."""
    others = {name for other in steps if other is not step for name in other.names}
    if others.issuperset(step.names):
        return ""
    return next((x for name, x in step.missed(structure).items() if name not in others), "")


def relief(structure: Structure, names: Sequence[str]) -> Buffer:
    """The flag that a step raises to say that it has just drawn some variables."""
    return structure.remember(("relief", *names), lambda: Buffer(1, np.int64))


def as_list(items: Any) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else [items]
