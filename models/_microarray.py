"""The data of the two microarray models."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

import custom_steps as cs

DATA = Path(__file__).parent.parent / "data"
SUBSET = 5  # patients of each group in the second stand-in


class Expression(NamedTuple):
    """Two groups of patients, each with a row per gene and a column per patient."""

    x: pd.DataFrame
    y: pd.DataFrame

    def gene(self, gene):
        """A gene's values in each group, by its name or its row, counted from 1."""
        if gene in self.x.index:
            return self.x.loc[gene], self.y.loc[gene]
        if gene in range(1, (count := len(self.x)) + 1):
            return self.x.iloc[gene - 1], self.y.iloc[gene - 1]
        raise ValueError(f"gene must be a row's name or a number from 1 to {count}, not {gene!r}")

    def first(self, genes):
        if genes == "all":
            return self
        if not isinstance(genes, int) or genes < 3:
            raise ValueError(f"genes must be 'all' or a whole number of at least 3, not {genes!r}")
        return Expression(self.x.iloc[:genes], self.y.iloc[:genes])


def read(x, y):
    groups = cs.read_matrix(x), cs.read_matrix(y)
    genes = cs.check_aligned(*groups)
    if len(genes) < 3:
        raise cs.DataError(f"{x}: has {len(genes)} gene(s); the report needs three, a row for each")
    return Expression(*(group.set_axis(genes) for group in groups))


def golub():
    return read(DATA / "golub_all.txt", DATA / "golub_aml.txt")


def golub_subset():
    return Expression(*(group.iloc[:, :SUBSET] for group in golub()))


datasets = {"stand-in 1": golub, "stand-in 2": golub_subset}
