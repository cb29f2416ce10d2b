"""Stochastic pieces as PyMC's random variables and Potentials."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms as tr
from pymc.distributions.shape_utils import change_dist_size
from pytensor.tensor import TensorVariable

from custom_steps.bugs.constraints import Constraints
from custom_steps.bugs.dependence import is_observed
from custom_steps.bugs.distributions import CAR, family_of
from custom_steps.bugs.layout import Latent, laid_out, layout
from custom_steps.bugs.nodes import Piece, without_ones
from custom_steps.bugs.spatial import Neighbours
from custom_steps.bugs.supports import Range, require_support
from custom_steps.bugs.tensors import Tensors
from custom_steps.bugs.text import Problem
from custom_steps.bugs.values import Dims, Value, describe, whole_numbers
from custom_steps.graphs.atoms import is_discrete
from custom_steps.graphs.declarations import declared, density_name, state_density
from custom_steps.symbolic.expressions import Array


class Variables:
    def __init__(self, model: pm.Model, tensors: Tensors) -> None:
        self._model, self._tensors = model, tensors
        self.latents: list[Latent] = []
        self.constraints = Constraints(model, tensors, self.latents)

    def add(self, piece: Piece) -> None:
        """Register a piece whose parents all exist."""
        piece, call = _sorted(piece), piece.call
        if call.name == CAR:
            self._autoregress(piece)
        elif family_of(call.name).dist == pm.Dirichlet.dist and not is_observed(piece):
            self._add_shares(piece)
        else:
            self._add_plain(piece, self._parameters(piece))

    def declare(self, piece: Piece) -> Callable[[], None]:
        """Register a piece that its own parents read. The result states its density, later."""
        piece = _sorted(piece)
        name, shape, dims = layout(self._model, piece)
        outline = replace(
            self._tensors.evaluator(piece), read=lambda _, at: pt.tensor(shape=at.shape)
        )
        example = self._dist(piece, shape, list(map(outline.value, piece.call.arguments)), outline)
        transform = (
            None if is_discrete(example) else tr._default_transform(example.owner.op, example)
        )
        # Bounds that move with the parents cannot be a transform's, which has none to read.
        transform = None if isinstance(transform, tr.IntervalTransform) else transform
        start = pytensor.shared(np.ones(shape, example.dtype), shape=shape)
        rv = self._model.register_rv(
            declared(start, example.dtype), name, dims=dims, default_transform=transform
        )
        self._tensors.add(piece, rv)
        self.latents.append(latent := Latent(piece, rv, shape, rv, start))

        def finish() -> None:
            parameters = self._parameters(piece)
            latent.dist = self._dist(piece, shape, parameters, self._tensors.evaluator(piece))
            state_density(self._model, rv, latent.dist)
            self._censor(piece, rv)

        return finish

    def _parameters(self, piece: Piece) -> list[Value]:
        return list(map(self._tensors.evaluator(piece).value, piece.call.arguments))

    def _add_plain(self, piece: Piece, parameters: Sequence[Value]) -> None:
        name, shape, dims = layout(self._model, piece)
        dist = self._dist(piece, shape, parameters, self._tensors.evaluator(piece))
        if is_observed(piece):
            require_support(piece, parameters, self._truncation(piece))
            data = piece.array.values[piece.elements].reshape(shape)
            data = (
                whole_numbers(data, f"each value of {piece.array.name}")
                if is_discrete(dist)
                else data
            )
            rv = self._model.register_rv(dist, name, observed=data, dims=dims)
        else:
            # PyMC would give a truncated count the transform of a real.
            plain: dict[str, Any] = {"default_transform": None} if is_discrete(dist) else {}
            rv = self._model.register_rv(dist, name, dims=dims, **plain)
            self._tensors.add(piece, pt.specify_shape(rv, shape) if rv.type.shape != shape else rv)
            self.latents.append(Latent(piece, rv, shape, rv))
        self._censor(piece, rv)

    def _add_shares(self, piece: Piece) -> None:
        """A Dirichlet's share is zero for certain where its parameter is."""
        parameters = self._parameters(piece)
        if (
            len(parameters) != 1
            or not parameters[0].is_fixed
            or parameters[0].rows.all()
            or parameters[0].dims != piece.dims
        ):
            self._add_plain(piece, parameters)
            return
        weights = np.broadcast_to(parameters[0].rows, piece.elements.shape)
        counts = np.count_nonzero(weights, axis=1)
        if not counts.all():
            raise Problem("its parameters must not all be zero")
        self._fix(piece, (weights == 0) | (counts == 1)[:, None], 1.0 * (weights != 0))
        for count in np.unique(counts[counts > 1]):
            own, kept = piece.take(counts == count), weights[counts == count]
            own = replace(own, elements=own.elements[kept != 0].reshape(-1, count))
            self._add_plain(own, [Value.of_rows(kept[kept != 0].reshape(-1, count))])

    def _fix(self, piece: Piece, where: Array, values: Array) -> None:
        piece.array.values[piece.elements[where]] = values[where]

    def _autoregress(self, piece: Piece) -> None:
        parameters = self._parameters(piece)
        neighbours = Neighbours(parameters)
        if neighbours.linked.shape != piece.dims or is_observed(piece) or piece.relation.bounds:
            raise Problem(
                f"{piece.array.name} needs an element for each of num, with no data or bounds"
            )
        self._fix(
            piece,
            np.broadcast_to(~neighbours.linked, piece.elements.shape),
            np.zeros(piece.elements.shape),
        )
        piece = replace(piece, elements=piece.elements[:, neighbours.linked])
        name, shape, dims = layout(self._model, piece)
        rv, transform = declared(np.zeros(shape), "float64"), tr.ZeroSumTransform([-1])
        rv = self._model.register_rv(rv, name, dims=dims, default_transform=transform)
        precision = laid_out(parameters[3].with_rank(0).tensor, 0, shape[:-1])
        pm.Potential(density_name(name), neighbours.log_density(rv, precision), model=self._model)
        self._tensors.add(piece, rv)

    def _dist(
        self, piece: Piece, shape: Dims, parameters: Sequence[Value], evaluator: Any
    ) -> TensorVariable:
        family, bounds = family_of(piece.call.name), piece.relation.bounds
        tensors = family.tensors(parameters)
        if (dims := without_ones(family.dims(parameters))) != piece.dims or len(
            dims
        ) != family.rank:
            raise Problem(
                f"a draw is {describe(dims)}, but {piece.array.name} here is {describe(piece.dims)}"
            )
        batch = shape[: len(shape) - family.rank]
        dist = family.dist(
            *(laid_out(x, rank, batch) for x, rank in zip(tensors, family.ranks, strict=True))
        )
        if bounds and family.rank:
            raise Problem("a multivariate distribution cannot have bounds")
        if bounds and self._truncates(piece):
            ends = [
                None if x is None else laid_out(evaluator.value(x).with_rank(0).tensor, 0, batch)
                for x in (bounds.lower, bounds.upper)
            ]
            try:
                return pm.Truncated.dist(dist, *ends, size=batch)
            except NotImplementedError:
                raise Problem("it cannot be truncated") from None
        return change_dist_size(dist, batch)

    def _truncation(self, piece: Piece) -> Range:
        bounds, value = piece.relation.bounds, self._tensors.evaluator(piece).value
        if bounds is None or not self._truncates(piece):
            return None, None
        lower, upper = (None if x is None else value(x) for x in (bounds.lower, bounds.upper))
        return lower, upper

    def _truncates(self, piece: Piece) -> bool:
        """Censoring differs from truncation by a constant, where the data give all parameters."""
        bounds, evaluator = piece.relation.bounds, self._tensors.evaluator(piece)
        if bounds is None or (bounds.lower is None and bounds.upper is None):
            return False
        is_proper = piece.call.name != "dflat"
        is_fixed = all(evaluator.known(x).all() for x in piece.relation.expressions)
        return is_proper and (bounds.kind == "T" or (is_fixed and not is_observed(piece)))

    def _censor(self, piece: Piece, rv: TensorVariable) -> None:
        if not self._truncates(piece):
            self.constraints.censor(
                piece, rv, next((x for x in self.latents if x.variable is rv), None)
            )


def _sorted(piece: Piece) -> Piece:
    return piece.take(np.argsort(piece.elements.reshape(piece.turns.count, -1)[:, 0]))
