"""Distributions that a chain cannot cross by small moves: mixtures, and those with point masses."""

from functools import reduce

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.distribution import DiracDeltaRV, PartialObservedRV
from pymc.distributions.mixture import MixtureRV, _BaseMixtureRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable

from custom_steps.graphs.dependence import is_op
from custom_steps.graphs.interpreter import untruncated

_CLIPS = (ps.Clip, ps.Maximum, ps.Minimum)
_ROUNDINGS = (ps.Floor, ps.Ceil, ps.Trunc, ps.RoundHalfToEven, ps.RoundHalfAwayFromZero)


def is_discrete(rv: TensorVariable) -> bool:
    """Whether it takes whole values. Censoring, truncation or rounding may give it a real type."""
    if np.dtype(rv.dtype).kind != "f":
        return True
    core = _core(rv)
    if is_op(core, CensoredRV) or is_op(core, ps.Clip):
        return is_discrete(core.owner.inputs[0])
    return np.dtype(core.dtype).kind != "f" or any(is_op(core, kind) for kind in _ROUNDINGS)


def has_parts(rv: TensorVariable) -> bool:
    """Whether its support may fall into separate parts."""
    core = _core(rv)
    if is_op(core, CensoredRV) and has_parts(core.owner.inputs[0]):
        return True
    return is_op(core, _BaseMixtureRV) or at_atom(rv, rv.type()) is not None


def _core(rv: TensorVariable) -> TensorVariable:
    """The distribution inside a partly observed, truncated or custom one."""
    op = rv.owner and rv.owner.op
    if isinstance(op, PartialObservedRV):
        return _core(rv.owner.inputs[0])
    if isinstance(op, TruncatedRV):
        return _core(untruncated(rv.owner))
    if isinstance(op, CustomSymbolicDistRV):
        outer = dict(zip(op.inner_inputs, rv.owner.inputs, strict=True))
        for node in toposort(op.inner_outputs):
            copy = node.op.make_node(*(outer.get(x, x) for x in node.inputs))
            outer.update(zip(node.outputs, copy.outputs, strict=True))
        return _core(outer[op.inner_outputs[rv.index]])
    return rv


def at_atom(rv: TensorVariable, value: TensorVariable) -> TensorVariable | None:
    """Whether each element of a real variable's value has a mass of its own. None if none can."""
    if is_discrete(rv):
        return None
    if is_op(rv, PartialObservedRV):
        dist, mask = rv.owner.inputs
        found = at_atom(dist, _spread(value, dist, mask))
        return None if found is None else found[mask]
    core = _core(rv)
    inputs = core.owner.inputs if core.owner else []
    if is_op(core, DiracDeltaRV):
        return pt.eq(value, inputs[-1])
    if is_op(core, CensoredRV) or any(is_op(core, kind) for kind in _CLIPS):
        inner = inputs[0] if len(inputs) == 3 or _is_random(inputs[0]) else inputs[1]
        ends = [pt.eq(value, end) for end in inputs if end is not inner]
        return _any([at_atom(inner, value), *ends])
    if is_op(core, _BaseMixtureRV):
        if len(components := inputs[2:]) > 1:
            return _any([at_atom(component, value) for component in components])
        found = at_atom(components[0], value[..., None]) if not core.owner.op.ndim_supp else None
        return None if found is None else found.any(axis=-1)
    return None


def hides_atoms(rv: TensorVariable) -> bool:
    """Whether a custom distribution transforms point masses, so that we cannot tell where to."""
    if not is_op(rv, CustomSymbolicDistRV) or is_discrete(rv):
        return False
    if at_atom(rv, rv.type()) is not None:
        return False
    inner = ancestors([_core(rv)], blockers=rv.owner.inputs)
    drawn = [x for x in inner if x not in rv.owner.inputs and isinstance(x, TensorVariable)]
    path = [x for x in drawn if x.owner and _is_random(x, rv.owner.inputs)]
    return any(
        is_discrete(x) or at_atom(x, x.type()) is not None for x in path if x.dtype != "bool"
    )


def with_true_atoms(
    rv: TensorVariable, value: TensorVariable, logp: TensorVariable
) -> TensorVariable:
    """A latent mixture's log density, with only the masses counted at a point that has some.

    PyMC adds the other components' densities to them, which are in other units.
    """
    if (atom := at_atom(rv, value)) is None:
        return logp
    if is_op(rv, PartialObservedRV):
        dist, mask = rv.owner.inputs
        whole = with_true_atoms(dist, _spread(value, dist, mask), _spread(logp, dist, mask))
        return whole[mask] if is_op(dist, MixtureRV) else logp
    if not is_op(rv, MixtureRV):
        return logp
    _, weights, *components = rv.owner.inputs
    if len(components) == 1:
        masses = _mass(components[0], value[..., None])
    else:
        masses = pt.stack([_mass(component, value) for component in components], axis=-1)
    return pt.where(atom, pt.logsumexp(pt.log(weights) + masses, axis=-1), logp)


def _mass(dist: TensorVariable, value: TensorVariable) -> TensorVariable:
    if (atom := at_atom(dist, value)) is None:
        return pt.full_like(value, -np.inf)
    logp = with_true_atoms(dist, value, pm.logp(dist, value, warn_rvs=False))
    return pt.where(atom, logp, -np.inf)


def _spread(value: TensorVariable, dist: TensorVariable, mask: TensorVariable) -> TensorVariable:
    return pt.zeros(pm.pytensorf.constant_fold([dist.shape], False)[0])[mask].set(value)


def _is_random(graph: TensorVariable, blockers: list[TensorVariable] | None = None) -> bool:
    """Whether it reads a random variable that has no name, and so is not one of the model's."""
    above = (x for x in ancestors([graph], blockers) if x not in (blockers or ()))
    return any(x.owner and hasattr(x.owner.op, "ndim_supp") and not x.name for x in above)


def _any(tests: list[TensorVariable | None]) -> TensorVariable | None:
    found = [test for test in tests if test is not None]
    return reduce(pt.or_, found) if found else None
