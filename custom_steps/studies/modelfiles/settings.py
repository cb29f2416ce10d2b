"""Settings: the keywords that describe a run, and how a model file's functions receive them."""

import inspect
from collections.abc import Callable, Mapping
from itertools import chain, product
from numbers import Integral
from typing import Any

type Settings = dict[str, Any]

DEFAULTS: Settings = {
    "data": None,
    "sampler": "automatic",
    "start": None,
    "draws": 1000,
    "tune": 1000,
    "chains": 4,
    "thin": 1,
    "seed": 1,
    "var_names": None,
}
# The settings that say how hard to work rather than what to run, with their least values.
EFFORT = {"draws": 1, "tune": 0, "chains": 1, "thin": 1, "seed": 0}


def grid(**settings: Any) -> list[Settings]:
    """Describe a run for every combination of the settings given as lists.

    Any other value, a tuple included, is the same in every run. Grids join with ``+``.

    Examples
    --------
    >>> grid(sampler="walk", scale=[0.1, 1])
    [{'sampler': 'walk', 'scale': 0.1}, {'sampler': 'walk', 'scale': 1}]
    """
    choices = [value if isinstance(value, list) else [value] for value in settings.values()]
    return [dict(zip(settings, values, strict=True)) for values in product(*choices)]


sweep = grid


def varied(runs: list[Settings]) -> list[str]:
    """Name the settings that differ between a grid's runs, without their lengths if possible."""

    def kinds(*names: str) -> int:
        return len({repr([run.get(name) for name in names]) for run in runs})

    names = [name for name in dict.fromkeys(chain(*runs)) if kinds(name) > 1]
    fewer = [name for name in names if name not in ("draws", "tune", "thin")]
    return fewer if kinds(*fewer) == kinds(*names) else names


def check_effort(settings: Settings) -> None:
    """Refuse a number of draws, or the like, that makes no sense."""
    for name, least in EFFORT.items():
        if not isinstance(value := settings[name], Integral) or value < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    """Return the parameters of a function; any other value has none."""
    return inspect.signature(function).parameters if is_function(function) else {}


def is_function(value: Any) -> bool:
    """Tell a function from a value that stands in its place; a PyMC model is not callable."""
    return callable(value) and not isinstance(value, type)


def call(function: Callable[..., Any] | Any, offered: Mapping[str, Any]) -> Any:
    """Call a function with those of the offered arguments that it names; return a value as is."""
    if not is_function(function):
        return function
    return function(**{name: offered[name] for name in parameters(function) if name in offered})
