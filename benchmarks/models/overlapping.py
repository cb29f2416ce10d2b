"""The `mixture` model with three overlapping components, on 1,000 or 10,000 simulated points."""

import numpy as np

from ..datasets import Data
from .mixture import BUGS, SIZES, WATCHED, model, nutpie_model, start

__all__ = ["BUGS", "SIZES", "WATCHED", "data", "model", "nutpie_model", "start"]


def data(size: int) -> Data:
    rng = np.random.default_rng(1)
    centre = np.array([-3.0, 0.0, 3.0])
    y = rng.normal(rng.choice(centre, 1000 * size, p=[0.3, 0.4, 0.3]))
    return Data(y=y, n=len(y), K=3, centre=centre, spread=1, rate=2, ones=np.ones(3))
