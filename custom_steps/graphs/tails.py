"""Upper tails that PyMC writes as one minus the lower tail, which leaves nothing of a far one."""

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Alloc

from custom_steps.graphs.dependence import is_op

_OTHER_TAIL = {
    ps.GammaInc: pt.gammaincc,
    ps.GammaIncC: pt.gammainc,
    ps.BetaInc: lambda a, b, x: pt.betainc(b, a, 1 - x),
}


def with_precise_tails(graph: TensorVariable) -> TensorVariable:
    complements = (x for x in ancestors([graph]) if is_op(x, ps.Log1mexp))
    better = {x: tail for x in complements if (tail := _other_tail(x.owner.inputs[0])) is not None}
    return graph_replace(graph, better) if better else graph


def _other_tail(logcdf: TensorVariable) -> TensorVariable | None:
    """log(1 - exp(logcdf)), if it has a function of its own."""
    if logcdf.owner is None:
        return None
    op, (first, *rest) = logcdf.owner.op, logcdf.owner.inputs
    if isinstance(op, Alloc | CheckAndRaise):
        tail = _other_tail(first)
        return None if tail is None else op(tail, *rest)
    if is_op(logcdf, ps.Switch):
        tails = list(map(_other_tail, rest))
        if all(tail is None for tail in tails):
            return None
        pairs = zip(rest, tails, strict=True)
        return op(first, *(pt.log1mexp(x) if tail is None else tail for x, tail in pairs))
    for kind, other in _OTHER_TAIL.items():
        if is_op(logcdf, ps.Log) and is_op(first, kind):
            return pt.log(other(*first.owner.inputs))
    return None
