"""A hidden Markov model with three Poisson states, on 300 or 3,000 simulated counts."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import gammaln

import custom_steps as cs

from ..datasets import Data

SIZES = (1, 10)
WATCHED = ("rate", "transition")
NUTPIE_UNJITTERED = ("rate",)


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
    """The forward algorithm as a product of matrices, taken in pairs.

    It samples four times as fast as a scan over time, and takes several times as long to compile.
    """
    with pm.Model() as model:
        # The order costs no mass to speak of, and keeps warm-up from swapping two states.
        in_order = pm.distributions.transforms.Ordered(positive=True)
        rate = pm.Gamma("rate", 50, 50 / d.typical, default_transform=in_order)[:, None]
        transition = pm.Dirichlet("transition", d.sticky)
        emission = pt.exp(d.y * pt.log(rate) - rate - gammaln(d.y + 1))
        forward, log_scale = d.initial * emission[:, 0], 0
        matrices, count = transition[:, :, None] * emission[:, 1:], d.n - 1
        while count:
            count, odd = divmod(count, 2)
            if odd:
                forward = (forward[:, None] * matrices[:, :, 0]).sum(axis=0)
            if count:
                left, right = matrices[:, :, odd::2], matrices[:, :, odd + 1 :: 2]
                products = (left[:, :, None] * right).sum(axis=1)
                scale = products.sum(axis=(0, 1))  # against underflow
                matrices, log_scale = products / scale, log_scale + pt.log(scale).sum()
        pm.Potential("y", pt.log(forward.sum()) + log_scale)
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
