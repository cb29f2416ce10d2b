"""Advice for a distribution that lacks `.dist`, which PyMC refuses before any step sees it."""

from collections.abc import Callable
from typing import Any

import pymc as pm
import wrapt


def hint_at_dist() -> None:
    """Add a sentence to PyMC's errors for a missing or a taken name. Nothing else changes."""
    wrapt.wrap_function_wrapper(pm.Distribution, "__new__", _with_hint)


def _with_hint(declare: Callable[..., Any], _: Any, args: Any, kwargs: Any) -> Any:
    try:
        return declare(*args, **kwargs)
    except (TypeError, ValueError) as error:
        family, name = args[0], args[1] if args[1:] else kwargs.get("name")
        if not isinstance(name, str) or str(error).endswith("already exists."):
            error.args = (
                f"{str(error).rstrip('.')}. If this is a step's conditional or proposal, it needs "
                f".dist and no name: write {family.__name__}.dist(...)",
            )
        raise
