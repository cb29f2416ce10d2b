"""A run for tests to interrupt, kill and resume. As a script, it takes its keywords in JSON."""

import json
import sys

import numpy as np
import pymc as pm

import custom_steps as cs

DATA = [0.3, -1.2, 2.0, 0.8]


def model_and_steps(data=DATA, scale=None, prior_sd=1):
    with pm.Model(coords={"group": ["north", "south"]}) as model:
        mu = pm.Normal("mu", 0, prior_sd, dims="group")
        n = pm.Poisson("n", 3)
        pm.Normal("y", mu[[0, 0, 1, 1]] + n / 4, 1, observed=data)
        return model, [cs.RandomWalk(mu, scale, blocked=True), cs.Slice(n)]


def sample(draws=300, built=None, **options):
    model, steps = built or model_and_steps()
    defaults = {"tune": 200, "chains": 2, "cores": 2, "random_seed": 11, "step": steps}
    defaults |= {"progressbar": False, "compute_convergence_checks": False}
    return cs.sample(draws, model=model, **(defaults | options))


if __name__ == "__main__":
    from custom_steps.runner import chains, threads

    # Saving all the time makes it likely that a kill lands in the middle of a save.
    chains.STRETCH_SECONDS = 0.002
    threads.SAVE_SECONDS = threads._RUNNING_PER_SAVING = 0
    np.save(sys.stdout.buffer, sample(**json.loads(sys.argv[1])).posterior["mu"].values)
