"""Stop PyMC from wrapping large counts around.

It casts integer data to 32 bits without a check, so that an observed 10,000,000,000 becomes
1,410,065,408 before any sampler sees it, and no trace of the true value is left. This is the one
change that we make to PyMC: data that would not survive the cast keep their type.
"""

from collections.abc import Callable
from typing import Any

import wrapt


def _unless_wrapped(cast: Callable[..., Any], _: Any, args: Any, kwargs: Any) -> Any:
    import numpy as np  # The command starts without it.

    (data,), result = args, cast(*args, **kwargs)
    is_integer = isinstance(data, np.ndarray) and data.dtype.kind in "iu"
    return data.astype(np.int64) if is_integer and (result != data).any() else result


def keep_wide_integers() -> None:
    """Takes effect at once, or whenever PyMC comes to be imported."""
    wrapt.register_post_import_hook(
        lambda module: wrapt.wrap_function_wrapper(module, "smarttypeX", _unless_wrapped),
        "pymc.pytensorf",
    )
