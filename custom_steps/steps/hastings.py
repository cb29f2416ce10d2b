"""The step for a proposal of the user's, which must also be able to reach every value."""

import pymc as pm

from custom_steps import updates
from custom_steps.references.reach import missed_part
from custom_steps.steps.step import REMEDY, Step, Variables
from custom_steps.structure.model import Structure
from custom_steps.updates.target import as_list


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
            return {name: f"{part}. {REMEDY}" for name, part in parts.items() if part}

        return structure.remember(("missed", *self.names, *as_list(self._move.dist)), find)
