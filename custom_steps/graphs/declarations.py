"""Arrays whose elements depend on each other, which PyMC cannot declare in one statement.

Such an array is declared first, and its density is stated once all that it reads exists.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable


class DeclaredRV(RandomVariable):
    """Its parameter is where it starts."""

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


def store_on_request(deterministic: TensorVariable) -> None:
    """`cs.sample` then leaves it out of the trace, unless `var_names` names it."""
    deterministic.tag.is_stored_on_request = True


def is_stored_by_default(variable: TensorVariable) -> bool:
    return not getattr(variable.tag, "is_stored_on_request", False)
