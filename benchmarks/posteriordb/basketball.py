"""A hidden Markov model with two states and two exponential measurements."""

import pymc as pm
import pytensor.tensor as pt

import custom_steps as cs

from ..datasets import Data, from_posteriordb
from ..summing import forward

WATCHED = ("transition", "phi", "lam")


def data(size: int) -> Data:
    return from_posteriordb("bball_drive_event_0")


def parameters(d: Data) -> tuple[pt.TensorVariable, ...]:
    transforms = pm.distributions.transforms
    rising = {"default_transform": transforms.Ordered(positive=True), "initval": [1, 3]}
    rates = (pm.Normal(name, [0, 3], 1, **rising) for name in ("phi", "lam"))
    return pm.Dirichlet("transition", d.alpha), *rates


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        transition, phi, lam = parameters(d)
        z = cs.MarkovChain("z", [0.5, 0.5], transition, shape=d.N)
        pm.Exponential("u", phi[z], observed=d.u)
        pm.Exponential("v", lam[z], observed=d.v)
    return model


def nutpie_model(d: Data) -> pm.Model:
    with pm.Model() as model:
        transition, phi, lam = parameters(d)
        emissions = pt.log(phi * lam) - phi * d.u[:, None] - lam * d.v[:, None]
        pm.Potential("y", forward(transition, emissions))
    return model
