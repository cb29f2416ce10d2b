"""Ridges: a target with seven thin, curved modes.

The density is proportional to |cos(sqrt(x1 x2))|^50 on the square from 0 to 20.
"""

import pymc as pm

import custom_steps as cs

SIDE, POWER = 20, 50


def model():
    with pm.Model() as model:
        x1, x2 = pm.Uniform("x1", 0, SIDE), pm.Uniform("x2", 0, SIDE)
        pm.Potential("g", POWER * pm.math.log(abs(pm.math.cos(pm.math.sqrt(x1 * x2)))))
    return model


def metropolis(model, scale=4.0):
    return [cs.RandomWalk([model.x1, model.x2], scale=scale, blocked=True)]


def within_gibbs(model, scale=4.0):
    return [cs.RandomWalk(model.x1, scale=scale), cs.RandomWalk(model.x2, scale=scale)]


samplers = {"metropolis": metropolis, "within_gibbs": within_gibbs}
starts = {f"({a}, {b})": {"x1": a, "x2": b} for a, b in [(3, 3), (5, 18), (16, 10), (19, 18)]}
