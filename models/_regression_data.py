"""Points to fit a line to: simulated, or from a user's file."""

import numpy as np
import pandas as pd

import custom_steps as cs


def simulate():
    rng = np.random.default_rng(37458)
    x = rng.uniform(10, 20, 30)
    return pd.DataFrame({"x": x, "y": rng.normal(2 + 0.8 * x, 1)})


def read_points(file):
    table = cs.read_table(file, {"x": "number", "y": "outcome"})
    if table.dropna()["x"].nunique() < 2 or table["y"].count() < 3:
        raise cs.DataError(f"{file}: a line needs three values of y, at two or more values of x")
    return table
