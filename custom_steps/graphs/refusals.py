"""Models whose density in PyMC is not the one that they stand for."""

import pymc as pm
from pymc.distributions import multivariate
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.simulator import SimulatorRV
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import DirichletRV

from custom_steps.graphs.dependence import draws_random_numbers, value_ancestors

# Their values lie on a surface, which PyMC's density takes for granted.
_CONSTRAINED = (
    DirichletRV,
    multivariate.StickBreakingWeightsRV,
    multivariate.ZeroSumNormalRV,
    multivariate.WishartRV,
    multivariate.LKJCorrRV,
)


def require_true_densities(model: pm.Model) -> None:
    for rv in model.basic_RVs:
        op = rv.owner.op
        if isinstance(op, SimulatorRV):
            raise ValueError(
                f"{rv.name} is a Simulator, whose density draws random numbers: use pm.sample_smc"
            )
        if isinstance(op, multivariate.ICARRV):
            _require_fixed_scale(model, rv)
        if isinstance(op, multivariate.WishartRV):
            _require_one_value(rv, "nu", rv.owner.inputs[2])
        if isinstance(op, multivariate.KroneckerNormalRV):
            _require_one_value(rv, "sigma", rv.owner.inputs[3])
        if isinstance(op, PartialObservedRV) and _is_constrained(rv.owner.inputs[0]):
            raise ValueError(
                f"{rv.name.rpartition('_')[0]} has missing parts, which PyMC's density would not "
                "hold to the constraint on their row. Leave such rows out, or model the parts that "
                "were seen: those of a Dirichlet row, with the sum of the rest, are Dirichlet"
            )


def require_fixed_density(name: str, term: TensorVariable) -> None:
    if draws_random_numbers(term):
        raise ValueError(
            f"the density of {name} draws random numbers, as with pm.Minibatch or a .dist() among "
            "its parameters, so it defines no posterior. Use all the data, and name every variable"
        )


def _require_fixed_scale(model: pm.Model, rv: TensorVariable) -> None:
    _, sigma, _ = rv.owner.op.dist_params(rv.owner)
    if not value_ancestors([sigma], model.basic_RVs).isdisjoint(model.free_RVs):
        raise ValueError(
            f"pm.ICAR's density lacks the constant for sigma, so {rv.name} cannot have a random "
            f'one. Use the non-centred form: sigma * pm.ICAR("{rv.name}", W=W)'
        )


def _require_one_value(rv: TensorVariable, name: str, parameter: TensorVariable) -> None:
    if not all(parameter.broadcastable):
        raise ValueError(
            f"PyMC's density for {rv.name} is wrong where {name} is an array. Give one {name} for "
            "all, or a variable to each"
        )


def _is_constrained(dist: TensorVariable) -> bool:
    if isinstance(dist.owner.op, MixtureRV):
        return any(map(_is_constrained, dist.owner.inputs[2:]))
    return isinstance(dist.owner.op, _CONSTRAINED)
