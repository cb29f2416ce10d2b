"""Which distributions can be drawn from, and which are known to integrate to one."""

from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.multivariate import ICARRV
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from custom_steps.distributions import IsingRV
from custom_steps.graphs.declarations import DeclaredRV, is_marked_normalised
from custom_steps.graphs.dependence import is_op


def draws_its_density(rv: TensorVariable) -> bool:
    """Whether PyMC's draws follow its density. A user may have written the two apart."""
    op = rv.owner.op
    if isinstance(op, CustomSymbolicDistRV):  # PyMC derives its density, unless one was given.
        is_known = op.inline_logprob
    else:
        is_ours = type(op).__module__.startswith(("pymc.", "pytensor.", "custom_steps."))
        is_known = is_ours and not isinstance(op, CustomDistRV | DeclaredRV)
    single = sum(not isinstance(x.type, RandomType) for x in rv.owner.outputs) == 1
    components = (x for x in rv.owner.inputs if _is_component(x))
    return is_known and single and all(map(draws_its_density, components))


def is_improper(rv: TensorVariable) -> bool:
    if is_op(rv, DeclaredRV):
        return not is_marked_normalised(rv)
    parts = filter(_is_component, rv.owner.inputs) if is_op(rv, MeasurableOp) else ()
    return is_op(rv, FlatRV | HalfFlatRV | ICARRV) or any(map(is_improper, parts))


def is_normalised(rv: TensorVariable) -> bool:
    """Whether PyMC's term for it is known to be a distribution's density, with its constant."""
    if is_marked_normalised(rv) or not is_op(rv, MeasurableOp):
        return is_marked_normalised(rv)
    if (dist := whole_distribution(rv)) is not rv:  # The seen part of a row has all its density.
        return is_normalised(dist) and (rv.index == 0 or dist.owner.op.ndim_supp == 0)
    return draws_its_density(rv) and not (is_improper(rv) or is_op(rv, IsingRV))


def whole_distribution(rv: TensorVariable) -> TensorVariable:
    """The variable itself, unless it is the seen or the missing part of some data."""
    return rv.owner.inputs[0] if is_op(rv, PartialObservedRV) else rv


def _is_component(graph: Variable) -> bool:
    """Whether it is a distribution inside another, and no variable of the model."""
    return bool(graph.owner and hasattr(graph.owner.op, "ndim_supp") and not graph.name)


def is_quick_to_draw(rv: TensorVariable) -> bool:
    op = rv.owner.op
    return isinstance(op, RandomVariable) and not isinstance(op, IsingRV | DeclaredRV)
