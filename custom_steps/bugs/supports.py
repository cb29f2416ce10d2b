"""Data that no value of the parameters could explain, named with their element."""

from collections.abc import Callable, Sequence

import numpy as np

from custom_steps.bugs.distributions import DISTRIBUTIONS, family_of
from custom_steps.bugs.nodes import Piece
from custom_steps.bugs.text import Problem
from custom_steps.bugs.values import Value

type End = float | Value | None
type Range = tuple[End, End]

_ROUNDING = 1e-8  # A count that a data block computed may be this far from whole.

_RANGES: dict[str, Callable[..., Range]] = {
    "dbern dbeta ddirch": lambda *_: (0, 1),
    "dchisqr dexp df dgamma dgen.gamma dlnorm dnchisqr dscaled.gamma dweib": lambda *_: (0, None),
    "dhyper dmulti dnegbin dpois": lambda *_: (0, None),
    "dbetabin dbin": lambda *parameters: (0, parameters[-1]),
    "dcat": lambda p: (1, p.with_rank(1).dims[0]),
    "dordered.logit dordered.probit": lambda _, cuts: (1, cuts.with_rank(1).dims[0] + 1),
    "dpar": lambda _, least: (least, None),
    "dunif": lambda lower, upper: (lower, upper),
}
_SUPPORTS = {DISTRIBUTIONS[name]: ends for names, ends in _RANGES.items() for name in names.split()}


def require_support(piece: Piece, parameters: Sequence[Value], truncation: Range) -> None:
    """Ends that are random cannot be checked here, and are left to the sampler."""
    data = piece.array.values[piece.elements]

    def refuse(wrong: np.ndarray, cause: str) -> None:
        if wrong.any():
            element = piece.array.label(piece.elements[wrong][0])
            raise Problem(f"{element} is {data[wrong][0]:.12g}, but {cause}")

    refuse(np.isinf(data), "must be finite")
    support = _SUPPORTS.get(family_of(piece.call.name))
    for ends in (support(*parameters) if support else (None, None), truncation):
        for end, beyond, word in zip(ends, (np.less, np.greater), ("least", "most"), strict=True):
            if end is None or (isinstance(end, Value) and not end.is_fixed):
                continue
            limits = np.broadcast_to(end.rows if isinstance(end, Value) else end, data.shape)
            if (wrong := beyond(data, limits) & (abs(data - limits) > _ROUNDING)).any():
                refuse(wrong, f"must be at {word} {limits[wrong][0]:.12g}")
    if piece.call.name == "dlnorm":
        refuse(data == 0, "must be above 0")
