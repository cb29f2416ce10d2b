"""Items whose two parameters have a bivariate normal prior."""

import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_posteriordb

WATCHED = ("mu", "tau", "rho", "item")


def data(size: int) -> Data:
    return from_posteriordb("sat")


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, [1, 5]), pm.Exponential("tau", 0.1, shape=2)
        rho = pm.Deterministic("rho", 2 * pm.Beta("share", 4, 4) - 1)  # LKJ, in two dimensions.
        chol = tau[:, None] * pt.stack([[1.0, 0.0], [rho, pt.sqrt(1 - rho**2)]])
        item = pm.MvNormal("item", mu, chol=chol, shape=(d.I, 2))[d.ii - 1]
        ability = pm.Normal("ability", shape=d.J)[d.jj - 1]
        pm.Bernoulli("y", logit_p=pt.exp(item[:, 0]) * (ability - item[:, 1]), observed=d.y)
    return model
