"""Choose steps from a model's structure."""

from __future__ import annotations

from collections.abc import Collection

from custom_steps.steps.base import Step
from custom_steps.steps.flips import SiteFlip
from custom_steps.steps.slice import Slice
from custom_steps.structure.model import Structure


def choose_steps(structure: Structure, covered: Collection[str]) -> list[Step]:
    graphs = structure.graphs
    return [
        (SiteFlip if variable.is_binary else Slice)(graphs.rvs[name], model=graphs.model)
        for name, variable in structure.variables.items()
        if name not in covered and variable.size
    ]
