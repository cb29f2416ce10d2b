"""The audit that ends every run."""

import json
from collections.abc import Sequence

import numpy as np
import xarray as xr

from custom_steps.audit import limits
from custom_steps.audit.arithmetic import audit_density, audit_value
from custom_steps.audit.densities import OurDensity
from custom_steps.audit.stillness import stays_away, stuck_elements
from custom_steps.compiler.code import Code
from custom_steps.diagnostics import IMPROPER, STUCK, Element
from custom_steps.graphs.dependence import draws_random_numbers
from custom_steps.runner.chains import Position, Snapshot
from custom_steps.runner.sampler import Sampler
from custom_steps.steps.foreign import Foreign
from custom_steps.structure.model import Structure
from custom_steps.structure.states import State
from custom_steps.symbolic.expressions import Array
from custom_steps.updates.coordinates import encode
from custom_steps.updates.move import Trait
from custom_steps.updates.moves.function import Function

_MOST_DRAWS, _MOST_NUMBERS = 400, 500_000  # That are searched for unusual states.
_UNUSUAL_STATES, _STATES_FOR_PYMC = 6, 4
_ROWS_FOR_STILLNESS = 2_000_000
_FORCED = 2  # The elements of a variable that are moved by force, to see if they come back.


def audit(
    sampler: Sampler, trace: xr.DataTree, first: Position, positions: Sequence[Position]
) -> None:
    """Note in the trace what the verdict should know, or raise an error that holds it."""
    ends = [position.at for position in positions if isinstance(position.at, Snapshot)]
    try:
        if trace["posterior"].sizes["draw"]:
            _audit(sampler, trace, None if isinstance(first.at, Snapshot) else first.at, ends)
    except ValueError as error:
        error.trace = trace  # type: ignore[attr-defined]
        raise


def _audit(
    sampler: Sampler, trace: xr.DataTree, start: State | None, ends: Sequence[Snapshot]
) -> None:
    structure, steps = sampler.structure, sampler.steps
    inexact = {name for step in steps if not step.update.has(Trait.EXACT) for name in step.names}
    informed = {
        name for step in steps if not step.update.has(Trait.PREDICTS) for name in step.names
    }
    last = [_last_state(structure, end, informed) for end in ends]
    ours, sample = OurDensity(structure), _some_draws(structure, trace["posterior"].to_dataset())
    last = [_with_labels(sampler, ours, state) for state in last] if sampler.deferred else last
    unusual, derived = _unusual(structure, sample), _derived(sampler)
    for state in (*last, *unusual, *_most_strained(structure, sample)):
        limits.require_precision(ours, state, inexact, derived)
    visited = [last[0], *unusual, *last[1:]]
    if len(visited) == 1:  # One chain, whose variables were not all stored.
        visited.append(start or structure.probes()[0])
    audit_density(ours, visited[:_STATES_FOR_PYMC], start)
    for step in steps:
        step.update.audit(ours, visited)
    if derived:
        _audit_stored(sampler, ours, derived, visited[:_STATES_FOR_PYMC])
    flat = (structure.variables[name] for name in structure.graphs.flat)
    improper = [x.name for x in flat if limits.levels_off(ours, x, last[0])]
    trace["posterior"].attrs[IMPROPER] = json.dumps(improper)
    trace["posterior"].attrs[STUCK] = json.dumps(_stuck(sampler, ours, trace, last))


def _last_state(structure: Structure, end: Snapshot, informed: set[str]) -> State:
    stored = dict(zip(structure.variables.values(), end.arrays, strict=False))
    for x in (x for x in stored if x.name in informed):
        limits.require_settled(x, stored[x])
    return {x.name: x.natural(values) for x, values in stored.items()}


def _with_labels(sampler: Sampler, ours: OurDensity, state: State) -> State:
    """The state with labels that fit it, where their draw may have been put off."""
    ours.load(state)
    for step, removed in sampler.deferred.items():
        encode(code := Code(), sampler.structure, step.update.target.view.straightened)
        code.run(removed.redrawing)
        ours.memory.link(code.routine())()
    return {name: x.natural(ours.memory[x]) for name, x in sampler.structure.variables.items()}


def _some_draws(structure: Structure, posterior: xr.Dataset) -> dict[str, Array]:
    """Evenly spaced draws, a row for each. There are none unless every variable was stored."""
    if not all(name in posterior for name in structure.variables):
        return {}
    size = sum(x.size for x in structure.variables.values())
    wanted = max(2, min(_MOST_DRAWS, _MOST_NUMBERS // max(size, 1)) // posterior.sizes["chain"])
    stride = max(1, posterior.sizes["draw"] // wanted)
    draws = {name: posterior[name].variable[:, ::stride].values for name in structure.variables}
    return {name: x.reshape(x.shape[0] * x.shape[1], -1).astype(float) for name, x in draws.items()}


def _state_at(structure: Structure, sample: dict[str, Array], row: int) -> State:
    return {name: sample[name][row].reshape(x.shape) for name, x in structure.variables.items()}


def _unusual(structure: Structure, sample: dict[str, Array]) -> list[State]:
    """The draws in which a variable's sum is furthest from its mean, as when a rare switch is on.

    Of each end, the second furthest is taken, so that a single excursion stops no run.
    """
    scores: dict[int, float] = {}
    for draws in sample.values():
        with np.errstate(all="ignore"):
            sums = draws.sum(axis=1)
            distances = np.nan_to_num(abs(sums - sums.mean()) / sums.std())
        for row in np.argsort(sums)[[1, -2] if sums.size > 3 else [0, -1]].tolist():
            scores[row] = max(scores.get(row, 0), distances[row])
    rows = sorted(scores, key=lambda row: -scores[row])[:_UNUSUAL_STATES]
    return [_state_at(structure, sample, row) for row in rows]


def _most_strained(structure: Structure, sample: dict[str, Array]) -> list[State]:
    rows = set()
    for name, draws in sample.items():
        strains = limits.strain(structure.variables[name], draws)
        if strains[row := np.argsort(strains)[-min(2, strains.size)]] >= limits.LARGE:
            rows.add(int(row))
    return [_state_at(structure, sample, row) for row in sorted(rows)]


def _derived(sampler: Sampler) -> list[str]:
    """The stored names that are functions of the variables."""
    graphs = sampler.structure.graphs
    names = (name for name in sampler.var_names if name not in graphs.rvs)
    return [name for name in names if not draws_random_numbers(graphs.stored(name))]


def _audit_stored(
    sampler: Sampler, ours: OurDensity, derived: Sequence[str], states: Sequence[State]
) -> None:
    """Run the routine that recorded the draws, and hold its Deterministics against PyMC's."""
    structure, rows = sampler.structure, sampler.empty_rows(1)
    ours.memory.arrays |= {x.storage: row for x, row in zip(sampler.outputs, rows, strict=True)}
    record, stored = ours.memory.link(sampler.record), dict(zip(sampler.keys, rows, strict=True))
    for state in states:
        ours.load(state)
        record()
        for name in derived:
            audit_value(structure, name, stored["posterior", name][0], state)


def _stuck(
    sampler: Sampler, ours: OurDensity, trace: xr.DataTree, states: Sequence[State]
) -> list[str]:
    """Labels for the discrete elements that never moved, although they are not certain."""
    structure, posterior, labels = sampler.structure, trace["posterior"], []
    rows = sum(factor.rows.size for factor in structure.factors) + 1000
    for name, x in structure.variables.items():
        own = [step for step in sampler.steps if name in step.names]
        if (
            not x.discrete
            or name not in posterior
            or any(step.update.has(Trait.PREDICTS) for step in own)
        ):
            continue
        draws, first = posterior[name].variable, states[0][name]
        alike = np.all([state[name] == first for state in states], axis=0).ravel()
        if not (alike := alike & (x.lower < x.upper)).any():
            continue
        seen = draws[:, :: max(1, draws.size // (2 * _MOST_NUMBERS)) | 1].values
        still = np.flatnonzero(alike & (seen == first).all(axis=(0, 1)).ravel())
        still, found = np.random.default_rng(0).permutation(still), []
        if not any(step.update.has(Trait.MOVES_FREELY) for step in own):
            # An element that is drawn from its conditional can be stuck only by a constraint.
            most = (
                5
                if any(step.update.has(Trait.ENUMERATES) for step in own)
                else _ROWS_FOR_STILLNESS // rows
            )
            count = seen.shape[0] * seen.shape[1]
            found = stuck_elements(ours, x, np.sort(still[: max(most, 5)]), states[:2], count)
        if not found and still.size and _is_ours_to_rerun(sampler):
            routines = dict(zip(sampler.steps, sampler.routines, strict=True))
            groups = [r for s, r in routines.items() if s not in own], [routines[s] for s in own]
            found = [i for i in still[:_FORCED] if stays_away(ours, x, i, states[0], *groups)]
        labels += [Element(name, int(i)).label(posterior.dataset) for i in found]
    return labels


def _is_ours_to_rerun(sampler: Sampler) -> bool:
    """A user's function may have side effects, and PyMC's steps are slow to copy."""
    return not any(isinstance(step.update.move, Function | Foreign) for step in sampler.steps)
