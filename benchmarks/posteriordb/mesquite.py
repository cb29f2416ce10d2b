"""The log weight of bushes on their log sizes, with flat priors."""

import numpy as np
import pymc as pm

from ..datasets import Data, from_posteriordb

WATCHED = ("beta", "sigma")


def data(size: int) -> Data:
    return from_posteriordb("mesquite")


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        sizes = np.log([d.diam1, d.diam2, d.canopy_height, d.total_height, d.density])
        mean = np.column_stack([np.ones(d.N), *sizes, d.group]) @ pm.Flat("beta", shape=7)
        pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=np.log(d.weight))
    return model
