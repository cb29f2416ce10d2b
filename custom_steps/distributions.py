"""Distributions that PyMC lacks."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike, NDArray
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete
from pymc.distributions.shape_utils import get_support_shape, rv_size_is_none
from pymc.pytensorf import rvs_in_graph
from pytensor.graph.basic import Variable
from pytensor.raise_op import Assert
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable


def _shape_from_keywords(ndim: int, keywords: dict[str, Any]) -> Any:
    """The lengths of the last `ndim` axes, from whichever of shape, dims and observed is given."""
    given = {name: keywords.get(name) for name in ("shape", "dims", "observed")}
    shape = get_support_shape(None, ndim_supp=ndim, **given)
    if shape is None:
        raise ValueError("give the distribution a shape, dims or observed values")
    return shape


def _with_batch(value: TensorVariable, size: Any, ndim: int) -> TensorVariable:
    return value if rv_size_is_none(size) else pt.full((*size, *tuple(value.shape)[-ndim:]), value)


class IsingRV(RandomVariable):
    name = "ising"
    signature = "(),(m,n),()->(m,n)"
    dtype = "int64"
    _print_name = ("Ising", r"\operatorname{Ising}")

    @classmethod
    def rng_fn(cls, *_: Any) -> NDArray[np.int64]:
        raise NotImplementedError("an Ising lattice has no direct draw: use cs.sample")


class Ising(Discrete):
    r"""The Ising model on an m x n lattice of zeros and ones.

    .. math:: p(x) \propto \exp(-\beta \sum_{i \sim j} [x_i \ne x_j] + \sum_i h_i x_i)

    Each pair of horizontal or vertical neighbours counts once. The normalising constant is left
    out, so `beta` and `field` cannot be random.

    Parameters
    ----------
    beta : float
        The price of a disagreeing pair. An infinite lattice orders above 0.8814.
    field : float or array, default 0
        The log odds :math:`h` added for a one, at every site or at each.
    periodic : bool, default False
        Join opposite edges, where a side has at least three sites.
    """

    rv_op = IsingRV()

    def __new__(cls, name: str, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(cls, name, *args, lattice=_shape_from_keywords(2, kwargs), **kwargs)

    @classmethod
    def dist(
        cls, beta: Any, field: Any = 0.0, periodic: bool = False, lattice: Any = None, **kwargs: Any
    ) -> TensorVariable:
        beta, field = (pt.as_tensor(x).astype("float64") for x in (beta, field))
        if rvs_in_graph([beta, field]):
            raise ValueError(
                "an Ising model's beta and field cannot be random: its density lacks the "
                "normalising constant, which depends on them, so their posterior would be wrong"
            )
        if beta.ndim:
            raise ValueError("an Ising model's beta must be one number")
        lattice = _shape_from_keywords(2, kwargs) if lattice is None else lattice
        field = pt.broadcast_to(field, (lattice[0], lattice[1]))
        return super().dist([beta, field, pt.as_tensor(int(periodic))], **kwargs)

    def support_point(rv: Any, size: Any, beta: Any, field: Any, periodic: Any) -> TensorVariable:
        return _with_batch(pt.zeros_like(field, dtype="int64"), size, 2)

    def logp(value: Any, beta: Any, field: Any, periodic: Any) -> TensorVariable:
        disagreements = 0
        for x in (value, value.mT):
            inside = pt.neq(x[..., 1:], x[..., :-1]).sum((-2, -1))
            around = pt.neq(x[..., 0], x[..., -1]).sum(-1)
            disagreements += inside + periodic * (x.shape[-1] > 2) * around
        density = (field * value).sum((-2, -1)) - beta * disagreements
        return pt.switch(((value >= 0) & (value <= 1)).all((-2, -1)), density, -np.inf)


class MarkovChainRV(RandomVariable):
    name = "markov_chain"
    # There is one matrix, or one for each move. The last parameter only carries the chain's length.
    signature = "(k),(m,k,k),(t)->(t)"
    dtype = "int64"
    _print_name = ("MarkovChain", r"\operatorname{MarkovChain}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, *args: Any) -> NDArray[np.int64]:
        initial, transition, times, size = args
        if size is None:
            size = np.broadcast_shapes(initial.shape[:-1], transition.shape[:-3], times.shape[:-1])
        rows = np.broadcast_to(transition, (*size, *transition.shape[-3:])).cumsum(-1)
        cumulative = initial.cumsum(-1)
        states = np.empty((*size, times.shape[-1]), dtype=np.int64)
        for t, u in enumerate(rng.random((times.shape[-1], *size, 1))):
            states[..., t] = (u * cumulative[..., -1:] >= cumulative[..., :-1]).sum(-1)
            matrix = rows[..., t % rows.shape[-3], :, :]
            cumulative = np.take_along_axis(matrix, states[..., t, None, None], -2)[..., 0, :]
        return states


class MarkovChain(Discrete):
    """A Markov chain on the states 0, ..., K - 1, with time on the last axis.

    Parameters
    ----------
    initial : array of shape (..., K)
        The probabilities of the first state.
    transition : array of shape (..., K, K)
        Row i holds the probabilities of the state that follows state i.
    by_time : bool, default False
        If true, `transition` has the shape (..., T - 1, K, K): a matrix for each move in turn.
    start : int or array of shape (...), optional
        The time at which each chain has its first state. It stays in that state until then.

    Notes
    -----
    Where some states are known, pass them as `observed=`, with NaN for the others.
    """

    rv_op = MarkovChainRV()

    def __new__(cls, name: str, *args: Any, **kwargs: Any) -> Any:
        _require_states(kwargs.get("observed"), args[0] if args else kwargs.get("initial"))
        return super().__new__(cls, name, *args, length=_shape_from_keywords(1, kwargs), **kwargs)

    @classmethod
    def dist(
        cls,
        initial: ArrayLike,
        transition: ArrayLike,
        length: Any = None,
        *,
        by_time: bool = False,
        start: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        first, rows = (pt.as_tensor(x).astype("float64") for x in (initial, transition))
        if first.ndim < 1 or rows.ndim < 2 + by_time:
            kind = "a matrix for each move in" if by_time else "a matrix"
            raise ValueError(f"a Markov chain needs a vector `initial` and {kind} `transition`")
        (length,) = _shape_from_keywords(1, kwargs) if length is None else length
        if by_time:
            message = "with by_time=True, `transition` needs one matrix fewer than there are times"
            rows = Assert(message)(rows, pt.eq(rows.shape[-3], length - 1))
        else:
            rows = rows[..., None, :, :]
        try:
            rows = rows if start is None else _waiting_until(pt.as_tensor(start), rows, length)
            return super().dist([first, rows, pt.zeros((length,))], **kwargs)
        except ValueError as error:
            raise ValueError(
                "the leading axes of `initial`, `transition` and `start` are individuals, and must "
                "match those of the chain. A matrix for each move needs by_time=True"
            ) from error

    def support_point(rv: Any, size: Any, initial: Any, transition: Any, times: Any) -> Any:
        first, _ = pt.broadcast_arrays(initial.argmax(-1), transition[..., 0, 0, 0])
        return _with_batch(first[..., None] + times.astype("int64"), size, 1)

    def logp(value: Any, initial: Any, transition: Any, times: Any) -> TensorVariable:
        states = initial.shape[-1]
        safe = pt.clip(value, 0, states - 1).astype("int64")
        moves = pt.arange(value.shape[-1] - 1) % transition.shape[-3], safe[..., :-1], safe[..., 1:]
        density = pt.log(_per_chain(initial, 1, safe[..., :1])).sum(-1)
        density += pt.log(_per_chain(transition, 3, *moves)).sum(-1)
        return check_parameters(
            pt.switch(((value >= 0) & (value < states)).all(-1), density, -np.inf),
            *(p >= 0 for p in (initial, transition)),
            *(pt.isclose(p.sum(-1), 1) for p in (initial, transition)),
            pt.eq(transition.shape[-1], states) & pt.eq(transition.shape[-2], states),
            msg="initial and each row of transition are probabilities of the same states",
        )


def _waiting_until(start: TensorVariable, rows: TensorVariable, length: Any) -> TensorVariable:
    """A matrix for each move, which before a chain's start keeps it where it is."""
    is_time = (start >= 0) & (start < length) & pt.eq(start, pt.floor(start))
    start = Assert("each `start` must be one of the times 0, ..., T - 1")(start, is_time.all())
    waits = pt.arange(length - 1) < start[..., None]
    return pt.where(waits[..., None, None], pt.eye(rows.shape[-1]), rows)


def _require_states(observed: Any, initial: Any) -> None:
    """PyMC would round a fraction down, and JAGS users count from 1."""
    if observed is None or initial is None or isinstance(observed, Variable):
        return
    values = np.ma.filled(np.ma.asarray(observed, dtype=float), np.nan)
    count = (None, *pt.as_tensor(initial).type.shape)[-1] or np.inf
    is_state = (values >= 0) & (values < count) & (values == np.floor(values))
    for value in values[~(is_state | np.isnan(values))][:1]:
        raise ValueError(
            f"{value:g} is no state: they are 0, ..., K - 1, and NaN marks an unknown one"
        )


def _per_chain(table: TensorVariable, ndim: int, *index: TensorVariable) -> TensorVariable:
    """Look up each chain's states in that chain's own table."""
    batch = table.ndim - ndim
    chains = [
        pt.arange(table.shape[dim])[(slice(None), *[None] * (batch - dim))] for dim in range(batch)
    ]
    return table[(*chains, *index)]
