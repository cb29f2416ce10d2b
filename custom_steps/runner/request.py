"""The keywords of `cs.sample`, checked."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from custom_steps.planning.plans import Plan
from custom_steps.runner.chains import Position, Snapshot
from custom_steps.runner.sampler import Schedule
from custom_steps.structure.model import Structure
from custom_steps.structure.starts import find_start
from custom_steps.structure.states import State

type Initvals = Mapping[Any, Any] | Sequence[Mapping[Any, Any] | None] | None


@dataclass(frozen=True)
class Request:
    model: pm.Model
    plan: Plan
    schedule: Schedule
    chains: int
    cores: int
    random_seed: Any
    seeds: list[int]  # The entropy of each chain.
    initvals: list[dict[str, Any]]
    var_names: list[str]
    progressbar: bool

    def position(
        self, structure: Structure, chain: int, entropy: int, snapshot: Snapshot | None = None
    ) -> Position:
        for_start, for_steps = np.random.SeedSequence(entropy, spawn_key=[chain]).spawn(2)
        if snapshot:
            return Position(for_steps, snapshot)
        given = _shaped(structure, self.initvals[chain])
        return Position(for_steps, find_start(structure, np.random.default_rng(for_start), given))


def count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def seeds(random_seed: Any, chains: int) -> list[int]:
    if random_seed is None or isinstance(random_seed, np.random.Generator | np.random.RandomState):
        random_seed = np.random.default_rng(random_seed).integers(2**63)
    per_chain = [random_seed] * chains if np.ndim(random_seed) == 0 else random_seed
    if len(per_chain) != chains:
        raise ValueError(f"random_seed has {len(per_chain)} seeds for {chains} chains")
    return [count("random_seed", seed, 0) for seed in per_chain]


def stored_names(model: pm.Model, var_names: Sequence[str] | None) -> list[str]:
    known = [variable.name for variable in (*model.free_RVs, *model.deterministics)]
    if var_names is None:
        return known
    names = list(dict.fromkeys([var_names] if isinstance(var_names, str) else var_names))
    if not names or set(names) - set(known):
        raise ValueError(
            f"var_names must be some of {known}, not {[n for n in names if n not in known]}"
        )
    return names


def given_starts(model: pm.Model, initvals: Initvals, chains: int) -> list[dict[str, Any]]:
    for_all = initvals is None or isinstance(initvals, Mapping)
    per_chain: Any = [initvals] * chains if for_all else initvals
    if len(per_chain) != chains:
        raise ValueError(f"initvals has {len(per_chain)} entries for {chains} chains")
    named = [{getattr(k, "name", k): x for k, x in (given or {}).items()} for given in per_chain]
    free = [rv.name for rv in model.free_RVs]
    if unknown := [name for given in named for name in given if name not in free]:
        raise ValueError(f"initvals names {unknown[0]}, which is none of {free}")
    return named


def _shaped(structure: Structure, given: Mapping[str, Any]) -> State:
    def shaped(name: str) -> np.ndarray:
        shape = structure.variables[name].shape
        try:
            return np.broadcast_to(np.asarray(given[name], dtype=float), shape)
        except (ValueError, TypeError):
            raise ValueError(
                f"the initial value of {name} must be numbers of shape {shape}"
            ) from None

    return {name: shaped(name) for name in given}
