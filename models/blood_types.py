"""Blood types: allele frequencies from phenotypes.

Types A and B each hide two genotypes, and counting those as missing data gives a Gibbs sampler.
"""

import numpy as np
import pymc as pm
from _blood_types_exact import dirichlet_mixture

import custom_steps as cs
from custom_steps import views

exercise = "Assignment 8: blood types, a party, empirical Bayes"
TYPES = ["A", "B", "AB", "O"]


def read(file):
    """Read a column of counts for each type, and add up its rows."""
    return cs.read_table(file, dict.fromkeys(TYPES, "count"))[TYPES].sum().to_numpy()


def model(data, sampler, alpha=1.0):
    with pm.Model(coords={"allele": ["A", "B", "O"], "type": TYPES}) as model:
        p = pm.Dirichlet("p", np.full(3, alpha), dims="allele")
        a, b, o = (pm.Deterministic(f"p_{name}", p[i]) for i, name in enumerate("ABO"))
        chances = pm.math.stack([a**2 + 2 * a * o, b**2 + 2 * b * o, 2 * a * b, o**2])
        pm.Multinomial("n", data.sum(), chances, observed=data, dims="type")
        if sampler == "gibbs":
            pm.Binomial("z_AA", data[0], a / (a + 2 * o))
            pm.Binomial("z_BB", data[1], b / (b + 2 * o))
    return model


def gibbs(model, data, alpha):
    n_a, n_b, n_ab, n_o = data
    a, b, o, z_aa, z_bb = model.p_A, model.p_B, model.p_O, model.z_AA, model.z_BB
    alleles = [n_a + n_ab + z_aa, n_b + n_ab + z_bb, 2 * n_o + n_a + n_b - z_aa - z_bb]
    return [
        cs.Gibbs(z_aa, pm.Binomial.dist(n_a, a / (a + 2 * o))),
        cs.Gibbs(z_bb, pm.Binomial.dist(n_b, b / (b + 2 * o))),
        cs.Gibbs(model.p, pm.Dirichlet.dist(alpha + pm.math.stack(alleles))),
    ]


def direct(model, data, tightness=1.0):
    proposal = pm.Dirichlet.dist(1 + tightness * data.sum() * model.p)
    return [cs.MetropolisHastings(model.p, proposal)]


def exact(data, alpha):
    return dirichlet_mixture(data, alpha)


datasets = {"exercise": np.array([186, 38, 13, 284])}
samplers = {"gibbs": gibbs, "direct": direct}
starts = {f"mostly {name}": {"p": 0.1 + 0.7 * np.eye(3)[i]} for i, name in enumerate("ABO")}
starts["even"] = {"p": np.full(3, 1 / 3)}
answers = ["p_A", "p_B", "p_O"]
defaults = {"start": tuple(starts), "draws": 5000, "tune": 500}
comparison = {"start": None, "draws": 1000, "thin": 10}

sweeps = {
    "tuning": cs.sweep(sampler="direct", tightness=[0.05, 1.0, 20.0], tune=2000),
    "both": cs.sweep(sampler=["gibbs", "direct"]),
}
show = {
    "tuning_table": views.mixing("p_A", of="tuning", caption="Direct Metropolis-Hastings."),
    "burn_in": views.traces("p_A", of="both", first=200, caption="The first 200 sweeps."),
    "marginals": views.histograms(of="both", columns=3, caption="Draws, and the exact posterior."),
    "both_table": views.estimates(of="both"),
}
