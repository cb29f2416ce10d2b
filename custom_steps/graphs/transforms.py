"""What PyMC's transforms say about a variable's values."""

import numpy as np
import pytensor.tensor as pt
from pymc.distributions import transforms as tr
from pytensor.tensor import TensorVariable

from custom_steps.graphs import interpreter
from custom_steps.graphs.dependence import draws_random_numbers


def implied_limits(
    transform: tr.Transform | None, rv: TensorVariable
) -> list[TensorVariable] | None:
    """The inequalities that a transform's range amounts to, or None if there are none such."""
    match transform:
        case None:
            return []
        case tr.LogTransform() | tr.LogExpM1():
            return [rv >= 0]
        case tr.LogOddsTransform():
            return [rv >= 0, rv <= 1]
        case tr.CircularTransform():
            return [rv >= -np.pi, rv <= np.pi]
        case tr.IntervalTransform():
            lower, upper, *_ = transform.get_a_and_b(rv.owner.inputs)
            return [rv >= lower, rv <= upper]
        case tr.Ordered():
            rising = rv if transform.ascending else rv[..., ::-1]
            return [rising[..., :-1] < rising[..., 1:], *([rv >= 0] if transform.positive else [])]
        case tr.ChainedTransform(transform_list=[first, tr.Ordered(positive=False) as last]):
            if isinstance(first, tr.LogTransform | tr.LogOddsTransform) or _rises(first, rv):
                return [*(implied_limits(first, rv) or []), *(implied_limits(last, rv) or [])]
    return None


def _rises(transform: tr.Transform, rv: TensorVariable) -> bool:
    """An interval's transform falls if it has no lower end."""
    if not isinstance(transform, tr.IntervalTransform):
        return False
    lower = pt.as_tensor(transform.get_a_and_b(rv.owner.inputs)[0])
    is_fixed = not draws_random_numbers(lower)
    return not is_fixed or bool(np.isfinite(interpreter.evaluate([lower], {})[0]).all())
