"""Between PyMC's points, which hold transformed values, and a chain's memory, which is natural."""

from collections.abc import Collection, Iterable, Sequence

from pymc.blocking import PointType

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer, Memory, Routine
from custom_steps.kernels import loop
from custom_steps.structure.model import Structure
from custom_steps.structure.starts import require_possible
from custom_steps.symbolic.expressions import Array, Variable
from custom_steps.updates.coordinates import decode, recoded, transformed
from custom_steps.updates.drawing import require_natural


def point_storage(structure: Structure, name: str) -> Variable:
    """Where the value that PyMC's points hold for a variable is kept."""
    is_recoded = recoded(structure, [name])
    return structure.chart(name).coordinates if is_recoded else structure.variables[name]


def point_views(structure: Structure, names: Iterable[str], memory: Memory) -> dict[str, Array]:
    """The memory of some variables, under the keys and in the shapes of PyMC's points."""
    for name in structure.graphs.miscoded:
        raise ValueError(
            f"{name} is a count, but PyMC has given it the transform of a real number, which its "
            "own steps and pm.sample would use. Declare it with default_transform=None"
        )
    storages = (point_storage(structure, name) for name in names)
    return {
        structure.graphs.point_name(storage.name): memory[storage].reshape(storage.shape)
        for storage in storages
    }


def with_dependents(structure: Structure, names: Collection[str]) -> list[str]:
    """The variables, and those whose transform depends on them, as Uniform(0, g) does on g."""
    variables = {structure.variables[name] for name in names}
    moved = [
        name
        for name in transformed(structure, structure.variables)
        if not structure.chart(name).forward.flat.value.variables.isdisjoint(variables)
    ]
    return [name for name in structure.variables if name in names or name in moved]


def _with_ancestors(structure: Structure, variables: set[Variable]) -> list[str]:
    """The variables, and those that are needed to decode them."""
    for name in reversed(transformed(structure, structure.variables)):
        if structure.variables[name] in variables:
            variables = variables | structure.chart(name).backward.flat.value.variables
    return [name for name, variable in structure.variables.items() if variable in variables]


class PointAdapter:
    """Runs a step's routine on PyMC's points, for one chain."""

    def __init__(
        self,
        structure: Structure,
        names: Sequence[str],
        routine: Routine,
        memory: Memory,
        activity: str,
    ) -> None:
        self._structure, self._memory, self._activity = structure, memory, activity
        written = with_dependents(structure, names)
        read = _with_ancestors(
            structure, {*routine.variables(), *(structure.variables[n] for n in written)}
        )
        self._inputs = list(point_views(structure, read, memory).items())
        self._outputs = list(point_views(structure, written, memory).items())
        self._run = memory.link(_on_coordinates(structure, read, written, routine))
        self._started = False

    def step(self, point: PointType, tuning: bool) -> PointType:
        if not self._started:
            self._check_start(point)
        for key, view in self._inputs:
            view[...] = point[key]
        self._run(tuning)
        self._memory.raise_fault(self._activity)
        # The key order matters to PyMC, and the point's own arrays may be shared memory.
        return point | {key: view.astype(point[key].dtype) for key, view in self._outputs}

    def stored(self, variable: Variable) -> Array:
        return self._memory[variable]

    def _check_start(self, point: PointType) -> None:
        require_possible(self._structure, self._structure.natural(point))
        self._started = True


def _on_coordinates(
    structure: Structure, read: list[str], written: list[str], routine: Routine
) -> Routine:
    code = Code()
    decode(code, structure, read)
    # Coordinates are rewritten only where they change, so a rejection leaves no rounding error.
    charts = [structure.chart(name) for name in recoded(structure, written)]
    kept, before = ([Buffer(chart.coordinates.size) for chart in charts] for _ in range(2))
    for chart, original, reference in zip(charts, kept, before, strict=True):
        code.call(loop.copy, original, chart.coordinates)
        code.fill(reference, chart.forward.flat)
    code.run(routine, "element")
    for name in written:
        if not structure.has_chart(name):
            require_natural(code, structure, structure.variables[name])
    for chart, original, reference in zip(charts, kept, before, strict=True):
        code.fill(chart.coordinates, chart.forward.flat)
        code.call(loop.restore_unchanged, chart.coordinates, reference, original)
    return code.routine()
