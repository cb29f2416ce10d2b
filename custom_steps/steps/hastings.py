"""The step for a proposal of the user's, which must also be able to reach every value."""

from __future__ import annotations

from typing import Any

import pymc as pm
from pymc.blocking import PointType, StatsType

from custom_steps import updates
from custom_steps.references.reach import missed_part
from custom_steps.steps.step import Step, Variables, as_list
from custom_steps.structure.model import Structure, structure_of

_REMEDY = "Widen it, or give the variable a second step"
_TURNS_WITHOUT_HELP = 200


class MetropolisHastings(Step):
    """Propose from a distribution, and accept with the Hastings factor that its density implies.

    Parameters
    ----------
    var
        A free variable, or a list of them to move jointly.
    dist
        The proposal, as a `.dist` written in the current values of the model's variables, or one
        for each variable in the list.
    blocked : bool, default False
        Accept or reject an array as a whole. By default its elements are accepted one by one,
        provided that each one's proposal depends on no other.

    Examples
    --------
    ::

        cs.MetropolisHastings(phi, pm.LogNormal.dist(pm.math.log(phi), 0.5))
        cs.MetropolisHastings([mu, tau], [pm.Normal.dist(mu, 0.3), pm.Exponential.dist(2)])
    """

    def __init__(
        self,
        var: Variables,
        dist: Variables,
        *,
        blocked: bool = False,
        model: pm.Model | None = None,
    ) -> None:
        self._move = updates.MetropolisHastings(as_list(dist), blocked)
        super().__init__(var, self._move, model=model)

    def missed(self, structure: Structure) -> dict[str, str]:
        def find() -> dict[str, str]:
            proposals = self._move.proposals(self.update.target.conditional(structure))
            parts = {x.name: missed_part(structure, x) for x in proposals}
            return {name: f"{part}. {_REMEDY}" for name, part in parts.items() if part}

        return structure.remember(("missed", *self.names, *as_list(self._move.dist)), find)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self._missed = dict(self.missed(structure_of(self.model)))
        self._last: PointType = {}
        self._turns = 0

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        new, statistics = super().step(point)
        if self._missed:
            self._require_help(point, new)
        return new, statistics

    def _require_help(self, point: PointType, new: PointType) -> None:
        """In `pm.sample`, only the points show whether another step moves the same variables."""
        keys = {name: value.name for name, value in zip(self.names, self.vars, strict=True)}
        for name in list(self._missed) if self._last else ():
            if (point[keys[name]] != self._last[keys[name]]).any():
                del self._missed[name]
        self._last, self._turns = {key: new[key].copy() for key in keys.values()}, self._turns + 1
        if self._missed and self._turns == _TURNS_WITHOUT_HELP:
            raise ValueError(next(iter(self._missed.values())))
