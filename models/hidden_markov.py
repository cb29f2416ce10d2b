"""A hidden Markov model with unknown noise.

The bundled series are made up or simulated.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import custom_steps as cs

LEVELS, INITIAL = np.array([-1.0, 0.0, 2.0]), np.array([0.5, 0.3, 0.2])
TRANSITION = np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.1, 0.2, 0.7]])


def read(file):
    return cs.read_table(file, {"y": "outcome"})["y"].to_numpy()


def simulated(length=500, true_tau=2.0):
    rng = np.random.default_rng(0)
    path = cs.MarkovChain.dist(INITIAL, TRANSITION, shape=length)
    return rng.normal(LEVELS[pm.draw(path, random_seed=rng, mode="FAST_COMPILE")], true_tau**-0.5)


def model(data):
    with pm.Model() as model:
        tau = pm.Gamma("tau", 1, 1)
        state = cs.MarkovChain("state", INITIAL, TRANSITION, shape=len(data))
        level = pm.Deterministic("level", pt.as_tensor(LEVELS)[state])
        pm.Normal("y", level, tau=tau, observed=data)
    return model


def gibbs(model, data):
    squares = ((model.y - model.level) ** 2).sum()
    return [
        cs.ForwardBackward(model.state),
        cs.Gibbs(model.tau, pm.Gamma.dist(1 + len(data) / 2, 1 + squares / 2)),
    ]


datasets = {
    "short": np.array([-1.3, -0.6, 0.4, -0.2, 1.7, 2.5, 1.4, 0.3]),
    "zigzag": np.tile([-1.0, 2.0], 15),
    "simulated": simulated,
}
samplers = {"gibbs": gibbs}
