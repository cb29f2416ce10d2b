"""Metropolis-Hastings walks. A tuning constant that is left out adapts during tuning."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Record
from custom_steps.compiler.source import TUNING
from custom_steps.kernels import dense, metropolis
from custom_steps.kernels.packing import LARGEST_INTEGER
from custom_steps.structure.factors import Declined
from custom_steps.symbolic.expressions import Array, Variable
from custom_steps.updates.blocks import Block
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.metrics import Ellipse
from custom_steps.updates.move import Move

# The best acceptance rates for normal targets (Gelman, Roberts and Gilks, 1996).
_RATE_IN_ONE_DIMENSION = 0.44
_RATE_IN_MANY = 0.234

_LARGEST_SCALE = 1e150
_LARGEST_LOG_FACTOR = 30.0
_LARGEST_BLOCK = 5000  # Each of its matrices takes 200 MB.
_STATISTICS = {"accept": float, "scale": float}


def _per_element(variable: Variable, what: str, setting: ArrayLike, above: float = 0) -> Array:
    try:
        values = np.broadcast_to(np.asarray(setting, dtype=float), variable.shape).flatten()
    except ValueError:
        raise ValueError(
            f"{what} does not fit {variable.name}, of shape {variable.shape}"
        ) from None
    if not (np.isfinite(values) & (values > above)).all():
        raise ValueError(f"{what} for {variable.name} must be finite and above {above:g}")
    return values


class _SiteWalk:
    """One pass of Metropolis-Hastings over a variable's elements, each with its own scale.

    A scale adapts up to the `span` of the support, in the walk's own units. A larger one could
    keep its acceptance rate while it only hopped between the ends.
    """

    def __init__(self, variable: Variable, scale: Array | None, span: Array) -> None:
        self.variable, self.adapts = variable, scale is None
        self.most = np.clip(span, 1e-150, _LARGEST_SCALE)
        self.scale = Buffer(
            variable.size, initial=self.most.clip(max=1) if scale is None else scale
        )
        self.proposal, self.log_ratio, self.accepted = (Buffer(variable.size) for _ in range(3))

    def decide(self, code: Code, conditional: Conditional) -> None:
        routines = conditional.site_routines(code, self.variable)
        arrays = self.variable, self.proposal, self.log_ratio, self.accepted
        code.call(metropolis.accept_sites, RNG, STATUS, *routines, *arrays)
        if self.adapts:
            _adapt(code, self.scale, self.most, self.accepted, _RATE_IN_ONE_DIMENSION)


def _adapt(code: Code, scale: Buffer, most: Array, accepted: Buffer, rate: float) -> None:
    with code.block(f"if {TUNING}"):
        code.call(metropolis.adapt_scales, scale, most, accepted, rate, Buffer(1, np.int64))


def _report(
    code: Code, report: Record, walks: Sequence[_SiteWalk], shown: Callable[[str], str] = str
) -> None:
    size = sum(walk.variable.size for walk in walks)

    def average(buffers: list[Buffer]) -> str:
        return " + ".join(
            f"{code.argument(buffer.size / size)} * {code.invocation(metropolis.average, buffer)}"
            for buffer in buffers
        )

    code.assign(report, "accept", average([walk.accepted for walk in walks]))
    code.assign(report, "scale", shown(average([walk.scale for walk in walks])))


@dataclass(frozen=True, eq=False)
class RandomWalk(Move):
    """Add a normal increment to each element in turn, or to all of them at once if `blocked`."""

    scale: Any = None
    blocked: bool = False
    cov: ArrayLike | None = None

    statistics = _STATISTICS

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        with conditional.freed(code) as free:
            scales = self._scales(free)
            if self.blocked or self.cov is not None:
                _write_block(code, Block(free), self._fixed_axes(free, scales), report)
                return
            spans = (x.upper - x.lower for x in free.variables)
            walks = list(map(_SiteWalk, free.variables, scales, spans, strict=True))
            for walk, x in zip(walks, free.variables, strict=True):
                arrays = walk.proposal, x, walk.scale, np.full(x.size, int(x.discrete))
                code.call(metropolis.propose_walk, RNG, *arrays, x.packing)
                walk.decide(code, free)
            _report(code, report, walks)

    def _scales(self, conditional: Conditional) -> list[Any]:
        own, scale = conditional.variables, self.scale
        if scale is not None and self.cov is not None:
            raise ValueError(f"RandomWalk({conditional}) takes a scale or a cov, not both")
        one_each = len(own) > 1 and (isinstance(scale, list | tuple) or np.ndim(scale) > 0)
        if len(scales := list(scale) if one_each else [scale] * len(own)) != len(own):
            raise ValueError(f"RandomWalk({conditional}) needs one scale, or one for each variable")
        pairs = zip(own, scales, strict=True)
        return [None if s is None else _per_element(x, "scale", s) for x, s in pairs]

    def _fixed_axes(self, conditional: Conditional, scales: list[Any]) -> Array | None:
        n, name = conditional.size, f"RandomWalk({conditional})"
        if n > _LARGEST_BLOCK:
            raise ValueError(f"{name} has {n} elements, and a block may have {_LARGEST_BLOCK}")
        if self.cov is not None:
            cov = np.atleast_2d(np.asarray(self.cov, dtype=float))
            if cov.shape != (n, n) or not np.allclose(cov, cov.T) or linalg.eigvalsh(cov)[0] <= 0:
                raise ValueError(f"cov for {name} must be a positive definite {n} x {n} matrix")
            return np.flip(linalg.cholesky(np.flip(cov)))  # Lower triangular, with A'A = cov.
        if 0 < (missing := sum(scale is None for scale in scales)) < len(scales):
            raise ValueError(f"a blocked {name} needs a scale for every variable, or for none")
        return None if missing else np.diag(np.concatenate(scales))


def _write_block(code: Code, block: Block, axes: Array | None, report: Record) -> None:
    """Without `axes`, they are learnt from the draws (Haario, Saksman and Tamminen, 2001)."""
    n, density, scale, accepted = block.size, block.enter(code), Buffer(1, initial=1.0), Buffer(1)
    ellipse = Ellipse(n, axes)
    arrays = block.proposal, block.position, ellipse.axes, scale, block.discrete
    code.call(metropolis.propose_block_walk, RNG, *arrays)
    code.assign(report, "accept", moved := block.accept(code, density))
    if axes is None:
        code.store(accepted, "0", moved)
        rate = _RATE_IN_MANY + (_RATE_IN_ONE_DIMENSION - _RATE_IN_MANY) / n
        # The scale multiplies the unit matrix at first, and the learnt spread later.
        span = max((x.upper - x.lower).max(initial=0) for x in block.variables)
        _adapt(code, scale, np.clip([span], 2.38, _LARGEST_SCALE), accepted, rate)
        with (
            code.block(f"if {TUNING}"),
            code.block(f"if {ellipse.learn(code, block.position, moved)}"),
        ):
            code.store(scale, "0", code.argument(2.38 / math.sqrt(n)))
    code.assign(report, "scale", code.invocation(dense.typical_step, ellipse.axes, scale, n))


@dataclass(frozen=True, eq=False)
class Multiplicative(Move):
    """Propose x times u, with u uniform between 1/a and a."""

    a: ArrayLike | None = None

    statistics = _STATISTICS

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        x = conditional.variable
        has_both_signs = ((x.lower < 0) & (x.upper > 0)).any()
        if has_both_signs or x.discrete or x.simplex or conditional.structure.is_curved(x.name):
            raise Declined(
                f"Multiplicative({x.name}) cannot reach every value: {x.name} must be real, of one "
                "sign and no simplex"
            )
        log_a = None if self.a is None else np.log(_per_element(x, "a", self.a, above=1))
        with np.errstate(divide="ignore"):
            span = abs(np.log(abs(x.upper)) - np.log(abs(x.lower)))
        walk = _SiteWalk(x, log_a, span.clip(max=_LARGEST_LOG_FACTOR))
        arrays = walk.proposal, walk.log_ratio, x, walk.scale
        code.call(metropolis.propose_multiple, RNG, *arrays, x.packing)
        walk.decide(code, conditional)
        _report(code, report, [walk], "math.exp({})".format)


@dataclass(frozen=True, eq=False)
class LogitWalk(Move):
    """A normal walk on the logit scale, for an integer with two bounds."""

    scale: ArrayLike | None = None
    lower: ArrayLike = -math.inf
    upper: ArrayLike = math.inf

    statistics = _STATISTICS

    def write(self, code: Code, conditional: Conditional, report: Record) -> None:
        x = conditional.variable
        if not x.discrete:
            raise Declined(f"LogitWalk({x.name}) is for integers, and {x.name} is real")
        lower = np.maximum(x.lower, np.ceil(np.broadcast_to(self.lower, x.shape)).ravel())
        upper = np.minimum(x.upper, np.floor(np.broadcast_to(self.upper, x.shape)).ravel())
        for keyword, ends in (("lower", lower), ("upper", upper)):
            if (abs(ends) >= LARGEST_INTEGER).any():
                raise Declined(
                    f"the model gives {x.name} no fixed {keyword} bound: pass {keyword}="
                )
        if (lower > upper).any():
            raise ValueError(f"no possible value of {x.name} lies between lower and upper")
        scale = None if self.scale is None else _per_element(x, "scale", self.scale)
        # From the middle, this reaches an end's cell: the logit has the ends at plus and minus it.
        walk = _SiteWalk(x, scale, np.log(2 * (upper - lower) + 1).clip(min=1))
        arrays = walk.proposal, walk.log_ratio, x, walk.scale
        code.call(metropolis.propose_logit_walk, RNG, *arrays, lower, upper)
        walk.decide(code, conditional)
        _report(code, report, [walk])
