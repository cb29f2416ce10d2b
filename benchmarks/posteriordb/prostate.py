"""A logistic regression on 5,966 genes, under a regularised horseshoe."""

import pymc as pm
import pytensor.tensor as pt

from ..datasets import Data, from_posteriordb

WATCHED = ("intercept", "tau", "slab")


def data(size: int) -> Data:
    return from_posteriordb("prostate")


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        tau = pm.HalfStudentT("tau", d.nu_global, 2 * d.scale_global)
        local = tau * pm.HalfStudentT("local", d.nu_local, 1, shape=d.d)
        slab = d.slab_scale**2 * pm.InverseGamma("slab", d.slab_df / 2, d.slab_df / 2)
        beta = pm.Normal("z", shape=d.d) * local / pt.sqrt(1 + local**2 / slab)
        pm.Bernoulli(
            "y", logit_p=pm.Normal("intercept", 0, d.scale_icept) + d.x @ beta, observed=d.y
        )
    return model
