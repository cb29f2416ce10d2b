"""Random variables that PyMC lacks, or writes in a form that hides their structure."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.dist_math import check_parameters, logpow
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.logprob.abstract import _icdf, _logcdf, _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

type Tensor = TensorVariable
type Draw = tuple[Any, TensorVariable]  # The generator's next state, and the value.


class Formula(SymbolicRandomVariable):
    """A subclass gives `draw`, `density` and `typical`, and may give `log_cdf` and `quantile`."""

    draw: ClassVar[Any]
    density: ClassVar[Any]
    typical: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._print_name = cls.__name__, rf"\operatorname{{{cls.__name__}}}"

    @classmethod
    def rv_op(cls, *given: Any, rng: Any = None, size: Any = None) -> Tensor:
        parameters = [pt.as_tensor(x) for x in given]
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(*parameters, ndims_params=cls.ndims_params)
        inner = [x.type() for x in parameters]  # One variable may be two of the parameters.
        drawn = cls.draw(*inner, rng=rng, size=size, return_next_rng=True)
        return cls(inputs=[rng, size, *inner], outputs=list(drawn))(rng, size, *parameters)

    @staticmethod
    def log_cdf(*_: Any) -> Tensor:
        raise NotImplementedError("this distribution has no cumulative form")

    @staticmethod
    def quantile(*_: Any) -> Tensor:
        raise NotImplementedError("this distribution has no quantile function")


class Positive(Formula):
    """Its values and its parameters are positive reals."""


def _checked(op: Formula, result: Tensor, value: Tensor, parameters: Any) -> Tensor:
    if not isinstance(op, Positive):
        return result
    return check_parameters(pt.where(value < 0, -np.inf, result), *(x > 0 for x in parameters))


@_logprob.register(Formula)
def _density(op: Formula, values: Any, rng: Any, size: Any, *parameters: Any, **_: Any) -> Tensor:
    return _checked(op, type(op).density(values[0], *parameters), values[0], parameters)


@_logcdf.register(Formula)
def _cdf(op: Formula, value: Tensor, rng: Any, size: Any, *parameters: Any, **_: Any) -> Tensor:
    return _checked(op, op.log_cdf(value, *parameters), value, parameters)


@_icdf.register(Formula)
def _quantile(
    op: Formula, value: Tensor, rng: Any, size: Any, *parameters: Any, **_: Any
) -> Tensor:
    return op.quantile(value, *parameters)


@_support_point.register(Formula)
def _start(op: Formula, rv: Tensor, rng: Any, size: Any, *parameters: Any) -> Tensor:
    typical = type(op).typical(*parameters)
    core = tuple(typical.shape)[typical.ndim - op.ndim_supp :]
    return pt.full((*size, *core), typical).astype(rv.dtype)


@transforms._default_transform.register(Positive)
def _on_the_log_scale(op: Positive, rv: Tensor) -> transforms.Transform:
    return transforms.log


class Categorical(Formula):
    """Its values count from 1. The probabilities are known to add up to one."""

    name, extended_signature = "dcat", "[rng],[size],(k)->[rng],()"

    @staticmethod
    def draw(p: Tensor, **how: Any) -> Draw:
        rng, x = pt.random.categorical(p, **how)
        return rng, x + 1

    @staticmethod
    def density(x: Tensor, p: Tensor) -> Tensor:
        count = p.shape[-1]
        index = pt.clip(x - 1, 0, count - 1).astype("int64")
        ndim = max(index.ndim + 1, p.ndim)
        own = pt.take_along_axis(
            pt.atleast_Nd(p, n=ndim), pt.atleast_Nd(index[..., None], n=ndim), -1
        )
        return check_parameters(
            pt.where((x < 1) | (x > count), -np.inf, pt.log(own[..., 0])), p >= 0
        )

    @staticmethod
    def log_cdf(x: Tensor, p: Tensor) -> Tensor:
        return pt.log((p * (pt.arange(1, p.shape[-1] + 1) <= x[..., None])).sum(axis=-1))

    @staticmethod
    def typical(p: Tensor) -> Tensor:
        return p.argmax(axis=-1) + 1


class Multinomial(Formula):
    """The probabilities are known to add up to one."""

    name, extended_signature = "dmulti", "[rng],[size],(k),()->[rng],(k)"

    @staticmethod
    def draw(p: Tensor, n: Tensor, **how: Any) -> Draw:
        return pt.random.multinomial(n.astype("int64"), p, **how)

    @staticmethod
    def density(x: Tensor, p: Tensor, n: Tensor) -> Tensor:
        result = pt.gammaln(n + 1) + (logpow(p, x) - pt.gammaln(x + 1)).sum(axis=-1)
        is_possible = (x >= 0).all(axis=-1) & pt.eq(x.sum(axis=-1), n)
        return check_parameters(pt.where(is_possible, result, -np.inf), p >= 0)

    @staticmethod
    def typical(p: Tensor, n: Tensor) -> Tensor:
        return pt.diff(
            pt.concatenate([0 * (ends := pt.round(n[..., None] * p.cumsum(-1)))[..., :1], ends], -1)
        )


class Weibull(Positive):
    name, extended_signature = "dweib", "[rng],[size],(),()->[rng],()"

    @staticmethod
    def draw(shape: Tensor, rate: Tensor, **how: Any) -> Draw:
        rng, x = pt.random.exponential(1.0, **how)
        return rng, (x / rate) ** (1 / shape)

    @staticmethod
    def density(x: Tensor, shape: Tensor, rate: Tensor) -> Tensor:
        return pt.log(shape) + pt.log(rate) + logpow(x, shape - 1) - rate * x**shape

    @staticmethod
    def log_cdf(x: Tensor, shape: Tensor, rate: Tensor) -> Tensor:
        return pt.log1mexp(-rate * x**shape)

    @staticmethod
    def quantile(p: Tensor, shape: Tensor, rate: Tensor) -> Tensor:
        return (-pt.log1p(-p) / rate) ** (1 / shape)

    @staticmethod
    def typical(shape: Tensor, rate: Tensor) -> Tensor:
        return rate ** (-1 / shape)


class GeneralisedGamma(Positive):
    name, extended_signature = "dgen_gamma", "[rng],[size],(),(),()->[rng],()"

    @staticmethod
    def draw(r: Tensor, rate: Tensor, power: Tensor, **how: Any) -> Draw:
        rng, x = pt.random.gamma(r, scale=1.0, **how)
        return rng, x ** (1 / power) / rate

    @staticmethod
    def density(x: Tensor, r: Tensor, rate: Tensor, power: Tensor) -> Tensor:
        constant = pt.log(power) + power * r * pt.log(rate) - pt.gammaln(r)
        return constant + logpow(x, power * r - 1) - (rate * x) ** power

    @staticmethod
    def log_cdf(x: Tensor, r: Tensor, rate: Tensor, power: Tensor) -> Tensor:
        return pt.log(pt.gammainc(r, (rate * x) ** power))

    @staticmethod
    def quantile(p: Tensor, r: Tensor, rate: Tensor, power: Tensor) -> Tensor:
        return pt.gammaincinv(r, p) ** (1 / power) / rate

    @staticmethod
    def typical(r: Tensor, rate: Tensor, power: Tensor) -> Tensor:
        return r ** (1 / power) / rate


class ScaledF(Positive):
    """A multiple of a ratio of mean squares, with `n` and `m` degrees of freedom."""

    name, extended_signature = "df", "[rng],[size],(),(),()->[rng],()"

    @staticmethod
    def draw(n: Tensor, m: Tensor, scale: Tensor, **how: Any) -> Draw:
        rng, share = pt.random.beta(n / 2, m / 2, **how)
        return rng, scale * m / n * share / (1 - share)

    @staticmethod
    def density(x: Tensor, n: Tensor, m: Tensor, scale: Tensor) -> Tensor:
        rate = n / (m * scale)
        constant = n / 2 * pt.log(rate) - pt.special.betaln(n / 2, m / 2)
        return constant + logpow(x, n / 2 - 1) - (n + m) / 2 * pt.log1p(rate * x)

    @staticmethod
    def log_cdf(x: Tensor, n: Tensor, m: Tensor, scale: Tensor) -> Tensor:
        return pt.log(pt.betainc(n / 2, m / 2, n * x / (n * x + m * scale)))

    @staticmethod
    def quantile(p: Tensor, n: Tensor, m: Tensor, scale: Tensor) -> Tensor:
        share = pm.icdf(pm.Beta.dist(n / 2, m / 2), p, warn_rvs=False)
        return scale * m / n * share / (1 - share)

    @staticmethod
    def typical(n: Tensor, m: Tensor, scale: Tensor) -> Tensor:
        return scale


class NoncentralChiSquared(Positive):
    name, extended_signature = "dnchisqr", "[rng],[size],(),()->[rng],()"

    @staticmethod
    def draw(k: Tensor, shift: Tensor, **how: Any) -> Draw:
        rng, count = pt.random.poisson(shift / 2, **how)
        return pt.random.gamma(k / 2 + count, scale=2.0, **how | {"rng": rng})

    @staticmethod
    def density(x: Tensor, k: Tensor, shift: Tensor) -> Tensor:
        bessel = pt.log(pt.ive(k / 2 - 1, pt.sqrt(shift * x)))
        gap = pt.sqrt(x) - pt.sqrt(shift)
        return bessel - gap**2 / 2 + (k / 4 - 0.5) * pt.log(x / shift) - np.log(2)

    @staticmethod
    def typical(k: Tensor, shift: Tensor) -> Tensor:
        return k + shift
