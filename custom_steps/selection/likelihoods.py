"""`cs.compute_log_likelihood`.

At any value z of a unit's latent variables, p(y) = p(y | z) p(z) / p(z | y) (Chib, 1995). The
numerator is PyMC's terms, with their constants. The denominator is one of our exact conditionals.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pymc as pm
import xarray as xr

from custom_steps.audit.arithmetic import TOLERANCE, Mismatch
from custom_steps.audit.densities import OurDensity, opinions
from custom_steps.compiler.code import Code, in_turn
from custom_steps.compiler.routines import Buffer, Memory, Routine
from custom_steps.graphs.dependence import value_ancestors
from custom_steps.graphs.model_graphs import unchecked
from custom_steps.graphs.priors import is_normalised, whole_distribution
from custom_steps.planning.barren import barren_variables
from custom_steps.runner.habits import warn_about_unscored_data
from custom_steps.runner.traces import Labels
from custom_steps.selection.units import Units
from custom_steps.structure.factors import Declined, linked
from custom_steps.structure.model import Structure, structure_of
from custom_steps.structure.states import State
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Array, Variable
from custom_steps.updates import Conjugate, Gaussian, Network
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.exact.family import Exact
from custom_steps.updates.target import names_of


def compute_log_likelihood(
    trace: xr.DataTree, sum_out: Sequence[str] = (), model: pm.Model | None = None
) -> xr.DataTree:
    """Add the `log_likelihood` group that `az.loo` and `az.compare` read, and return the trace.

    Parameters
    ----------
    trace : xarray.DataTree
        From any sampler. It need not hold the variables in `sum_out`.
    sum_out : list of str
        Latent variables to sum or integrate out. The data that they join, such as one site's
        visits, then make one term.
    model : optional
        By default, the model in whose context the call is made.

    Raises
    ------
    ValueError
        If the variables cannot be summed out exactly.
    """
    model = pm.modelcontext(model).root
    if not isinstance(trace, xr.DataTree) or "posterior" not in trace:
        raise TypeError("trace must be a whole trace from a sampler, with a posterior group")
    warn_about_unscored_data(model)
    posterior, terms = _aligned(trace["posterior"].to_dataset(), model), dict[str, xr.DataArray]()
    others = [rv.name for rv in model.observed_RVs]
    if names := names_of(sum_out):
        summation = _Summation(structure_of(model), names)
        values = summation.at(posterior)
        term = summation.units.labelled(values, Labels.of(model, {}))
        terms[str(term.name)] = term.assign_coords(chain=posterior.chain, draw=posterior.draw)
        others = [name for name in others if name not in summation.observed]
    if others:
        terms |= _by_pymc(model, posterior, others)
    trace["log_likelihood"] = xr.Dataset(terms, attrs={"sample_dims": ["chain", "draw"]})
    return trace


def _aligned(posterior: xr.Dataset, model: pm.Model) -> xr.Dataset:
    """With the dimensions chain and draw, and with labels in the model's order."""
    posterior = posterior.expand_dims([x for x in ("chain", "draw") if x not in posterior.dims])
    for dim, labels in model.coords.items():
        stored = posterior.indexes.get(dim)
        if labels and stored is not None and stored.is_unique and set(labels) == set(stored):
            posterior = posterior.sel({dim: list(labels)})
    return posterior


def _by_pymc(model: pm.Model, posterior: xr.Dataset, names: list[str]) -> dict[str, xr.DataArray]:
    """PyMC asks for every free variable, so those that these terms do not read are filled in."""
    needed = value_ancestors([x for n in names for x in model[n].owner.inputs], model.basic_RVs)
    _require_stored(posterior, (rv.name for rv in model.free_RVs if rv in needed))
    for name in (rv.name for rv in model.free_RVs if rv.name not in posterior):
        filler = structure_of(model).probes()[0][name].astype(model[name].dtype)
        dims = [f"{name}_dim_{k}" for k in range(filler.ndim)]
        posterior[name] = xr.DataArray(filler, dims=dims).expand_dims(
            chain=posterior.chain, draw=posterior.draw
        )
    whole = xr.DataTree.from_dict({"posterior": posterior})
    found = pm.stats.compute_log_likelihood(
        whole, var_names=names, model=model, extend_inferencedata=False, progressbar=False
    )
    return {name: found[name] for name in names}


def _require_stored(posterior: xr.Dataset, names: Iterable[str]) -> None:
    if missing := [name for name in names if name not in posterior]:
        raise ValueError(f"the likelihood needs {', '.join(missing)}, which the trace lacks")


class _Summation:
    """The likelihood of each unit of the `observed` variables, without some `latent` ones."""

    def __init__(self, whole: Structure, names: Sequence[str]) -> None:
        self.whole, barren = whole, barren_variables(whole, whole.variables)
        self.latent, self.observed = _parts(whole, names, barren)
        self._names = ", ".join(self.latent)
        seen, own = whole.without(list(barren)), [whole.variables[name] for name in self.latent]
        self._exact = [_family(Conditional.full(seen, x)) for x in linked(own, seen.factors)]
        self.units = Units(whole, self.latent, self.observed)
        self._graphs = {name: unchecked(whole.graphs.terms[name]) for name in self.units.of_terms}
        self._terms = {name: Buffer(x.size) for name, x in self.units.of_terms.items()}
        self._ordinates = {name: Buffer(x.size) for name, x in self.units.of_elements.items()}

    def at(self, posterior: xr.Dataset) -> Array:
        """For each chain, draw and unit."""
        whole, units, memory = self.whole, self.units, Memory(0)
        joint = in_turn([self._write_term(name) for name in self._terms])
        routine = in_turn([*map(self._write_ordinate, self._exact), joint])
        read = {x.name for x in routine.variables() if x in whole.variables.values()}
        _require_stored(posterior, given := sorted(read.difference(self.latent)))
        draws = {whole.variables[x]: _draws_of(whole.variables[x], posterior) for x in given}
        for name, x in whole.variables.items():
            memory[x][:] = whole.probes()[0][name].ravel()
        run = memory.link(routine)
        shares = [memory[x] for x in (*self._terms.values(), *self._ordinates.values())]
        owners = (*units.of_terms.values(), *units.of_elements.values())
        bins = 1 + np.concatenate([x.ravel() for x in owners])
        values = np.empty((posterior.sizes["chain"], posterior.sizes["draw"], units.count))
        ends, states = {(0, 0), (len(values) - 1, values.shape[1] - 1)}, []
        for at in np.ndindex(values.shape[:2]):
            for x, array in draws.items():
                memory[x][:] = array[at]
            is_sound = run() == 0
            memory.raise_fault(f"summing out {self._names}")
            sums = np.bincount(bins, np.concatenate(shares), 1 + units.count)
            values[at] = sums[1:]
            if not (is_sound and np.isfinite(values[at]).all()):
                raise ValueError(f"the likelihood is zero or NaN in chain {at[0]}, draw {at[1]}")
            if not abs(sums[0]) < TOLERANCE:
                raise ValueError(f"the prior of {self._names} does not sum to one without data")
            if at in ends:
                states.append({name: x.natural(memory[x]) for name, x in whole.variables.items()})
        self._audit(joint, states)
        return values

    def _write_term(self, name: str) -> Routine:
        code = Code()
        code.fill(self._terms[name], self.whole.lower(self._graphs[name]).flat)
        return code.routine()

    def _write_ordinate(self, exact: Exact) -> Routine:
        code = Code()
        for x, share in zip(exact.conditional.variables, exact.ordinate(code), strict=True):
            code.fill(self._ordinates[x.name], replace(share, value=alg.negate(share.value)))
        return code.routine()

    def _audit(self, joint: Routine, states: Sequence[State]) -> None:
        ours = OurDensity(self.whole)
        for exact in self._exact:
            exact.audit(ours, states)
        ours.load(state := states[0])
        ours.memory.link(joint)()
        for name, graph in self._graphs.items():
            theirs = (pymc(state).ravel() for pymc in opinions(self.whole, graph))
            if not any(
                np.allclose(ours.memory[self._terms[name]], x, 1e-8, TOLERANCE) for x in theirs
            ):
                raise Mismatch(f"our density of {name} differs from PyMC's")


def _parts(
    whole: Structure, names: Sequence[str], barren: Collection[str]
) -> tuple[list[str], list[str]]:
    """The variables to sum out, and the observed ones that depend on them."""
    graphs = whole.graphs
    asked = {piece for name in names for piece in _pieces(name, graphs.rvs)}
    asked = asked.difference(barren)  # No data inform those, so they sum to one.
    readers = [term for term, parents in graphs.term_parents.items() if asked & set(parents)]
    observed = [rv.name for rv in graphs.model.observed_RVs if rv.name in readers]
    # The density of a row with some missing values holds those too.
    nodes = {graphs.model[name].owner for name in observed}
    asked |= {x for x, rv in graphs.rvs.items() if rv.owner in nodes and rv.owner.op.ndim_supp}
    latent = [name for name in graphs.rvs if name in asked and name not in barren]
    for term, parents in graphs.term_parents.items():
        if (own := asked.intersection(parents)) and term not in {*latent, *observed, *barren}:
            why = (
                "is latent too: add it to sum_out"
                if term in graphs.rvs
                else "is a Potential, which may be prior or data"
            )
            raise ValueError(f"{min(own)} cannot be summed out, as {term} reads it and {why}")
    for name in latent:
        is_cut = graphs.transform(name) and not graphs.has_default_transform(name)
        if is_cut or not is_normalised(whole_distribution(graphs.rvs[name])):
            raise ValueError(f"{name} cannot be summed out, as its prior's constant is unknown")
    if not observed:
        raise ValueError(f"no observed variable depends directly on {', '.join(names)}")
    return latent, observed


def _pieces(name: str, free: Collection[str]) -> list[str]:
    """The free variables that an array is made of, if it is partly observed or from a BUGS file."""
    pattern = re.compile(rf"{re.escape(name)}(_unobserved|\[.*| \(.*)")
    if not (pieces := [name] if name in free else list(filter(pattern.fullmatch, free))):
        raise ValueError(f"sum_out names {name}, which is none of {list(free)}")
    return pieces


def _family(conditional: Conditional) -> Exact:
    kinds = {x.discrete for x in conditional.variables}
    try:
        if len(kinds) > 1:
            raise Declined("the discrete and the real ones depend on each other")
        with suppress(Declined):
            if len(conditional.variables) == 1 and kinds == {False}:
                (conjugate := Conjugate.of(conditional)).ordinate(Code())
                return conjugate
        exact = (Network if kinds == {True} else Gaussian).of(conditional)
        exact.ordinate(Code())
    except Declined as reason:
        raise ValueError(f"{conditional} cannot be summed out exactly: {reason}") from None
    return exact


def _draws_of(x: Variable, posterior: xr.Dataset) -> Array:
    """A row for each chain and draw."""
    draws = posterior[x.name].transpose("chain", "draw", ...).to_numpy()
    if draws.shape[2:] != x.shape:
        raise ValueError(f"{x.name} has the shape {x.shape}, but {draws.shape[2:]} in the trace")
    draws = draws.reshape(*draws.shape[:2], x.size)
    inside = np.clip(draws, x.lower, x.upper)
    if not np.allclose(draws, inside, rtol=1e-9, atol=1e-12):
        raise ValueError(f"the trace has values of {x.name} that this model and its data rule out")
    return inside
