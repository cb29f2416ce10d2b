"""Digests that are the same in every process, to tell whether a saved run is this one."""

import dataclasses
import hashlib
import numbers
import re
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import pymc as pm
from pymc.util import RandomGeneratorState
from pytensor.compile.ops import FromFunctionOp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import basic as graph
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.traversal import ancestors
from scipy import sparse

from custom_steps.compiler.routines import Buffer, Routine
from custom_steps.graphs.model_graphs import model_variables
from custom_steps.kernels import jit
from custom_steps.runner.sampler import Sampler
from custom_steps.steps.foreign import NUTS, Foreign
from custom_steps.steps.step import Step
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import Variable


def of_model(model: pm.Model) -> str:
    """The model's graph, its data and its labels."""
    variables = model_variables(model)
    graphs = [*variables, *(model.rvs_to_values[rv] for rv in model.observed_RVs)]
    transforms = [type(transform).__name__ for transform in model.rvs_to_transforms.values()]
    names = [variable.name for variable in variables]
    labels = {dim: list(map(str, values or ())) for dim, values in model.coords.items()}
    return digest([names, list(_graph_parts(graphs)), transforms, labels])


def of_density(structure: Structure) -> str:
    """What the model's graph leaves out: the code of custom densities, and transforms' settings."""
    graphs = structure.graphs
    charts = [graphs.chart(name).backward for name in graphs.rvs if graphs.transform(name)]
    outputs = [*graphs.terms.values(), *charts, *graphs.model.deterministics]
    ops = (x.owner.op for x in ancestors(outputs) if x.owner)
    return digest([list(_graph_parts(outputs)), list(map(_users_code, ops))])


def _users_code(op: Op) -> Any:
    """The code and the attributes of an operation that a user wrote."""
    if isinstance(op, FromFunctionOp):
        return list(vars(op).values())
    if type(op).__module__.startswith(("pytensor.", "pymc.")):
        return None
    return type(op).perform, {k: x for k, x in vars(op).items() if k[0] != "_"}


def of_steps(steps: Sequence[Step]) -> str:
    """The steps and their settings."""

    def settings(step: Step) -> Any:
        update, move = step.update, step.update.move
        given = {name: x for name, x in vars(move).items() if name[0] != "_"}
        if isinstance(move, Foreign) and not isinstance(move, NUTS):
            given["state"] = move.method(step.model, step.names).sampling_state
        # A trial's cost is a function of the data, and its last bit may depend on the machine.
        return update.label, step.names, given, update.schedule.share, update.schedule.on_trial

    return digest(list(map(settings, steps)))


def of_layout(sampler: Sampler) -> str:
    """The code that gives the arrays of a chain's state their meaning."""
    numbers_of: dict[Any, int] = {}

    def part(argument: Any) -> Any:
        if isinstance(argument, Routine):
            return argument.source
        if isinstance(argument, Variable | Buffer):
            number = numbers_of.setdefault(argument, len(numbers_of))
            return number, argument.size, getattr(argument, "name", "")
        # Real constants come from the data, and their last bit may depend on the machine.
        is_index = isinstance(argument, np.ndarray | int) and np.asarray(argument).dtype.kind != "f"
        return argument if is_index else None

    return digest([jit.kernel_sources(), list(map(part, sampler.arguments()))])


def digest(value: Any) -> str:
    total = hashlib.sha256()
    for part in _parts(value, ()):
        total.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return total.hexdigest()


def _parts(value: Any, within: tuple[Any, ...]) -> Iterator[Any]:
    """What a value consists of. Of an unknown kind of object, only the kind counts."""
    value = getattr(value, "py_func", value)
    if isinstance(value, RandomGeneratorState) or any(value is outer for outer in within):
        return
    if value is None or isinstance(value, str | bytes | numbers.Number):
        yield value if isinstance(value, bytes) else str(value)
    elif isinstance(value, graph.Variable):
        yield digest(list(_graph_parts([value])))
    elif (content := _content(value)) is not None:
        yield f"{len(content)} items"
        for item in content:
            yield from _parts(item, (*within, value))
    elif hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        yield f"{array.dtype} {array.shape}"
        yield str(array.tolist()) if array.dtype.hasobject else array.tobytes()
    else:
        yield (value if isinstance(value, type) else type(value)).__name__


def _content(value: Any) -> Sequence[Any] | None:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, Mapping):
        return list(value.items())
    if sparse.issparse(value):
        return [value.shape, *sparse.find(value)]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, FunctionType):
        # A user's function takes its data from around it. A list there is more likely a log.
        around = [cell.cell_contents for cell in value.__closure__ or ()]
        around += [value.__globals__.get(name) for name in value.__code__.co_names]
        data = [x for x in around if isinstance(x, numbers.Number) or hasattr(x, "__array__")]
        return [value.__code__, value.__defaults__, data]
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("pymc"):
        return list(vars(value).values())
    return None


def _graph_parts(outputs: Sequence[graph.Variable]) -> Iterator[Any]:
    place = {variable: i for i, variable in enumerate(ancestors(outputs))}
    yield [place[output] for output in outputs]
    for variable in place:
        if node := variable.owner:
            name = re.sub("0x[0-9a-f]+", "", str(node.op))
            yield name, variable.index, [place[x] for x in node.inputs]
            if isinstance(node.op, HasInnerGraph):
                yield from _graph_parts(node.op.inner_outputs)
        elif isinstance(variable, SharedVariable):
            yield variable.get_value(borrow=True)
        else:
            yield getattr(variable, "data", None)
