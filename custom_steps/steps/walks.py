"""Ready-made Metropolis-Hastings moves. A tuning constant that is left out adapts during tuning."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable
from scipy import linalg

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import RNG, STATUS, Buffer
from custom_steps.compiler.source import TUNING
from custom_steps.kernels import draws, metropolis
from custom_steps.kernels.packing import LARGEST_INTEGER
from custom_steps.steps import targets
from custom_steps.steps.base import Step, Variables
from custom_steps.structure.factors import Factor
from custom_steps.structure.model import Structure
from custom_steps.symbolic.expressions import Array, Variable

# The best acceptance rates for normal targets (Gelman, Roberts and Gilks, 1996).
_RATE_IN_ONE_DIMENSION = 0.44
_RATE_IN_MANY = 0.234

_LARGEST_SCALE = 1e150
_LARGEST_LOG_FACTOR = 30.0
_LARGEST_BLOCK = 5000  # Its covariance matrix takes 200 MB.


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

    def decide(self, code: Code, factors: Sequence[Factor]) -> None:
        routines = targets.site_routines(code, self.variable, factors)
        arrays = self.variable, self.proposal, self.log_ratio, self.accepted
        code.call(metropolis.accept_sites, RNG, STATUS, *routines, *arrays)
        if self.adapts:
            _adapt(code, self.scale, self.most, self.accepted, _RATE_IN_ONE_DIMENSION)


def _adapt(code: Code, scale: Buffer, most: Array, accepted: Buffer, rate: float) -> None:
    with code.block(f"if {TUNING}"):
        code.call(metropolis.adapt_scales, scale, most, accepted, rate, Buffer(1, np.int64))


def _report(
    code: Code, report: Buffer, walks: Sequence[_SiteWalk], shown: Callable[[str], str] = str
) -> None:
    size = sum(walk.variable.size for walk in walks)

    def average(buffers: list[Buffer]) -> str:
        return " + ".join(
            f"{code.argument(buffer.size / size)} * {code.invocation(metropolis.average, buffer)}"
            for buffer in buffers
        )

    code.store(report, "0", average([walk.accepted for walk in walks]))
    code.store(report, "1", shown(average([walk.scale for walk in walks])))


class RandomWalk(Step):
    """Add a normal increment, rounded for integers. A proposal outside the support is rejected.

    A simplex, or another variable with fewer degrees of freedom than elements, walks in PyMC's
    coordinates for it.

    Parameters
    ----------
    vars
        A free variable, or a list of them.
    scale : float or array, optional
        The increment's standard deviation: one for all, or a list with one for each variable.
    blocked : bool, default False
        Move all elements at once instead of one by one. Without a `scale` or a `cov`, the
        covariance is then learnt during tuning (Haario, Saksman and Tamminen, 2001).
    cov : matrix, optional
        The covariance of a blocked increment, over all elements in order.
    """

    statistics = ("accept", "scale")

    def __init__(
        self,
        vars: Variables,
        scale: Any = None,
        *,
        blocked: bool = False,
        cov: ArrayLike | None = None,
        model: pm.Model | None = None,
    ) -> None:
        super().__init__(vars, model)
        if scale is not None and cov is not None:
            raise ValueError(f"{self!r} takes a scale or a cov, not both")
        count = len(self.names)
        one_each = count > 1 and (isinstance(scale, list | tuple) or np.ndim(scale) > 0)
        self.scales = list(scale) if one_each else [scale] * count
        if len(self.scales) != count:
            raise ValueError(f"{self!r} needs one scale, or one for each variable")
        self.blocked, self.cov = blocked or cov is not None, cov
        self.conditional = "block" if self.blocked else ""
        self.validate()

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        own = self.variables(structure)
        with targets.free_coordinates(code, structure, own, structure.factors) as (
            variables,
            factors,
        ):
            scales = [
                None if scale is None else _per_element(variable, "scale", scale)
                for variable, scale in zip(variables, self.scales, strict=True)
            ]
            if self.blocked:
                self._write_block(code, targets.Block(variables, factors), scales, report)
            else:
                spans = (x.upper - x.lower for x in variables)
                walks = list(map(_SiteWalk, variables, scales, spans))
                self._write_sites(code, walks, factors, report)

    def _write_sites(
        self, code: Code, walks: list[_SiteWalk], factors: list[Factor], report: Buffer
    ) -> None:
        for walk in walks:
            discrete = np.full(walk.variable.size, int(walk.variable.discrete))
            arrays = walk.proposal, walk.variable, walk.scale, discrete
            code.call(metropolis.propose_walk, RNG, *arrays, walk.variable.packing)
            walk.decide(code, factors)
        _report(code, report, walks)

    def _write_block(
        self, code: Code, block: targets.Block, scales: list[Any], report: Buffer
    ) -> None:
        n = block.size
        if n > _LARGEST_BLOCK:
            raise ValueError(f"{self!r} has {n} elements, and a block may have {_LARGEST_BLOCK}")
        adapts = self.cov is None and all(scale is None for scale in scales)
        ellipse = targets.Ellipse(block, None if adapts else self._fixed_factor(n, scales))
        factor = ellipse.factor
        scale = Buffer(1, initial=1.0)
        density = block.enter(code)
        code.call(
            draws.correlated,
            RNG,
            block.proposal,
            block.position,
            factor,
            f"{code.pointer(scale)}[0]",
        )
        code.call(metropolis.round_where, block.proposal, block.discrete)
        block.accept(code, density, report)
        if adapts:
            rate = _RATE_IN_MANY + (_RATE_IN_ONE_DIMENSION - _RATE_IN_MANY) / n
            # The scale multiplies the unit matrix at first, and the learnt spread later.
            span = max((x.upper - x.lower).max(initial=0) for x in block.variables)
            _adapt(code, scale, np.clip([span], 2.38, _LARGEST_SCALE), report, rate)
            with code.block(f"if {TUNING} and {ellipse.learn(code, f'{code.pointer(report)}[0]')}"):
                code.store(scale, "0", code.argument(2.38 / math.sqrt(n)))
        code.store(report, "1", code.invocation(metropolis.typical_step, factor, scale, n))

    def _fixed_factor(self, size: int, scales: list[Any]) -> Array:
        if self.cov is None:
            if any(scale is None for scale in scales):
                raise ValueError(
                    f"a blocked {self!r} needs a scale for every variable, or for none"
                )
            return np.diag(np.concatenate(scales))
        cov = np.atleast_2d(np.asarray(self.cov, dtype=float))
        if cov.shape != (size, size) or not np.allclose(cov, cov.T) or linalg.eigvalsh(cov)[0] <= 0:
            raise ValueError(f"cov for {self!r} must be a positive definite {size} x {size} matrix")
        return linalg.cholesky(cov, lower=True)


class Multiplicative(Step):
    """Propose x times u, with u uniform between 1/a and a. The Hastings factor is 1/u.

    Parameters
    ----------
    var
        A real variable of one sign, since no proposal changes the sign.
    a : float or array, optional
        Above 1. It is reported as the step's scale.
    """

    statistics = ("accept", "scale")

    def __init__(
        self, var: TensorVariable, a: ArrayLike | None = None, *, model: pm.Model | None = None
    ) -> None:
        super().__init__([var], model)
        self.a = a
        self.validate()

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        (x,) = self.variables(structure)
        if (
            x.discrete
            or x.simplex
            or structure.is_curved(x.name)
            or ((x.lower < 0) & (x.upper > 0)).any()
        ):
            raise ValueError(
                f"{self!r} cannot reach every value: {x.name} must be real, of one sign and "
                "no simplex"
            )
        log_a = None if self.a is None else np.log(_per_element(x, "a", self.a, above=1))
        with np.errstate(divide="ignore"):
            span = abs(np.log(abs(x.upper)) - np.log(abs(x.lower)))
        walk = _SiteWalk(x, log_a, span.clip(max=_LARGEST_LOG_FACTOR))
        code.call(
            metropolis.propose_multiple,
            RNG,
            walk.proposal,
            walk.log_ratio,
            x,
            walk.scale,
            x.packing,
        )
        walk.decide(code, structure.factors)
        _report(code, report, [walk], "math.exp({})".format)


class LogitWalk(Step):
    """A normal walk on the logit scale, for an integer with two bounds.

    With l(y) = logit((y - lower + 1/2) / (upper - lower + 1)), the proposal is the integer whose
    cell holds l(x) plus a normal increment. The Hastings factor is the ratio of the two cells'
    exact probabilities.

    Parameters
    ----------
    var
        An integer variable.
    scale : float or array, optional
        The increment's standard deviation.
    lower, upper : int, optional
        The bounds, where the model gives none. The chain stays between them, so they truncate
        the posterior.
    """

    statistics = ("accept", "scale")

    def __init__(
        self,
        var: TensorVariable,
        scale: ArrayLike | None = None,
        *,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        model: pm.Model | None = None,
    ) -> None:
        super().__init__([var], model)
        self.scale = scale
        self.lower = -math.inf if lower is None else lower
        self.upper = math.inf if upper is None else upper
        self.validate()

    def write(self, code: Code, structure: Structure, report: Buffer) -> None:
        (x,) = self.variables(structure)
        if not x.discrete:
            raise ValueError(f"{self!r} is for integers, and {x.name} is real")
        lower = np.maximum(x.lower, np.ceil(np.broadcast_to(self.lower, x.shape)).ravel())
        upper = np.minimum(x.upper, np.floor(np.broadcast_to(self.upper, x.shape)).ravel())
        for keyword, ends in (("lower", lower), ("upper", upper)):
            if (abs(ends) >= LARGEST_INTEGER).any():
                raise ValueError(
                    f"the model gives {x.name} no fixed {keyword} bound: pass {keyword}="
                )
        if (lower > upper).any():
            raise ValueError(f"no possible value of {x.name} lies between lower and upper")
        scale = None if self.scale is None else _per_element(x, "scale", self.scale)
        # From the middle, this reaches an end's cell: the logit has the ends at plus and minus it.
        walk = _SiteWalk(x, scale, np.log(2 * (upper - lower) + 1).clip(min=1))
        code.call(
            metropolis.propose_logit_walk,
            RNG,
            walk.proposal,
            walk.log_ratio,
            x,
            walk.scale,
            lower,
            upper,
        )
        walk.decide(code, structure.factors)
        _report(code, report, [walk])
