"""Conditional independence, read off a model's graph."""

from collections.abc import Iterable

import networkx as nx
import pymc as pm

from .graph import dependencies

type Names = str | Iterable[str]


def d_separated(
    model: pm.Model, first: Names, second: Names, given: Names = (), *, observed: bool = True
) -> bool:
    """Tell whether the model's graph alone proves two sets of variables independent.

    False means that the graph allows dependence, not that there is some. An array is one node.

    Parameters
    ----------
    model : Model
    first, second : str or iterable of str
        The names of the variables to separate.
    given : str or iterable of str, optional
        The names of the variables to condition on.
    observed : bool, default True
        Condition on the observed variables too, and so ask about the posterior. Potentials are
        part of the density either way.

    Examples
    --------
    With a -> c <- b, and nothing observed::

        cs.d_separated(model, "a", "b")  # True
        cs.d_separated(model, "a", "b", given="c")  # False
    """
    left, right, known = (_checked(model, names) for names in (first, second, given))
    if twice := left & right | (left | right) & known:
        raise ValueError(f"{min(twice)!r} is in more than one of first, second and given")
    if observed:
        known |= {variable.name for variable in model.observed_RVs}
        if fixed := (left | right) & known:
            raise ValueError(f"{min(fixed)!r} is observed; pass observed=False to ask about it")
    known |= {potential.name for potential in model.potentials}

    network = dependencies(model)
    network.add_nodes_from(model.named_vars)
    random = {variable.name for variable in model.basic_RVs}
    # The missing part of a multivariate outcome depends on the part that was seen.
    seen = {variable.owner: variable.name for variable in model.observed_RVs}
    network.add_edges_from((seen[v.owner], v.name) for v in model.free_RVs if v.owner in seen)
    # Data, and functions of what is known, are known too.
    for name in nx.topological_sort(network):
        if name not in random and known.issuperset(network.pred[name]):
            known.add(name)
    return nx.is_d_separator(network, left - known, right - known, known)


def _checked(model: pm.Model, names: Names) -> set[str]:
    chosen = {names} if isinstance(names, str) else set(names)
    if unknown := chosen - model.named_vars.keys():
        raise ValueError(f"the model has no variable named {unknown.pop()!r}")
    return chosen
