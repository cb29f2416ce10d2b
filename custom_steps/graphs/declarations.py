"""What a model can say to the sampler beyond what PyMC can declare."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

_LEAST_LOG = -700  # Its exponential is still above zero.


class DeclaredRV(RandomVariable):
    """An array whose elements depend on each other. Its parameter is where it starts.

    Its density is stated later, once all that it reads exists.
    """

    name = "declared"
    signature = "()->()"
    _print_name = ("Declared", r"\operatorname{Declared}")

    @classmethod
    def rng_fn(cls, *_: Any) -> Any:
        raise NotImplementedError("a variable whose density is stated apart has no direct draw")


@_logprob.register(DeclaredRV)
def _no_density(op: DeclaredRV, values: Any, *inputs: Any, **_: Any) -> TensorVariable:
    return pt.zeros_like(values[0], dtype="float64")


@_support_point.register(DeclaredRV)
def _start(op: DeclaredRV, rv: Any, rng: Any, size: Any, start: TensorVariable) -> TensorVariable:
    return start


def declared(start: ArrayLike, dtype: str) -> TensorVariable:
    """A random variable to register in a model."""
    op, rng = DeclaredRV(dtype=dtype), pytensor.shared(np.random.default_rng(0))
    return op.make_node(rng, None, pt.as_tensor(start).astype(dtype)).default_output()


def density_name(name: str) -> str:
    return f"{name} (density)"


def state_density(model: pm.Model, variable: TensorVariable, dist: TensorVariable) -> None:
    logp = pm.logp(dist, variable, warn_rvs=False)
    pm.Potential(density_name(variable.name), logp, model=model)
    if not isinstance(dist.owner.op, FlatRV | HalfFlatRV):
        mark_normalised(variable)


def mark_normalised(variable: TensorVariable) -> None:
    """Its term is the whole log probability of its values or, for a Potential, of some data."""
    variable.tag.is_normalised = True


def is_marked_normalised(variable: TensorVariable) -> bool:
    return getattr(variable.tag, "is_normalised", False)


def store_on_request(deterministic: TensorVariable) -> None:
    """`cs.sample` then leaves it out of the trace, unless `var_names` names it."""
    deterministic.tag.is_stored_on_request = True


def is_stored_by_default(variable: TensorVariable) -> bool:
    return not getattr(variable.tag, "is_stored_on_request", False)


def mark_undefined(deterministic: TensorVariable, count: int) -> None:
    """So many of its elements stand for nothing, and are rightly NaN."""
    deterministic.tag.undefined = count


def undefined_elements(model: pm.Model) -> dict[str, int]:
    return {
        x.name: count for x in model.deterministics if (count := getattr(x.tag, "undefined", 0))
    }


def mark_prediction(rv: TensorVariable) -> None:
    """An invalid parameter is then an error when it is drawn, and no limit on its parents."""
    rv.tag.is_prediction = True


def is_prediction(rv: TensorVariable) -> bool:
    return getattr(rv.tag, "is_prediction", False)


def score_event(model: pm.Model, name: str, log_chance: TensorVariable) -> None:
    """Put an event in the pointwise likelihood, when a constraint already puts it in the density.

    A Potential takes its term out of the density again, and we leave out both.
    """
    log_chance = pt.clip(log_chance, _LEAST_LOG, 0)
    happened = np.ones(log_chance.type.shape, "int64")
    event = model.register_rv(pm.Bernoulli.dist(pt.exp(log_chance)), name, observed=happened)
    for variable in (event, pm.Potential(f"{name} (offset)", -log_chance, model=model)):
        variable.tag.is_event = True


def is_event(variable: TensorVariable) -> bool:
    return getattr(variable.tag, "is_event", False)


def mark_unscored(potential: TensorVariable) -> None:
    """It holds data, which the pointwise likelihood therefore lacks."""
    potential.tag.is_unscored = True


def is_unscored(potential: TensorVariable) -> bool:
    return getattr(potential.tag, "is_unscored", False)
