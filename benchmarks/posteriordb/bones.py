"""Children's ages from graded bones, with known thresholds."""

import numpy as np
import pymc as pm

from ..datasets import Data, from_posteriordb

WATCHED = ("age",)


def data(size: int) -> Data:
    return from_posteriordb("bones_data")


def model(d: Data) -> pm.Model:
    with pm.Model() as model:
        age = pm.Normal("age", 0, 36, shape=d.nChild)
        for grades in np.unique(d.ncat):
            child, bone = np.nonzero((d.grade > 0) & (d.ncat == grades))
            slope = d.delta[bone]
            cutpoints = slope[:, None] * d.gamma[bone, : grades - 1]
            pm.OrderedLogistic(
                f"of_{grades}",
                slope * age[child],
                cutpoints,
                compute_p=False,
                observed=d.grade[child, bone] - 1,
            )
    return model
