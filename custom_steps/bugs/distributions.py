"""The distributions of the language, in its own parameterisations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorConstant, TensorVariable

from custom_steps.bugs import variables
from custom_steps.bugs.shares import probabilities
from custom_steps.bugs.text import Problem
from custom_steps.bugs.values import Dims, Value, describe, whole_numbers

type Tensor = TensorVariable

_ROUNDING = 1e-6  # Of a correlation, in a matrix that was inverted or printed.


@dataclass(frozen=True)
class Family:
    """`ranks` counts the axes of each parameter, and `rank` those of a draw."""

    dist: Callable[..., Tensor]
    ranks: tuple[int, ...]
    rank: int = 0
    weights: int | None = None  # The parameter that need only be proportional to probabilities.

    def require_count(self, count: int) -> None:
        if count != len(self.ranks):
            raise Problem(f"it takes {len(self.ranks)} parameter(s), and not {count}")

    def tensors(self, parameters: Sequence[Value]) -> list[Tensor]:
        self.require_count(len(parameters))
        values = [x.with_rank(rank) for x, rank in zip(parameters, self.ranks, strict=True)]
        if len({length for x in values for length in x.dims}) > 1:
            shapes = ", and ".join(describe(x.dims) for x in values if x.dims)
            raise Problem(f"its parameters do not match: {shapes}")
        if any(x.mask is not None for x in values) and len(values) > 1:
            raise Problem("its parameters' lengths must be the same in every turn of the loop")
        for matrix in (x.rows for x in values if len(x.dims) == 2 and x.is_fixed):
            scales = np.sqrt(abs(np.diagonal(matrix, 0, -1, -2)))[..., None]
            if (abs(matrix - matrix.mT) > _ROUNDING * scales * scales.mT).any():
                raise Problem("its matrix must be symmetric")
        return [probabilities(x) if k == self.weights else x.tensor for k, x in enumerate(values)]

    def dims(self, parameters: Sequence[Value]) -> Dims:
        """The shape of one draw."""
        return next((x.dims[:1] for x in parameters if x.dims), (1,)) * self.rank


def _data(x: Tensor, what: str) -> Any:
    if not isinstance(x, TensorConstant):
        raise Problem(f"{what} must be data")
    return whole_numbers(x.data, what)


def _freedom(k: Tensor) -> int:
    first, *others = np.unique(_data(k, "the degrees of freedom"))
    if others:
        raise Problem("the degrees of freedom must be the same in every turn of the loop")
    return int(first)


def _count(n: Tensor) -> Tensor:
    """A size that is no whole number is impossible, and is not rounded."""
    if isinstance(n, TensorConstant):
        return pt.constant(_data(n, "the size"))
    return pt.where(pt.eq(n, pt.floor(n)), n, -1).astype("int64")


def _hypergeometric(n1: Tensor, n2: Tensor, m1: Tensor, odds: Tensor) -> Tensor:
    white, black, drawn = (_data(x, "each count")[..., None] for x in (n1, n2, m1))
    k = np.arange(np.minimum(white, drawn).max() + 1)
    ways = pm.logp(pm.HyperGeometric.dist(white + black, white, drawn), k)
    return pm.Categorical.dist(logit_p=ways + k * pt.log(odds)[..., None])


def _ordered(cdf: Callable[[Tensor], Tensor]) -> Family:
    def dist(mean: Tensor, cuts: Tensor) -> Tensor:
        below = cdf(cuts - mean[..., None])
        parts = [below[..., :1], pt.diff(below), 1 - below[..., -1:]]
        return variables.Categorical.rv_op(pt.concatenate(parts, axis=-1))

    return Family(dist, (0, 1))


def _scalar(dist: Callable[..., Tensor]) -> Family:
    return Family(dist, (0,) * dist.__code__.co_argcount)


DISTRIBUTIONS = {
    "dbeta": _scalar(lambda a, b: pm.Beta.dist(a, b)),
    "dchisqr": _scalar(lambda k: pm.Gamma.dist(k / 2, 0.5)),
    "ddexp": _scalar(lambda mu, tau: pm.Laplace.dist(mu, 1 / tau)),
    "dexp": _scalar(lambda rate: pm.Exponential.dist(rate)),
    "df": _scalar(lambda n, m: variables.ScaledF.rv_op(n, m, np.float64(1))),
    "dflat": _scalar(lambda: pm.Flat.dist()),
    "dgamma": _scalar(lambda r, rate: pm.Gamma.dist(r, rate)),
    "dgen.gamma": _scalar(lambda r, rate, b: variables.GeneralisedGamma.rv_op(r, rate, b)),
    "dlnorm": _scalar(lambda mu, tau: pm.LogNormal.dist(mu, tau=tau)),
    "dlogis": _scalar(lambda mu, tau: pm.Logistic.dist(mu, 1 / tau)),
    "dnchisqr": _scalar(lambda k, shift: variables.NoncentralChiSquared.rv_op(k, shift)),
    "dnorm": _scalar(lambda mu, tau: pm.Normal.dist(mu, tau=tau)),
    "dpar": _scalar(lambda alpha, c: pm.Pareto.dist(alpha, c)),
    # The precision whose standard deviation is a half t.
    "dscaled.gamma": _scalar(lambda s, df: variables.ScaledF.rv_op(df, np.float64(1), s**-2)),
    "dt": _scalar(lambda mu, tau, k: pm.StudentT.dist(k, mu=mu, lam=tau)),
    "dunif": _scalar(lambda a, b: pm.Uniform.dist(a, b)),
    "dweib": _scalar(lambda v, rate: variables.Weibull.rv_op(v, rate)),
    "dbern": _scalar(lambda p: pm.Bernoulli.dist(p)),
    "dbetabin": _scalar(lambda a, b, n: pm.BetaBinomial.dist(alpha=a, beta=b, n=_count(n))),
    "dbin": _scalar(lambda p, n: pm.Binomial.dist(_count(n), p)),
    "dhyper": _scalar(_hypergeometric),
    "dnegbin": _scalar(lambda p, r: pm.NegativeBinomial.dist(n=r, p=p)),
    "dpois": _scalar(lambda mean: pm.Poisson.dist(mean)),
    "dcat": Family(variables.Categorical.rv_op, (1,), weights=0),
    "dordered.logit": _ordered(pt.sigmoid),
    "dordered.probit": _ordered(pm.math.invprobit),
    "dnormmix": Family(
        lambda mu, tau, w: pm.NormalMixture.dist(w, mu, tau=tau), (1, 1, 1), weights=2
    ),
    "ddirch": Family(pm.Dirichlet.dist, (1,), 1),
    "dmnorm": Family(lambda mu, tau: pm.MvNormal.dist(mu, tau=tau), (1, 2), 1),
    "dmnorm.vcov": Family(lambda mu, cov: pm.MvNormal.dist(mu, cov), (1, 2), 1),
    "dmt": Family(lambda mu, tau, k: pm.MvStudentT.dist(k, mu=mu, tau=tau), (1, 2, 0), 1),
    "dmulti": Family(variables.Multinomial.rv_op, (1, 0), 1, weights=0),
    "dwish": Family(
        lambda r, k: pm.Wishart.dist(_freedom(k), pt.linalg.inv(r)),
        (2, 0),
        2,
    ),
}
_ALIASES = {"dbinom": "dbin", "dchisq": "dchisqr", "ddirich": "ddirch", "dnbinom": "dnegbin"}
_ALIASES |= {"dweibull": "dweib", "dmultinom": "dmulti", "gen.gamma": "dgen.gamma"}
DISTRIBUTIONS |= {alias: DISTRIBUTIONS[name] for alias, name in _ALIASES.items()}

# These are functions, which data on their left turn into constraints.
OBSERVABLE = ("dinterval", "dsum", "sum", "dround")
CAR = "car.normal"


def family_of(name: str) -> Family:
    if name not in DISTRIBUTIONS:
        raise Problem(f"the distribution {name} is unknown, or not supported")
    return DISTRIBUTIONS[name]
