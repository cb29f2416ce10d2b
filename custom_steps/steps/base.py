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

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer, Memory, Routine
from custom_steps.steps.drawing import draw_from_priors
from custom_steps.steps.points import PointAdapter, decode, encode
from custom_steps.structure.model import Structure, structure_of
from custom_steps.symbolic.expressions import Variable

type Variables = TensorVariable | Sequence[TensorVariable]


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
            code, report = Code(), Buffer(len(self.statistics))
            encode(code, structure, self.straightened)
            seen = structure.without(self.ignored).in_coordinates(self.straightened)
            with self._unless_relieved(code, seen):
                self.write(code, seen, report)
            decode(code, structure, set(self.straightened) & set(self.names))
            draw_from_priors(code, structure, self.redrawn)
            self._written = structure, code.routine(), report
        return self._written[1:]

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
        return vars(self) | {"_written": None, "_adapter": None}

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
        self._report = list(self.statistic_types), memory[report]

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        if self._adapter is None:
            self.setup_chain(getattr(self, "rng", None), int(self.tune), 0)
        assert self._adapter is not None
        point = self._adapter.step(point, self.tune)
        names, values = self._report
        return point, [dict(zip(names, values.tolist(), strict=True))]


def relief(structure: Structure, names: Sequence[str]) -> Buffer:
    """The flag that a step raises to say that it has just drawn some variables."""
    return structure.remember(("relief", *names), lambda: Buffer(1, np.int64))


def as_list(items: Any) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else [items]
