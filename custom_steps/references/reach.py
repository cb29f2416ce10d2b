"""Find values that a proposal can neither reach nor leave.

Such a step keeps the posterior invariant, so no test of invariance sees that it truncates it.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from custom_steps.graphs.random_variables import Distribution
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels.packing import LARGEST
from custom_steps.references.sweeps import Background, Untestable
from custom_steps.structure.model import Structure
from custom_steps.structure.states import State, inside
from custom_steps.symbolic.expressions import Array
from custom_steps.updates.conditional_check import far_values, short

_TRIES = 50
_STATES = 400  # So a missed part that holds a hundredth of the posterior is nearly always found.


def missed_part(structure: Structure, proposal: Distribution) -> str:
    """Words for a part of the posterior that the proposal misses, or none if it misses no part."""
    reach, rng = _Reach(structure, proposal), np.random.default_rng(0)
    # Most proposals pass this quick test. The rest may miss only values of no weight.
    if next(reach.isolated(reach.far_states(rng), rng), None) is None:
        return ""
    try:
        background = Background(structure, rng)
        missed = list(reach.isolated((background.state() for _ in range(_STATES)), rng))
    except Untestable:
        return ""
    if not missed:
        return ""
    return (
        f"the proposal for {proposal.name} can never reach values such as {short(missed[0])}, "
        f"which hold about {len(missed) / _STATES:.1%} of the posterior"
    )


class _Reach:
    def __init__(self, structure: Structure, proposal: Distribution) -> None:
        self._structure, self._proposal = structure, proposal
        self._x = x = structure.variables[proposal.name]
        self._new = x.within(-LARGEST, LARGEST)
        lowering = structure.lowering({proposal.value: Tensor.reading(self._new, x.shape)})
        self._logp = lowering(proposal.logp()).flat

    def far_states(self, rng: np.random.Generator) -> Iterator[State]:
        x, state = self._x, self._structure.probes()[0]
        draws = [self._proposal.draw(state, rng) for _ in range(4)]
        draws = [np.clip(draw.ravel(), x.lower, x.upper).reshape(x.shape) for draw in draws]
        values = far_values(self._structure, x, state, draws)
        return (state | {x.name: value} for value in values)

    def isolated(self, states: Iterable[State], rng: np.random.Generator) -> Iterator[Array]:
        """The values with an element that no proposal from there could come back to."""
        x = self._x
        by_element = self._logp.shape == x.shape

        def each(holds: Array) -> Array:
            return holds.reshape(x.shape) if by_element else np.asarray(holds.all())

        for state in states:
            value = state[x.name]
            free, is_reached = each(x.lower < x.upper), np.asarray(False)
            # A count that is sure to be proposed again is as cut off as one that never is.
            can_leave = self._log_density(state, value) < -1e-12 if x.discrete else True
            for _ in range(_TRIES):
                other = self._proposal.draw(state, rng)
                allowed = inside(x, other).reshape(x.shape)
                back = state | {x.name: np.where(allowed, other, value)}
                can_return = self._log_density(back, value) > -np.inf
                is_reached = is_reached | (can_return & each(allowed) & can_leave)
                if np.all(is_reached | ~free):
                    break
            else:
                yield value

    def _log_density(self, state: State, value: Array) -> Array:
        logp = self._structure.evaluate(self._logp, state, {self._new: value})
        return logp if logp.shape == self._x.shape else logp.sum()
