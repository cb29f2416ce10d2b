"""The keywords of `cs.sample`, checked."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from custom_steps.graphs import interpreter
from custom_steps.graphs.declarations import is_stored_by_default
from custom_steps.loops.rolling import Rolled, rolled, source_of
from custom_steps.planning.plans import Plan
from custom_steps.runner.chains import Position, Snapshot
from custom_steps.runner.habits import Habits
from custom_steps.runner.sampler import Lengths
from custom_steps.runner.traces import Labels
from custom_steps.structure.model import Structure, structure_of
from custom_steps.structure.starts import find_start

type Initvals = Mapping[Any, Any] | Sequence[Mapping[Any, Any] | None] | None


@dataclass(frozen=True)
class Request:
    """The `starts` and the `names` to store are the user's, and so are the `source` model's."""

    source: pm.Model
    plan: Plan
    lengths: Lengths
    chains: int
    cores: int
    random_seed: Any
    seeds: list[int]  # The entropy of each chain.
    starts: list[dict[str, Any]]
    names: list[str]
    progressbar: bool
    habits: Habits
    tempering: bool = False

    @cached_property
    def model(self) -> pm.Model:
        """The one that runs: the source, or else the source with its loops rolled."""
        return self.plan[0].model

    @property
    def loops(self) -> Rolled:
        return source_of(self.model) or Rolled(self.source, self.model)

    @cached_property
    def var_names(self) -> list[str]:
        return self.loops.names(self.names)

    @cached_property
    def initvals(self) -> list[dict[str, Any]]:
        def start(name: str, given: dict[str, Any]) -> Any:
            if name in given:
                return given[name]
            shape = structure_of(self.model).variables[name].shape[1:]
            return np.stack([_as_start(x, given[x], shape) for x in self.loops.members[name]])

        return [{x: start(x, given) for x in self.loops.names(given)} for given in self.starts]

    @property
    def labels(self) -> Labels:
        own, arrays = (Labels.of(x, self.habits.idata_kwargs) for x in (self.source, self.model))
        return Labels({**own.coords, **arrays.coords}, {**own.dims, **arrays.dims})

    def position(
        self, structure: Structure, chain: int, entropy: int, snapshot: Snapshot | None = None
    ) -> Position:
        for_start, for_steps = np.random.SeedSequence(entropy, spawn_key=[chain]).spawn(2)
        if snapshot:
            return Position(for_steps, snapshot)
        rng, given = np.random.default_rng(for_start), self.initvals[chain]
        words = {name: x for name, x in given.items() if _is_word(x)}
        others = {name: x for name, x in given.items() if name not in words}
        values = {k: _as_start(k, x, structure.variables[k].shape) for k, x in others.items()}
        return Position(for_steps, find_start(structure, rng, values, words))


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


def stored_names(model: pm.Model, var_names: Sequence[str] | None, habits: Habits) -> list[str]:
    names = _asked_for(model, var_names)
    if habits.needs_every_variable and {rv.name for rv in model.free_RVs} - set(names):
        raise ValueError("log_likelihood and log_prior need every free variable in var_names")
    if habits.idata_kwargs.get("include_transformed"):
        names += [model.rvs_to_values[rv].name for rv in model.free_RVs if rv.name in names]
    return list(dict.fromkeys(names))


def _asked_for(model: pm.Model, var_names: Sequence[str] | None) -> list[str]:
    unobserved = (*model.free_RVs, *model.deterministics)
    if var_names is None:
        return [variable.name for variable in unobserved if is_stored_by_default(variable)]
    known = [variable.name for variable in (*unobserved, *model.observed_RVs)]
    names = list(dict.fromkeys([var_names] if isinstance(var_names, str) else var_names))
    if not names or set(names) - set(known):
        raise ValueError(
            f"var_names must be some of {known}, not {[n for n in names if n not in known]}"
        )
    return names


def given_starts(model: pm.Model, initvals: Initvals, chains: int) -> list[dict[str, Any]]:
    if isinstance(initvals, xr.DataTree):  # As `find_MAP` may return it.
        last = initvals["posterior"].to_dataset().isel(chain=0, draw=-1)
        initvals = {name: x.to_numpy() for name, x in last.items()}
    for_all = initvals is None or isinstance(initvals, Mapping)
    per_chain: Any = [initvals] * chains if for_all else initvals
    if len(per_chain) != chains:
        raise ValueError(f"initvals has {len(per_chain)} entries for {chains} chains")
    named = [{getattr(k, "name", k): x for k, x in (given or {}).items()} for given in per_chain]
    return [_natural_starts(model, given) for given in named]


def _natural_starts(model: pm.Model, given: dict[str, Any]) -> dict[str, Any]:
    """`find_MAP` also gives transformed values and Deterministics, which the rest imply."""
    free = {rv.name: rv for rv in model.free_RVs}
    transformed = {model.rvs_to_values[rv].name: name for name, rv in free.items()}
    implied = {x.name for x in model.deterministics} if free.keys() <= given.keys() else set()
    starts = {name: x for name, x in given.items() if name in free}
    for key, value in given.items():
        if key not in {*free, *transformed, *implied}:
            raise ValueError(f"initvals names {key}, which is none of {list(free)}")
        if _is_word(value) and value not in ("prior", "support_point"):
            raise ValueError(
                f'{key} can start at numbers, "prior" or "support_point", not {value!r}'
            )
    for key, name in transformed.items():
        if key in given and name not in starts:
            rv = free[name]
            natural = model.rvs_to_transforms[rv].backward(
                pt.as_tensor(given[key]), *rv.owner.inputs
            )
            known = {free[other]: np.asarray(x) for other, x in starts.items() if not _is_word(x)}
            (starts[name],) = interpreter.evaluate([natural], known)
    return starts


def _is_word(value: Any) -> bool:
    return isinstance(value, str)


def _as_start(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.broadcast_to(np.asarray(value, dtype=float), shape)
    except ValueError, TypeError:
        raise ValueError(f"the initial value of {name} must be numbers of shape {shape}") from None


def can_be_rolled(model: pm.Model, starts: list[dict[str, Any]], habits: Habits) -> bool:
    """Whether the keywords treat the members of each family alike."""
    if not (loops := rolled(model)):
        return True
    labelled = habits.idata_kwargs.get("dims") or ()
    if habits.idata_kwargs.get("include_transformed") or loops.names(labelled) != list(labelled):
        return False
    return all(
        x in given and not _is_word(given[x])
        for given in starts
        for name in loops.names(given)
        for x in loops.members.get(name, ())
    )
