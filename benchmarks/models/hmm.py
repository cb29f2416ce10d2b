"""A hidden Markov model with three Poisson states, on 300 or 3,000 simulated counts."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.special import gammaln

import custom_steps as cs

from ..datasets import Data

SIZES = (1, 10)
WATCHED = ("rate", "transition")


def data(size: int) -> Data:
    rng = np.random.default_rng(2)
    rate, transition = np.array([13.0, 20.0, 30.0]), 0.05 + 0.85 * np.eye(3)
    states = [0]
    while len(states) < 300 * size:
        states.append(rng.choice(3, p=transition[states[-1]]))
    y = rng.poisson(rate[states])
    return Data(y=y, n=len(y), typical=rate, initial=np.ones(3) / 3, sticky=1 + 7 * np.eye(3))


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        rate = pm.Gamma("rate", 50, 50 / d.typical)
        transition = pm.Dirichlet("transition", d.sticky)
        state = cs.MarkovChain("state", d.initial, transition, shape=d.n)
        pm.Poisson("y", rate[state], observed=d.y)
    return model


def nutpie_model(d: Data) -> pm.Model:
    """The forward algorithm sums the states out."""

    def advance(*arguments: pt.TensorVariable) -> tuple[pt.TensorVariable, pt.TensorVariable]:
        emission, predicted, transition = arguments
        joint = predicted * emission
        return (joint[:, None] * transition).sum(axis=0) / joint.sum(), joint.sum()

    with pm.Model() as model:
        rate = pm.Gamma("rate", 50, 50 / d.typical)
        transition = pm.Dirichlet("transition", d.sticky)
        y = d.y[:, None]
        emissions = pt.exp(y * pt.log(rate) - rate - gammaln(y + 1))
        _, evidence = pytensor.scan(
            advance,
            [emissions],
            [pt.as_tensor(d.initial), None],
            [transition],
            return_updates=False,
        )
        pm.Potential("y", pt.log(evidence).sum())
    return model


BUGS = """
for (k in 1:3) {
  rate[k] ~ dgamma(50, 50 / typical[k])
  transition[k, 1:3] ~ ddirch(sticky[k, 1:3])
}
state[1] ~ dcat(initial[1:3])
for (t in 2:n) { state[t] ~ dcat(transition[state[t - 1], 1:3]) }
for (t in 1:n) { y[t] ~ dpois(rate[state[t]]) }
"""


def start(d: Data) -> Data:
    nearest = abs(d.y[:, None] - d.typical).argmin(axis=1)
    return Data(rate=d.typical, transition=d.sticky / 10, state=nearest + 1)
