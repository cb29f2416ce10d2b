"""Blood types: allele frequencies from phenotypes.

Types A and B each hide two genotypes, and counting those as missing data gives a Gibbs sampler.
"""

import numpy as np
import pymc as pm

import custom_steps as cs

TYPES = ["A", "B", "AB", "O"]


def read(file):
    return cs.read_table(file, dict.fromkeys(TYPES, "count"))[TYPES].sum().to_numpy()


def model(data, alpha=1.0, genotypes=True):
    with pm.Model(coords={"allele": ["A", "B", "O"], "type": TYPES}) as model:
        p = pm.Dirichlet("p", np.full(3, alpha), dims="allele")
        a, b, o = (pm.Deterministic(f"p_{name}", p[i]) for i, name in enumerate("ABO"))
        chances = pm.math.stack([a**2 + 2 * a * o, b**2 + 2 * b * o, 2 * a * b, o**2])
        pm.Multinomial("n", data.sum(), chances, observed=data, dims="type")
        if genotypes:  # z counts the people with genotypes AA and BB
            pm.Binomial("z", data[:2], pm.math.stack([a / (a + 2 * o), b / (b + 2 * o)]))
    return model


def gibbs(model, data, alpha, genotypes):
    if not genotypes:
        raise ValueError("gibbs needs genotypes=True; without them, use the sampler direct")
    p, z, (n_a, n_b, n_ab, n_o) = model.p, model.z, data
    alleles = [n_a + n_ab + z[0], n_b + n_ab + z[1], 2 * n_o + n_a + n_b - z.sum()]
    return [
        cs.Gibbs(z, pm.Binomial.dist(data[:2], p[:2] / (p[:2] + 2 * p[2]))),
        cs.Gibbs(p, pm.Dirichlet.dist(alpha + pm.math.stack(alleles))),
    ]


def direct(model, data, tightness=1.0):
    proposal = pm.Dirichlet.dist(1 + tightness * data.sum() * model.p)
    return [cs.MetropolisHastings(model.p, proposal)]


datasets = {"exercise": np.array([186, 38, 13, 284])}
samplers = {"gibbs": gibbs, "direct": direct}
