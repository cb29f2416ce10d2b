"""What the two microarray models share: the data, the likelihood and each gene's conditionals."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from _linear_exact import posterior

import custom_steps as cs

DATA = Path(__file__).parent.parent / "data"
VARIANCE, SHAPE, RATE = 100, 0.01, 0.01  # the priors of a gene taken alone
SUBSET = 5  # patients of each group in the second stand-in


class Expression(NamedTuple):
    """Two groups of patients, each with a row per gene and a column per patient."""

    x: pd.DataFrame
    y: pd.DataFrame

    def first(self, genes):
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


def observe(nu, delta, tau, x, y, dims=()):
    """Add the likelihood of one gene, or of an array of them."""
    for name, mean, values in (("x", nu + delta, x), ("y", nu - delta, y)):
        patients = f"{name} patient"
        pm.modelcontext(None).add_coord(patients, range(values.shape[-1]))
        options = {"observed": values.to_numpy(), "dims": (*dims, patients)}
        pm.Normal(name, mean[..., None], tau=tau[..., None], **options)


def gene_steps(model, nu_prior, delta_prior, tau_prior):
    """The normal priors are a mean and a precision, and the gamma prior a shape and a rate."""
    nu, delta, tau, x, y = model.nu, model.delta, model.tau, model.x, model.y
    s1, s2 = len(model.coords["x patient"]), len(model.coords["y patient"])

    def normal(total, mean, precision):
        updated = precision + (s1 + s2) * tau
        return pm.Normal.dist((precision * mean + tau * total) / updated, tau=updated)

    squares = ((x - (nu + delta)[..., None]) ** 2).sum(-1)
    squares += ((y - (nu - delta)[..., None]) ** 2).sum(-1)
    shape, rate = tau_prior
    return [
        cs.Gibbs(nu, normal(x.sum(-1) + y.sum(-1) - (s1 - s2) * delta, *nu_prior)),
        cs.Gibbs(delta, normal(x.sum(-1) - y.sum(-1) - (s1 - s2) * nu, *delta_prior)),
        cs.Gibbs(tau, pm.Gamma.dist(shape + (s1 + s2) / 2, rate + squares / 2)),
    ]


def alone(x, y):
    """The exact posterior of a gene taken alone: a regression on 1 and +-1."""
    sign = np.repeat([1.0, -1.0], [len(x), len(y)])
    return posterior(np.column_stack([sign**2, sign]), np.r_[x, y], VARIANCE, SHAPE, RATE)
