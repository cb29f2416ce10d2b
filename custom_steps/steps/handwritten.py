"""A model's record of the steps that hold a user's own code, so that a report can test them."""

from typing import Any

import pymc as pm

from custom_steps.updates.move import Move


class _Record(dict[tuple[str, int], Any]):
    """Kept on the model, and left behind when that is copied or sent to another process."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Record, ()


def record_of(model: pm.Model) -> _Record:
    return vars(model.root).setdefault("_handwritten_steps", _Record())


def users_code(move: Move) -> object | None:
    """The part of a move that no density vouches for: a function, a step method, or all of it."""
    if not type(move).__module__.startswith("custom_steps."):
        return move
    return getattr(move, "users_code", None)
