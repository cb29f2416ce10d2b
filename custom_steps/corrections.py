"""Corrections to PyMC, where it would silently give another model's density."""

from collections.abc import Callable
from typing import Any

import wrapt


def _unless_wrapped(cast: Callable[..., Any], _: Any, args: Any, kwargs: Any) -> Any:
    import numpy as np  # The command starts without it.

    (data,), result = args, cast(*args, **kwargs)
    is_integer = isinstance(data, np.ndarray) and data.dtype.kind in "iu"
    return data.astype(np.int64) if is_integer and (result != data).any() else result


def _keep_wide_integers(pytensorf: Any) -> None:
    """PyMC casts integer data to 32 bits, so that 10,000,000,000 becomes 1,410,065,408."""
    wrapt.wrap_function_wrapper(pytensorf, "smarttypeX", _unless_wrapped)


def _keep_rows_apart(multivariate: Any) -> None:
    """Given a precision matrix for each row, PyMC's MvNormal multiplies the rows together."""
    of_one_row = multivariate.precision_mv_normal_logp

    def logp(op: Any, values: Any, rng: Any, size: Any, mean: Any, tau: Any, **_: Any) -> Any:
        if values[0].ndim == 1:
            return of_one_row(op, values, rng, size, mean, tau)
        covariance = multivariate.pt.linalg.inv(tau)
        return multivariate.MvNormal.logp(values[0], mean, covariance)

    multivariate._logprob.register(multivariate.PrecisionMvNormalRV, logp)


def correct_pymc() -> None:
    """Takes effect at once, or whenever PyMC comes to be imported."""
    wrapt.register_post_import_hook(_keep_wide_integers, "pymc.pytensorf")
    wrapt.register_post_import_hook(_keep_rows_apart, "pymc.distributions.multivariate")
