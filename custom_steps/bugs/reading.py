"""`cs.read_bugs`."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from custom_steps.bugs.data import Sources, read_values
from custom_steps.bugs.dependence import Links, graph_of, in_order, is_observed, require_no_cycle
from custom_steps.bugs.distributions import OBSERVABLE
from custom_steps.bugs.layout import dimensions, name_of
from custom_steps.bugs.nodes import NodeArray, Piece
from custom_steps.bugs.recursions import Recursion, add_running_sum
from custom_steps.bugs.starts import set_starts
from custom_steps.bugs.stochastic import Variables
from custom_steps.bugs.syntax import Call, Expression, Program, Reference, parts, read_program
from custom_steps.bugs.tensors import Tensors
from custom_steps.bugs.text import Problem, located
from custom_steps.bugs.unrolling import Unrolled, fitted
from custom_steps.graphs.atoms import is_discrete
from custom_steps.graphs.declarations import (
    is_event,
    mark_prediction,
    mark_undefined,
    store_on_request,
)
from custom_steps.symbolic.expressions import Array

MOST_STORED = 100  # A larger array of logical nodes is stored only if `var_names` asks for it.
_FEW_WAVES = 3  # For each relation. So short a recursion is written out.


def read_bugs(
    path: str | os.PathLike[str], data: Sources = None, inits: Sources = None
) -> pm.Model:
    """Read a JAGS or WinBUGS program as a PyMC model. Nothing in a file is run as code.

    Parameters
    ----------
    path
        The file that holds the `model` block.
    data : dict, DataFrame or path, or a list of them, optional
        Arrays with NaN for NA, or a file from R's `dump`, WinBUGS or JSON.
    inits : the same, optional
        Where some or all of the stochastic nodes start, in every chain.

    Returns
    -------
    pymc.Model
        Each node has its BUGS name and shape, with coordinates from 1.

    Raises
    ------
    ValueError
        With the file, the line and the name, if the program has a fault or is not supported.
    """
    program = read_program(path := Path(path))
    values, others = read_values(data, names := set(_names(program)), "data")
    _warn_of_misspellings(others, names - values.keys())
    values |= _data_block(path, program, values)
    unrolled = Unrolled(path, program.model, program.declarations, values)
    stochastic = {x.target.name for x in program.model if x.is_stochastic}
    starts, others = read_values(inits, stochastic, "inits")
    if unused := [name for name in others if not name.startswith(".RNG.")]:
        warnings.warn(
            f"the inits of {', '.join(unused)} belong to no stochastic node", stacklevel=2
        )
    with pm.Model(model=None) as model:
        builder = _Builder(unrolled, model)
        builder.build()
        with located(inits if isinstance(inits, str | os.PathLike) else "inits"):
            set_starts(model, builder.variables.latents, starts)
    return model


def _names(program: Program) -> Iterator[str]:
    """Other data, such as a DataFrame's columns of text, are not read."""
    stack: list[Expression] = [x for item in program.declarations for x in item.lengths]
    for relation in (*program.data, *program.model):
        stack += [relation.target, *relation.expressions, *(x.values for x in relation.loops)]
    while stack:
        stack += parts(expression := stack.pop())
        if isinstance(expression, Reference):
            yield str(expression.name)


def _warn_of_misspellings(unused: Sequence[str], without_data: set[str]) -> None:
    """A node whose data are misspelt is valid BUGS, and would be drawn from its prior."""
    nodes = {name.lower().replace("_", "."): name for name in without_data}
    for name in unused:
        if node := nodes.get(str(name).lower().replace("_", ".")):
            warnings.warn(f"the data's {name} is not used, and {node} has no data", stacklevel=3)


def _data_block(path: Path, program: Program, data: Mapping[str, Array]) -> dict[str, Array]:
    for relation in (x for x in program.data if x.is_stochastic):
        with located(path, relation.line):
            raise Problem(f"{relation.target.name} is random, and a data block cannot simulate")
    names = {relation.target.name for relation in program.data}
    declarations = [x for x in program.declarations if x.name in names]
    unrolled = Unrolled(path, program.data, declarations, data, to_the_end=True)
    if unrolled.pieces:  # What is left reads something undefined, or itself.
        require_no_cycle(path, unrolled.nodes, unrolled.pieces)
    return {x.name: x.values.reshape(x.shape) for x in unrolled.nodes.values() if x.name in names}


def _is_random(piece: Piece) -> bool:
    call = piece.relation.value
    return piece.relation.is_stochastic and isinstance(call, Call) and call.name not in OBSERVABLE


class _Builder:
    def __init__(self, unrolled: Unrolled, model: pm.Model) -> None:
        self._path, self._nodes, self._model = unrolled.path, unrolled.nodes, model
        self._graph = graph_of(self._path, self._nodes, unrolled.pieces)
        self._tensors = Tensors(self._nodes)
        self.variables = Variables(model, self._tensors)

    def build(self) -> None:
        require_no_cycle(self._path, self._nodes, list(self._graph))
        for group, is_cyclic in in_order(self._graph, self._graph):
            if is_cyclic:
                self._add_cyclic(group)
            else:
                self._add(*group)
        for array in self._nodes.values():
            if array.lines.any() and name_of(array) not in self._model.named_vars:
                self._name(array)
        observed = [rv for rv in self._model.observed_RVs if not is_event(rv)]
        if observed and "deviance" not in self._nodes:
            self._add_deviance(observed)
        informed = set(ancestors([*observed, *self._model.potentials]))
        for rv in set(self._model.free_RVs) - informed:
            mark_prediction(rv)

    def _add_deviance(self, observed: Sequence[pt.TensorVariable]) -> None:
        data = ((rv, self._model.rvs_to_values[rv]) for rv in observed)
        terms = [pm.logp(rv, values, warn_rvs=False).sum() for rv, values in data]
        store_on_request(pm.Deterministic("deviance", -2 * pt.add(*terms)))

    @contextmanager
    def _at(self, piece: Piece) -> Iterator[None]:
        with located(self._path, piece.relation.line):
            try:
                yield
            except Problem as problem:
                value = piece.relation.value
                how = (
                    f" ~ {value.name}"
                    if piece.relation.is_stochastic and isinstance(value, Call)
                    else ""
                )
                raise Problem(f"for {piece.array.name}{how}, {problem}") from None

    def _add(self, piece: Piece) -> None:
        with self._at(piece):
            if _is_random(piece):
                self.variables.add(piece)
            elif is_observed(piece):
                self.variables.constraints.observe(piece)
            else:
                value = fitted(piece, self._tensors.evaluator(piece).value(piece.relation.value))
                shape = piece.dims if value.is_shared else piece.elements.shape
                places = np.arange(np.prod(shape, dtype=int)).reshape(shape)
                tensor = (
                    value.tensor
                    if value.tensor.type.shape == shape
                    else pt.specify_shape(value.tensor, shape)
                )
                self._tensors.add(piece, tensor, np.broadcast_to(places, piece.elements.shape))

    def _add_cyclic(self, group: Sequence[Piece]) -> None:
        """The relations read each other, although their elements must not."""
        densities = []
        for piece in filter(_is_random, group):
            with self._at(piece):
                densities.append((piece, self.variables.declare(piece)))
        for inner, is_cyclic in in_order(self._graph, [x for x in group if not _is_random(x)]):
            if is_cyclic:
                self._add_recursion(inner)
            else:
                self._add(*inner)
        for piece, state_density in densities:
            with self._at(piece):
                state_density()

    def _add_recursion(self, pieces: Sequence[Piece]) -> None:
        links = Links(self._path, self._nodes, pieces)
        waves = [
            (k, turns)
            for level in links.levels()
            for k in np.unique(links.piece[level])
            for turns in [level[links.piece[level] == k]]
        ]
        if len(waves) > _FEW_WAVES * len(pieces):
            with self._at(pieces[0]):
                if len(pieces) > 1 or not add_running_sum(self._tensors, pieces[0], links):
                    Recursion(self._path, self._tensors, pieces, links).build()
            return
        for k, turns in waves:
            self._add(pieces[k].take(turns - links.starts[k]))

    def _name(self, array: NodeArray) -> None:
        """The whole of an array that is logical, or made of several pieces."""
        tensor = self._tensors.read(array, np.arange(array.size).reshape(array.shape))
        latents = [x for x in self.variables.latents if x.piece.array is array]
        is_latent = np.zeros(array.size, bool)
        for latent in latents:
            is_latent[latent.piece.elements] = True
        rest = array.values[~is_latent]
        if latents and all(is_discrete(x.variable) for x in latents) and (rest % 1 == 0).all():
            tensor = tensor.astype("int64")
        named = pm.Deterministic(name_of(array), tensor.copy(), dims=dimensions(self._model, array))
        mark_undefined(named, int(((array.lines == 0) & ~array.known).sum()))
        if array.known.all() or (array.size > MOST_STORED and is_latent.mean() < 0.5):
            store_on_request(named)
