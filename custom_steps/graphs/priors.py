"""Which distributions can be drawn from."""

from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from custom_steps.distributions import IsingRV
from custom_steps.graphs.declarations import DeclaredRV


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


def _is_component(graph: Variable) -> bool:
    """Whether it is a distribution inside another, and no variable of the model."""
    return bool(graph.owner and hasattr(graph.owner.op, "ndim_supp") and not graph.name)


def is_quick_to_draw(rv: TensorVariable) -> bool:
    op = rv.owner.op
    return isinstance(op, RandomVariable) and not isinstance(op, IsingRV | DeclaredRV)
