"""Help for summing a discrete variable out by hand, as NUTS needs."""

import pymc as pm
import pytensor
import pytensor.tensor as pt


def sum_out(log_weights: pt.TensorVariable) -> pt.TensorVariable:
    """Add the sum over a variable's values to the model, and return an exact draw of its index.

    The draw inverts the conditional distribution at a uniform that nothing else depends on, so it
    is computed once per stored draw and not at each gradient.
    """
    pm.Potential("summed", pt.logsumexp(log_weights))
    cumulative = pt.cumsum(pt.special.softmax(log_weights))
    return (cumulative[:-1] < pm.math.invprobit(pm.Normal("quantile"))).sum()


def forward(transition: pt.TensorVariable, log_emissions: pt.TensorVariable) -> pt.TensorVariable:
    """The log likelihood of a hidden chain whose first states are equally likely."""
    messages = pytensor.scan(
        lambda emitted, last, moves: emitted + pt.logsumexp(last[:, None] + moves, axis=0),
        sequences=[log_emissions[1:]],
        outputs_info=[log_emissions[0]],
        non_sequences=[pt.log(transition)],
        return_updates=False,
    )
    return pt.logsumexp(messages[-1])
