"""Where the free variables start: at the inits, and else at typical values given their parents."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pymc as pm
from pymc.distributions.distribution import support_point

from custom_steps.bugs.layout import Latent
from custom_steps.bugs.nodes import NodeArray, without_ones
from custom_steps.bugs.text import Problem
from custom_steps.bugs.values import describe, whole_numbers
from custom_steps.graphs.interpreter import Program
from custom_steps.symbolic.expressions import Array

_MOST_ROUNDS = 200  # Each takes a chain of variables one link further from its first.


def set_starts(model: pm.Model, latents: Sequence[Latent], inits: Mapping[str, Array]) -> None:
    given = {x.variable: _given(x, inits) for x in latents if x.piece.array.name in inits}
    given = {rv: values for rv, values in given.items() if not np.isnan(values).all()}
    state = given
    if any(x.start is not None for x in latents) or any(np.isnan(x).any() for x in given.values()):
        state = _typical(model, latents, given)
    for latent in latents:
        rv = latent.variable
        if latent.start is not None:
            latent.start.set_value(state[rv].astype(rv.dtype))
        if rv in given:
            model.set_initval(rv, state[rv].astype(rv.dtype))


def _given(latent: Latent, inits: Mapping[str, Array]) -> Array:
    array: NodeArray = latent.piece.array
    if without_ones((values := inits[array.name]).shape) != without_ones(array.shape):
        raise Problem(
            f"{array.name} is {describe(array.shape)}, but is given {describe(values.shape)}"
        )
    own = values.ravel()[latent.piece.elements].reshape(latent.shape)
    if np.dtype(latent.variable.dtype).kind != "f":
        whole_numbers(own[~np.isnan(own)], f"each value of {array.name}")
    return own


def _typical(
    model: pm.Model, latents: Sequence[Latent], given: Mapping[object, Array]
) -> dict[object, Array]:
    state: dict[object, Array] = {
        rv: np.zeros(rv.type.shape) for rv in model.free_RVs if None not in rv.type.shape
    }
    state |= {x.variable: np.ones(x.shape, x.variable.dtype) for x in latents}
    programs = [Program(model.free_RVs, [support_point(x.dist)]) for x in latents]
    for _ in range(_MOST_ROUNDS):
        before = dict(state)
        for latent, program in zip(latents, programs, strict=True):
            rv, values = latent.variable, state[latent.variable]
            with suppress(ValueError, IndexError):  # Its parents may not be valid yet.
                (typical,) = program(*(state[x] for x in model.free_RVs))
                values = np.where(abs(typical) < 1e15, typical, values)
            values = np.where(np.isnan(given[rv]), values, given[rv]) if rv in given else values
            state[rv] = values.astype(rv.dtype)
        if all(np.array_equal(state[rv], before[rv]) for rv in state):
            break
    return state
