"""A Gaussian Markov random field, and independence in graphs.

Two variables are joined by an edge exactly where the precision matrix is not zero. The matrix here
is made up.
"""

from itertools import combinations

import numpy as np
import pymc as pm

import custom_steps as cs

PRECISION = np.array([[2, -1, 0, 0.5], [-1, 3, -0.8, 0], [0, -0.8, 2.5, -1.2], [0.5, 0, -1.2, 2]])
NODES = ["x1", "x2", "x3", "x4"]


def model():
    """The density exp(-x'Px / 2), as a factor for each node and one for each edge."""
    with pm.Model() as model:
        x = [pm.Normal(name, 0, tau=PRECISION[i, i]) for i, name in enumerate(NODES)]
        for i, j in combinations(range(len(NODES)), 2):
            if PRECISION[i, j]:
                pm.Potential(f"edge_{i + 1}{j + 1}", -PRECISION[i, j] * x[i] * x[j])
    return model


def gibbs(model):
    def conditional(i, row):
        pull = sum(row[j] * model[name] for j, name in enumerate(NODES) if j != i)
        return pm.Normal.dist(-pull / row[i], tau=row[i])

    return [cs.Gibbs(model[NODES[i]], conditional(i, row)) for i, row in enumerate(PRECISION)]


samplers = {"gibbs": gibbs}
