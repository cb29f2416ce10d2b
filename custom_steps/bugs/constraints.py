"""Data that say only where a node lies: censoring, rounding and totals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from custom_steps.bugs import functions
from custom_steps.bugs.layout import Latent, laid_out, unused_name
from custom_steps.bugs.nodes import NodeArray, Piece
from custom_steps.bugs.syntax import Reference
from custom_steps.bugs.tensors import Tensors
from custom_steps.bugs.text import Problem
from custom_steps.bugs.values import Value, describe, whole_numbers
from custom_steps.graphs.atoms import is_discrete
from custom_steps.graphs.declarations import mark_normalised, mark_unscored, score_event
from custom_steps.symbolic.expressions import Array

type Tensor = TensorVariable


@dataclass(frozen=True)
class Interval:
    """For each turn, the values above `lower` and up to `upper`. The masks say which ends exist."""

    lower: Tensor
    upper: Tensor
    has_lower: Array | bool = True
    has_upper: Array | bool = True

    def holds(self, x: Tensor) -> Tensor:
        above = np.logical_not(self.has_lower) | (x > self.lower)
        return above & (np.logical_not(self.has_upper) | (x <= self.upper))

    def log_mass(self, latent: Latent, turns: Array) -> Tensor:
        """For each element of a variable, given the turn that it belongs to."""

        def spread(x: Tensor | Array | bool) -> Tensor:
            x = x if isinstance(x, TensorVariable) else pt.as_tensor(np.asarray(x))
            return x[turns].reshape(latent.shape) if x.ndim else x

        dist, lower, upper = latent.dist, spread(self.lower), spread(self.upper)
        below, up_to = (pm.logcdf(dist, end, warn_rvs=False) for end in (lower, upper))
        capped = pt.where(spread(self.has_lower), pm.math.logdiffexp(up_to, below), up_to)
        above = pt.where(spread(self.has_lower), pm.logccdf(dist, lower, warn_rvs=False), 0)
        return pt.where(spread(self.has_upper), capped, above).ravel()


class Constraints:
    def __init__(self, model: pm.Model, tensors: Tensors, latents: Sequence[Latent]) -> None:
        self._model, self._tensors, self._latents = model, tensors, latents

    def observe(self, piece: Piece) -> None:
        """Data on the left of a function, as in `censored ~ dinterval(time, limit)`."""
        evaluator = self._tensors.evaluator(piece)
        is_fixed = evaluator.known(piece.call)
        if is_fixed.any():
            self._check(piece.take(is_fixed))
        if not is_fixed.all():
            holds, interval = self._condition(piece := piece.take(~is_fixed))
            mark_normalised(potential := self._require(piece.array, holds))
            if not (interval and self._score_argument(piece, interval)):
                mark_unscored(potential)

    def censor(self, piece: Piece, rv: Tensor, latent: Latent | None) -> None:
        """Bounds written with I(,) or C(,), which include both ends."""
        bounds, shape = piece.relation.bounds, rv.type.shape if latent is None else latent.shape
        if bounds is None or (bounds.lower is None and bounds.upper is None):
            return
        has = bounds.lower is not None, bounds.upper is not None
        lower, upper = (
            self._tensors.evaluator(piece).value(0.0 if end is None else end).with_rank(0).tensor
            for end in (bounds.lower, bounds.upper)
        )
        sides = [rv >= laid_out(lower, 0, shape), rv <= laid_out(upper, 0, shape)]
        potential = self._require(piece.array, pt.and_(*sides) if all(has) else sides[has[1]])
        if latent and bounds.kind != "T":
            interval = Interval(pt.ceil(lower) - 1 if is_discrete(rv) else lower, upper, *has)
            turns = np.arange(piece.turns.count)
            if not self._score(latent, interval, turns, turns):
                mark_unscored(potential)

    def _condition(self, piece: Piece) -> tuple[Tensor, Interval | None]:
        values = list(map(self._tensors.evaluator(piece).value, piece.call.arguments))
        result, seen = functions.call(piece.call.name, values), piece.array.values[piece.elements]
        if result.dims != piece.dims:
            raise Problem(f"the data are {describe(piece.dims)}, and not {describe(result.dims)}")
        x = values[0].tensor
        if piece.call.name == "dinterval":
            interval = _between(values[1].with_rank(1), whole_numbers(seen, piece.array.name))
            return interval.holds(x), interval
        if piece.call.name == "dround":
            half = 0.5 * 10 ** -values[1].tensor
            lower, upper = seen - half, seen + half
            return (x >= lower) & (x < upper), None if piece.dims else Interval(lower, upper)
        self._require_counts(result.tensor)
        return pt.eq(result.tensor, seen), None

    def _check(self, piece: Piece) -> None:
        holds = Value(self._condition(piece)[0], piece.dims).folded().rows
        for element in piece.elements[holds == 0][:1]:
            label, value = piece.array.label(element), piece.array.values[element]
            raise Problem(f"{label} is {value:g}, which the other data contradict")

    def _require(self, array: NodeArray, holds: Tensor) -> Tensor:
        name = unused_name(self._model, array, "constraint")
        return pm.Potential(name, pt.where(holds, 0.0, -np.inf), model=self._model)

    def _require_counts(self, total: Tensor) -> None:
        free = self._model.free_RVs
        for rv in (x for x in set(ancestors([total], free)) & set(free) if not is_discrete(x)):
            raise Problem(
                f"a sum of reals such as {rv.name} cannot be observed. Define the last term as the "
                "total less the others"
            )

    def _score_argument(self, piece: Piece, interval: Interval) -> bool:
        """Whether each turn has a stochastic node to itself, whose chance could be stated."""
        argument = piece.call.arguments[0]
        if not isinstance(argument, Reference) or argument.name in piece.turns.counters:
            return False
        selection, scored = self._tensors.evaluator(piece).select(argument), 0
        if selection.choices or np.unique(elements := selection.elements).size < piece.turns.count:
            return False
        for latent in (x for x in self._latents if x.piece.array is selection.array):
            _, turns, places = np.intersect1d(elements, latent.piece.elements, return_indices=True)
            if turns.size and self._score(latent, interval, turns, places):
                scored += turns.size
        return scored == piece.turns.count

    def _score(self, latent: Latent, interval: Interval, turns: Array, places: Array) -> bool:
        """Give the pointwise likelihood a term for each of some `places` in a variable."""
        owners = np.full(latent.piece.elements.size, turns[0])
        owners[places] = turns
        try:
            log_mass = interval.log_mass(latent, owners)[places]
        except NotImplementedError:
            return False
        score_event(self._model, unused_name(self._model, latent.piece.array, "censored"), log_mass)
        return True


def _between(cuts: Value, seen: Array) -> Interval:
    count = cuts.dims[0]
    if seen.min() < 0 or seen.max() > count:
        raise Problem(f"the data must lie from 0 to {count}, the number of cut points")
    turns = () if cuts.is_shared else (np.arange(seen.size),)
    ends = cuts.filled(np.inf)
    lower, upper = (ends[(*turns, np.clip(k, 0, count - 1))] for k in (seen - 1, seen))
    return Interval(lower, upper, seen > 0, seen < count)
