"""Recognise a full conditional from the statistics that its log density is linear in.

A rule looks only at those statistics, so it covers every prior and every child that has them. To
add a family, write its rule and list it in `_RULES`.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from custom_steps.kernels import draws
from custom_steps.kernels.packing import BELOW_ONE, LARGEST, SMALLEST
from custom_steps.structure.factors import Declined
from custom_steps.structure.sites import Site
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ZERO, Axis, Bins, Const, Expr, Read, unique
from custom_steps.symbolic.rewriting import Substitution, gather


@dataclass(frozen=True)
class ClosedForm:
    family: str
    draw: Callable[..., Any]  # A kernel that takes the parameters.
    parameters: tuple[Expr, ...]
    log_kernel: Callable[[Expr], Expr]  # The log density that the parameters give, less a constant.
    log_constant: Expr | None = None  # That constant, for one element, where it is known.
    truncated: bool = False
    draws_within_bounds: bool = False
    # The log probability of keeping a draw, where the density has a further, bounded factor.
    log_keep: Expr = ZERO
    # Where all of the mass would go to zero, as for the scale of effects that start at their mean.
    is_degenerate: Expr = ZERO
    centre: Expr | None = None  # For a density with a square, the value at which that is zero.

    @property
    def is_exact(self) -> bool:
        """Whether every draw is usable."""
        return self.log_keep == ZERO and (self.draws_within_bounds or not self.truncated)

    def log_density(self, value: Expr) -> Expr:
        """Normalised. Raises `Declined` if the integral is not known."""
        if self.truncated or self.log_constant is None:
            raise Declined(f"{self} has no closed-form integral")
        return alg.add(self.log_constant, self.log_kernel(value))

    def __str__(self) -> str:
        always_is = self.draw is draws.power_law
        name = f"truncated {self.family}" if self.truncated and not always_is else self.family
        return name if self.log_keep == ZERO else f"{name}, thinned by rejection"


def _coefficients(site: Site, *statistics: Expr) -> list[Expr] | None:
    """The coefficients of some statistics, if the site has no others."""
    if not set(site.statistics) <= set(statistics):
        return None
    return [site.statistics.get(statistic, ZERO) for statistic in statistics]


def _is_narrower(site: Site, lower: float, upper: float) -> bool:
    return site.limited or site.lower.bounds.high > lower or site.upper.bounds.low < upper


def _log_gamma(x: Expr) -> Expr:
    return alg.apply("gammaln", x)


def _normal_from(linear: Expr, square: Expr) -> tuple[Expr, Expr, Callable[[Expr], Expr]]:
    variance = alg.divide(-0.5, square)
    mean, sd = alg.mul(linear, variance), alg.power(variance, 0.5)
    return mean, sd, lambda x: alg.mul(-0.5, alg.power(alg.divide(alg.subtract(x, mean), sd), 2))


def _normal_constant(sd: Expr) -> Expr:
    return alg.subtract(-0.5 * math.log(math.tau), alg.log(sd))


def _normal(site: Site) -> ClosedForm | None:
    match _coefficients(site, site.value, alg.power(site.value, 2)):
        case [linear, square] if square != ZERO:
            mean, sd, log_kernel = _normal_from(linear, square)
            if not _is_narrower(site, -LARGEST, LARGEST):
                constant = _normal_constant(sd)
                return ClosedForm(
                    "Normal", draws.normal, (mean, sd), log_kernel, constant, centre=mean
                )
            return ClosedForm(
                "Normal",
                draws.truncated_normal,
                (mean, sd, site.lower, site.upper),
                log_kernel,
                truncated=True,
                draws_within_bounds=square.bounds.high < 0,
            )
    return None


def _log_normal(site: Site) -> ClosedForm | None:
    log_x = alg.log(site.value)
    match _coefficients(site, log_x, alg.power(log_x, 2)):
        case [linear, square] if square != ZERO:
            mean, sd, of_log = _normal_from(alg.add(linear, 1), square)
            return ClosedForm(
                "LogNormal",
                draws.lognormal,
                (mean, sd),
                lambda x: alg.subtract(of_log(alg.log(x)), alg.log(x)),
                _normal_constant(sd),
                truncated=_is_narrower(site, SMALLEST, LARGEST),
                centre=alg.exp(mean),
            )
    return None


def _beta(site: Site) -> ClosedForm | None:
    def statistics(x: Expr) -> tuple[Expr, Expr]:
        return alg.log(x), alg.log(alg.subtract(1, x))

    found = _coefficients(site, *statistics(site.value))
    if (
        found is None
        or site.value.bounds.high > 1
        or (site.upper.bounds.low < BELOW_ONE and found[1] == ZERO)
    ):
        return None
    a, b = (alg.add(coefficient, 1) for coefficient in found)
    constant = alg.subtract(_log_gamma(alg.add(a, b)), alg.add(_log_gamma(a), _log_gamma(b)))
    return ClosedForm(
        "Beta",
        draws.beta,
        (a, b),
        lambda x: alg.add(*map(alg.mul, found, statistics(x), strict=True)),
        constant,
        truncated=_is_narrower(site, SMALLEST, BELOW_ONE),
    )


def _gamma(site: Site) -> ClosedForm | None:
    """Some power of the variable is Gamma, as for a rate, a variance or a standard deviation."""
    x = site.value
    exponent = next((p for base, p in map(alg.split_power, site.statistics) if base == x), None)
    if (
        exponent is None
        or (found := _coefficients(site, alg.log(x), alg.power(x, exponent))) is None
    ):
        return None
    shape, rate = alg.divide(alg.add(found[0], 1), exponent), alg.negate(found[1])
    constant = alg.subtract(alg.mul(shape, alg.log(rate)), _log_gamma(shape))
    constant = alg.add(constant, math.log(abs(exponent)))

    def log_kernel(y: Expr) -> Expr:
        order = alg.add(alg.mul(shape, exponent), -1)
        return alg.subtract(alg.mul(order, alg.log(y)), alg.mul(rate, alg.power(y, exponent)))

    reaches_zero = alg.at_most(site.lower, alg.as_expr(SMALLEST))
    piles_up = alg.all_of(alg.equal(rate, ZERO), alg.less(ZERO, shape), reaches_zero)
    member = partial(
        ClosedForm,
        log_kernel=log_kernel,
        log_constant=constant,
        is_degenerate=piles_up if exponent < 0 else ZERO,
        truncated=_is_narrower(site, SMALLEST, LARGEST),
    )
    if exponent == 1:
        return member("Gamma", draws.gamma, (shape, alg.power(rate, -1)))
    if exponent == -1:
        return member("InverseGamma", draws.invgamma, (shape, rate))
    parameters = shape, rate, alg.as_expr(1 / exponent)
    return member(f"Gamma for {site.variable.name}^{exponent:g}", draws.gamma_power, parameters)


def _thinned_gamma(site: Site) -> ClosedForm | None:
    """A scale with normal children, under a half-normal, exponential or half-Cauchy prior."""
    x = site.value
    inverse = alg.power(x, -2)
    others = {s: c for s, c in site.statistics.items() if s not in (inverse, alg.log(x))}
    log_keep = alg.add(*(alg.mul(c, s) for s, c in others.items()))
    if inverse not in site.statistics or log_keep.bounds.high > 0 or not site.independent:
        return None
    likelihood = copy.copy(site)
    likelihood.statistics = {s: c for s, c in site.statistics.items() if s not in others}
    gamma = _gamma(likelihood)
    if gamma is None or gamma.parameters[0].bounds.low < 1:
        return None

    def log_kernel(y: Expr) -> Expr:
        return alg.add(gamma.log_kernel(y), Substitution(nodes={x: y})(log_keep))

    # A prior that vanishes at zero keeps the conditional proper.
    at_zero = Substitution(nodes={x: alg.as_expr(SMALLEST)})(log_keep)
    piles_up = alg.all_of(gamma.is_degenerate, alg.less(alg.as_expr(-100), at_zero))
    return replace(
        gamma, log_kernel=log_kernel, log_constant=None, log_keep=log_keep, is_degenerate=piles_up
    )


def _pareto(site: Site) -> ClosedForm | None:
    if (found := _coefficients(site, alg.log(site.value))) is None:
        return None
    parameters = alg.add(found[0], 1), site.lower, site.upper
    return ClosedForm(
        "Pareto" if site.upper.bounds.low >= LARGEST else "power law",
        draws.power_law,
        parameters,
        lambda x: alg.mul(found[0], alg.log(x)),
        truncated=True,
        draws_within_bounds=True,
    )


def _dirichlet(site: Site) -> ClosedForm | None:
    found = _coefficients(site, alg.log(site.value))
    if found is None or not site.independent or _is_narrower(site, SMALLEST, BELOW_ONE):
        return None
    concentration = alg.add(found[0], 1)
    each, width = Axis(site.element.size), site.variable.shape[-1]
    row_of = np.arange(each.size) // width
    weights = gather(concentration, site.element, each.index)
    totals = Bins(each, weights, Const(row_of, [each]), each.size // width)
    whole = Read(totals, Const(row_of, [site.element]))
    # Each element takes an equal share of its row's constant.
    constant = alg.subtract(alg.divide(_log_gamma(whole), width), _log_gamma(concentration))
    return ClosedForm(
        "Dirichlet",
        draws.dirichlet,
        (concentration,),
        lambda x: alg.mul(found[0], alg.log(x)),
        constant,
    )


_RULES = [_normal, _beta, _gamma, _log_normal, _pareto, _thinned_gamma]


def conjugate(site: Site) -> ClosedForm:
    """The site's conditional, for a real variable. Raises `Declined` if no rule knows it."""
    if site.residuals:
        raise Declined(f"not conjugate in {site.residuals[0]}")
    rules = _RULES if site.value.bounds.low > 0 else [_normal]
    for rule in [_dirichlet] if site.variable.simplex else rules:
        if (found := rule(site)) is not None:
            return found
    x = site.value
    unusual = [s for s in site.statistics if alg.split_power(s)[0] != x and s != alg.log(x)]
    powers = [s for s in site.statistics if alg.split_power(s)[0] == x]
    culprits = unique(site.origins[s] for s in unusual[-1:] or powers or site.statistics)
    raise Declined(f"not conjugate in the density of {' and '.join(culprits or [x.variable.name])}")
