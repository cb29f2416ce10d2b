"""The steps that users write: each is one move, on the full conditional, in every pass."""

import math
from collections.abc import Callable
from typing import Any, Literal

import pymc as pm
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from custom_steps import updates
from custom_steps.steps.step import Step, Variables
from custom_steps.updates.moves import function as functions


class Gibbs(Step):
    """Draw a variable from its full conditional.

    The conditional is checked against the model at several states: between any two values of the
    variable, its log density and the model's must change by the same amount. It is checked again
    whenever the model's data change, and at states that the chains visit.

    Parameters
    ----------
    var
        A free variable of the model, scalar or array.
    dist
        The conditional of the whole variable, as a `.dist` written in the model's other variables.

    Raises
    ------
    ValueError
        If `dist` is not the full conditional.

    Examples
    --------
    With x ~ Normal(mu, precision phi) and mu ~ Normal(0, 1)::

        precision = 1 + len(x) * phi
        cs.Gibbs(mu, pm.Normal.dist(phi * x.sum() / precision, tau=precision))
    """

    def __init__(
        self, var: TensorVariable, dist: TensorVariable, *, model: pm.Model | None = None
    ) -> None:
        super().__init__([var], updates.Gibbs(dist), model=model)


class FunctionStep(Step):
    """Update variables with a function `(state, rng) -> new value`.

    Nothing can check such a function against the model's density: test it with `cs.check`.

    Parameters
    ----------
    var
        A free variable, or a list of them, in which case the function returns a tuple.
    function
        `state` is a named tuple with a copy of each free variable's natural value, and `rng` is
        the chain's NumPy generator. Under `numba.njit` the function runs inside the compiled loop.
    hastings : bool, default False
        The function only proposes. It returns `(proposal, log_ratio)`, where `log_ratio` is
        log q(current | proposal) - log q(proposal | current), and the step accepts or refuses.

    Examples
    --------
    ::

        @numba.njit
        def draw_rate(state, rng):
            return rng.gamma(3 + counts.sum(), 1 / (2 + counts.size))

        cs.FunctionStep(rate, draw_rate)
    """

    def __init__(
        self,
        var: Variables,
        function: Callable[..., Any],
        *,
        hastings: bool = False,
        model: pm.Model | None = None,
    ) -> None:
        move = functions.Function(function, isinstance(var, list | tuple), bool(hastings))
        super().__init__(var, move, model=model)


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

    def __init__(
        self,
        vars: Variables,
        scale: Any = None,
        *,
        blocked: bool = False,
        cov: ArrayLike | None = None,
        model: pm.Model | None = None,
    ) -> None:
        super().__init__(vars, updates.RandomWalk(scale, blocked, cov), model=model)


class Multiplicative(Step):
    """Propose x times u, with u uniform between 1/a and a. The Hastings factor is 1/u.

    Parameters
    ----------
    var
        A real variable of one sign, since no proposal changes the sign.
    a : float or array, optional
        Above 1. It is reported as the step's scale.
    """

    def __init__(
        self, var: TensorVariable, a: ArrayLike | None = None, *, model: pm.Model | None = None
    ) -> None:
        super().__init__([var], updates.Multiplicative(a), model=model)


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

    def __init__(
        self,
        var: TensorVariable,
        scale: ArrayLike | None = None,
        *,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        model: pm.Model | None = None,
    ) -> None:
        ends = -math.inf if lower is None else lower, math.inf if upper is None else upper
        super().__init__([var], updates.LogitWalk(scale, *ends), model=model)


class Slice(Step):
    """Slice-sample each element in turn (Neal, 2003). It needs no tuning constant.

    It serves real and integer variables. One with a bound is sliced on the log or logit scale, so
    that its order of magnitude need not be known. One with point masses, such as a censored
    one, also gets proposals from its prior.

    Parameters
    ----------
    variables
        A free variable, or a list of them.
    """

    def __init__(self, variables: Variables, model: pm.Model | None = None) -> None:
        super().__init__(variables, updates.Slice(), model=model)


class SiteFlip(Step):
    """Update binary elements one at a time, each at the cost of its own neighbours and children.

    Parameters
    ----------
    var
        A binary variable, such as an `Ising` lattice, or a list of them.
    order : "systematic" or "random"
        A systematic sweep draws every element from its conditional. A random sweep makes as many
        Metropolis flips of elements chosen at random, and sometimes of none. Flipping every
        element in turn would be periodic where all flips are accepted; neither of these is.
    """

    def __init__(
        self,
        var: Variables,
        order: Literal["systematic", "random"] = "systematic",
        *,
        model: pm.Model | None = None,
    ) -> None:
        super().__init__(var, updates.SiteFlip(order), model=model)


class SwendsenWang(Step):
    """Redraw whole clusters of an `Ising` lattice (Swendsen and Wang, 1987).

    It mixes near and beyond the critical point, where single flips do not. It needs beta >= 0, and
    children that each depend on one site.

    Parameters
    ----------
    var
        An `Ising` variable.
    """

    def __init__(self, var: TensorVariable, *, model: pm.Model | None = None) -> None:
        super().__init__([var], updates.SwendsenWang(), model=model)


class ForwardBackward(Step):
    """Draw a whole `MarkovChain` at once: filter forwards, then sample backwards.

    It takes time linear in the chain's length, and does not underflow. The children may be of any
    family, and may depend on a few neighbouring states.

    Parameters
    ----------
    var
        A `MarkovChain`, or any finite discrete array whose elements are linked in chains or trees.
    """

    def __init__(self, var: TensorVariable, model: pm.Model | None = None) -> None:
        super().__init__([var], updates.Draw(updates.Network, "ForwardBackward"), model=model)
