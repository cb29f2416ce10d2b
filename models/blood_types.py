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
            for name, parameters in missing_counts(model, data).items():
                pm.Binomial(name, *parameters)
    return model


def missing_counts(model, data):
    """The binomial size and chance of z_AA and z_BB. A type that nobody has hides nothing."""
    hidden = {"z_AA": (data[0], model.p_A), "z_BB": (data[1], model.p_B)}
    return {name: (n, p / (p + 2 * model.p_O)) for name, (n, p) in hidden.items() if n}


def gibbs(model, data, alpha):
    n_a, n_b, n_ab, n_o = data
    z_aa, z_bb = (model.named_vars.get(name, 0) for name in ("z_AA", "z_BB"))
    alleles = [n_a + n_ab + z_aa, n_b + n_ab + z_bb, 2 * n_o + n_a + n_b - z_aa - z_bb]
    counts = missing_counts(model, data)
    return [
        *(cs.Gibbs(model[name], pm.Binomial.dist(*counts[name])) for name in counts),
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
defaults = {"draws": 5000, "tune": 500}
comparison = {"draws": 1000, "thin": 3}

sweeps = {
    "tuning": cs.sweep(sampler="direct", tightness=[0.05, 1.0, 20.0]),
    "both": cs.sweep(sampler=["gibbs", "direct"], start=tuple(starts)),
}
show = {
    "tuning_table": views.mixing("p_A", of="tuning", caption="Direct Metropolis-Hastings."),
    "burn_in": views.traces("p_A", of="both", first=200, caption="The first 200 sweeps."),
    "marginals": views.histograms(of="both", columns=3, caption="Draws, and the exact posterior."),
    "both_table": views.estimates(of="both"),
}
