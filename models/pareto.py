"""The upper end of a uniform, with a Pareto prior.

The bundled observations are made up.
"""

import numba
import numpy as np
import pymc as pm

import custom_steps as cs


def read(file):
    return cs.read_table(file, {"x": "positive"})["x"].to_numpy()


def model(data, minimum=2.0, alpha=3.0):
    least = max(minimum, data.max())
    above = pm.distributions.transforms.Interval(least, None)  # keeps NUTS off the cliff there
    with pm.Model() as model:
        theta = pm.Pareto("theta", alpha, minimum, initval=1.5 * least, default_transform=above)
        pm.Uniform("x", 0, theta, observed=data)
    return model


def exact_draw(model, data, minimum, alpha):
    return [cs.Gibbs(model.theta, pm.Pareto.dist(alpha + len(data), max(minimum, data.max())))]


def rejection(model, data, minimum, alpha):
    least, n = max(minimum, data.max()), len(data)

    @numba.njit
    def propose_until_accepted(state, rng):
        while True:
            theta = least * (1 + rng.pareto(alpha))
            if rng.random() < (least / theta) ** n:
                return theta

    return [cs.FunctionStep(model.theta, propose_until_accepted)]


datasets = {"made_up": np.array([1.2, 3.7, 0.4, 2.9, 3.1])}
samplers = {"exact_draw": exact_draw, "rejection": rejection}
