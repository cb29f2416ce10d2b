"""We are a second interpreter of PyTensor's graphs. These checks show that we agree with it."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from custom_steps.audit.densities import OurDensity, opinions, rounding_error
from custom_steps.structure.joint import TERM, VALUE, Part
from custom_steps.structure.model import Structure
from custom_steps.structure.states import State, candidate
from custom_steps.symbolic.expressions import Array, Variable

TOLERANCE = 1e-3  # In a log density: far below any Monte Carlo error.


class Mismatch(ValueError):
    """Our arithmetic differs from PyMC's. `parts` are what must be left to PyMC instead."""

    def __init__(self, problem: str, parts: Collection[Part] = ()) -> None:
        super().__init__(problem)
        self.parts = frozenset(parts)
        self.add_note("cs.sample, without a checkpoint, tries to sample again without that part.")


def audit_density(ours: OurDensity, visited: Sequence[State], start: State | None = None) -> None:
    """Raise unless each term differs from PyMC's by a constant, and both allow the same states."""
    structure = ours.structure
    others = [start or structure.probes()[0], *_forbidden(ours, visited[0])]
    possible = [state for state in others if np.isfinite(ours(state))]
    values = [ours.terms(state) for state in (*visited, *possible)]
    for name, graph in structure.graphs.terms.items():
        mine = np.array([terms[name] for terms in values])
        for pymc in opinions(structure, graph):
            theirs = np.array([pymc(state).sum() for state in (*visited, *possible)])
            if _agree(mine, theirs, len(visited), 0.0):
                break
            rounding = max(rounding_error(structure, [name], state) for state in visited)
            if _agree(mine, theirs, len(visited), rounding):
                break
        else:
            raise Mismatch(f"our density of {name} differs from PyMC's", [(TERM, name)])
    for state in others:
        if not np.isfinite(ours(state)):
            _require_forbidden(structure, state, visited[0])


def _agree(ours: Array, theirs: Array, visited: int, rounding: float) -> bool:
    """Far from the visited states PyMC may overflow or round, so only a gross error counts."""
    with np.errstate(invalid="ignore"):
        gaps, sizes = abs((ours - ours[0]) - (theirs - theirs[0])), abs(ours) + abs(ours[0])
    gaps -= rounding
    near = gaps[:visited] <= TOLERANCE + 1e-8 * sizes[:visited]
    far = ~np.isfinite(theirs[visited:]) | (gaps[visited:] <= 1 + 1e-3 * sizes[visited:])
    return bool(near.all() and far.all())


def _forbidden(ours: OurDensity, state: State) -> Iterator[State]:
    """States that we may forbid: one that only PyMC had a say in, and some just past bounds."""
    structure, rng = ours.structure, np.random.default_rng(0)
    yield candidate(structure.graphs, rng)
    for name, x in structure.variables.items():
        if x.size and (name in structure.narrowed or not structure.has_chart(name)):
            yield from (state | {name: value} for value in _past_bounds(x, state[name], rng))


def _past_bounds(x: Variable, value: Array, rng: np.random.Generator) -> Iterator[Array]:
    for ends, sign in ((x.lower, -1), (x.upper, 1)):
        # The tightest bound is the likeliest to have been derived, and so to be wrong.
        i = rng.choice(np.flatnonzero(sign * ends == (sign * ends).min()))
        if abs(ends[i]) < 1e15:
            moved = value.flatten()
            moved[i] = ends[i] + sign * (1 if x.discrete else 1e-6 * (1 + abs(ends[i])))
            yield moved.reshape(x.shape)


def _require_forbidden(structure: Structure, state: State, visited: State) -> None:
    graphs = structure.graphs
    moved = [name for name in state if state[name] is not visited[name]]
    for limit in (limit for name in moved for limit in graphs.limits[name]):
        if not (next(opinions(structure, limit))(state) == 1).all():
            return
    if any(graphs.is_curved(name) and not graphs.is_simplex(name) for name in moved[:1]):
        return  # Only its transform says which values it can take.
    readers = [name for name, parents in graphs.term_parents.items() if set(moved) & set(parents)]
    for name in sorted(readers, key=lambda name: name not in moved):
        if not abs(next(opinions(structure, graphs.terms[name]))(state).sum()) < 1e100:
            return
    if all(_is_inside_or_far(structure.variables[name], state[name]) for name in moved):
        problem = f"we rule out values of {', '.join(moved)} that PyMC allows"
        raise Mismatch(problem, [(TERM, name) for name in readers])


def _is_inside_or_far(x: Variable, value: Array) -> bool:
    """A real value exactly on a bound has no mass, and we leave it out."""
    ends = (np.isclose(value.ravel(), end, rtol=1e-12, atol=1e-290) for end in (x.lower, x.upper))
    return not (x.precise and any(at.any() for at in ends))


def audit_value(structure: Structure, name: str, ours: Array, state: State) -> None:
    """Raise unless what is stored for a Deterministic at a state is what PyMC gives."""
    graph = structure.graphs.stored(name)
    inputs = (abs(state[parent]).max(initial=0) for parent in structure.graphs.parents(graph))
    scale, precision = max(inputs, default=0), 1e-4 if graph.dtype == "float32" else 1e-7
    for pymc in opinions(structure, graph):
        theirs = pymc(state)
        size = scale + abs(np.nan_to_num(theirs, posinf=0, neginf=0)).max(initial=0)
        if np.allclose(ours, theirs, precision, 1e-4 * precision * size, equal_nan=True):
            return
    raise Mismatch(f"our value of {name} differs from PyMC's", [(VALUE, name)])
