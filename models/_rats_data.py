"""The rats' weights, from the study or from a user's file, and their design matrix."""

from pathlib import Path

import numpy as np

import custom_steps as cs

TERMS = {"linear": 2, "quadratic": 3}


def read_weights(file):
    table = cs.read_table(file, {"rat": "label", "day": "number", "weight": "positive outcome"})
    rats, days, weights = table.dropna().nunique()
    if rats < 2 or days < 3 or weights < 2:
        raise cs.DataError(f"{file}: needs differing weights, of two rats or more on three days")
    return table


def gelfand():
    table = read_weights(Path(__file__).parent.parent / "data" / "rats.csv")
    return table.assign(day=table["day"] - 22)


def standardised(values, column):
    return (values - column.mean()) / column.std()


def design(data, curve, days=None):
    if curve not in TERMS:
        raise ValueError(f"curve must be one of {', '.join(TERMS)}, not {curve!r}")
    x = standardised(data["day"] if days is None else days, data["day"])
    return np.vander(x, TERMS[curve], increasing=True)
