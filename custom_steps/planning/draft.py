"""A plan in the making: the variables still without a step, and the steps so far."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Sequence

import networkx as nx

from custom_steps.steps.base import Step
from custom_steps.structure.factors import Factor
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import Variable


class Stage(enum.IntEnum):
    """The order of a sweep. Locations go first and labels last, so a far start does no harm."""

    LOCATIONS = enum.auto()
    PARAMETERS = enum.auto()
    RIDGES = enum.auto()
    LABELS = enum.auto()
    PREDICTIONS = enum.auto()


class Draft:
    def __init__(
        self, structure: Structure, names: Collection[str], barren: dict[str, set[str]]
    ) -> None:
        """`barren` gives each variable that no data inform, with its ancestors."""
        self.whole, self._barren = structure, barren
        names = [name for name in structure.variables if name in names and name not in barren]
        self._zero_sum = [name for name in names if structure.graphs.is_zero_sum(name)]
        self.structure = structure.without(list(barren)).in_coordinates(self._zero_sum)
        self.variables = [self.structure.variables[name] for name in names]
        self.open = list(self.variables)
        self.reasons: dict[Variable, str] = {}  # Why the rule that came closest declined.
        self.blocks: list[list[Variable]] = []  # The variables that are drawn together.
        self._steps: list[tuple[Stage, Step]] = []

    def add(
        self,
        stage: Stage,
        kind: Callable[..., Step],
        variables: Sequence[Variable],
        conditional: str = "",
        note: str = "",
    ) -> None:
        graphs = self.structure.graphs
        rvs = [graphs.rvs[variable.name] for variable in variables]
        step = kind(rvs if len(rvs) > 1 else rvs[0], model=graphs.model)
        step.conditional, step.note = conditional or step.conditional, note or step.note
        step.is_automatic, step.is_supplement = True, stage is Stage.RIDGES
        if not step.reads_graphs:
            step.ignored, step.straightened = list(self._barren), self._zero_sum
            step.redrawn = [name for name, above in self._barren.items() if above & set(step.names)]
        if not step.is_supplement:
            self.blocks.append(list(variables))
        self.open = [variable for variable in self.open if variable not in variables]
        self._steps.append((stage, step))

    def withdraw(self, step: Step) -> None:
        """Take back a step, whose variables are to get another."""
        self._steps = [entry for entry in self._steps if entry[1] is not step]
        self.blocks.remove(step.variables(self.structure))

    def reason(self, variables: Sequence[Variable]) -> str:
        return next((self.reasons[v] for v in variables if v in self.reasons), "")

    @property
    def steps(self) -> list[Step]:
        return [step for _, step in sorted(self._steps, key=lambda entry: entry[0])]


def linked_groups(variables: Sequence[Variable], factors: Sequence[Factor]) -> list[list[Variable]]:
    """The variables, grouped by whether a path of factors joins them."""
    graph = nx.Graph()
    graph.add_nodes_from(variables)
    for factor in factors:
        nx.add_path(
            graph, [variable for variable in variables if variable in factor.value.variables]
        )
    return [[v for v in variables if v in group] for group in nx.connected_components(graph)]
