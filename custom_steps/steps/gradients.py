"""Whether PyMC's NUTS could run."""

from collections.abc import Sequence

import numpy as np
import pytensor
from pytensor.gradient import NullTypeGradError
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan

from custom_steps.graphs.dependence import is_op
from custom_steps.graphs.interpreter import Compiled, Program
from custom_steps.structure.model import GRADIENT, Structure


def has_usable_gradient(structure: Structure, names: Sequence[str]) -> bool:
    """Whether PyMC's gradient exists, and is a number at some possible state."""
    # PyMC miscounts a latent mixture's point masses, and its points cannot hold a miscoded count.
    if GRADIENT in structure.distrusted or structure.graphs.atoms or structure.graphs.miscoded:
        return False
    return structure.remember(("gradient", *names), lambda: _is_finite(structure, names))


def _is_finite(structure: Structure, names: Sequence[str]) -> bool:
    graphs = structure.graphs
    logp, inputs = sum(term.sum() for term in graphs.terms.values()), list(graphs.values.values())
    try:
        slopes = pytensor.grad(
            logp, [graphs.values[x] for x in names], disconnected_inputs="ignore"
        )
    except NotImplementedError, NullTypeGradError, TypeError:
        return False
    if any(is_op(x, Scan) for x in ancestors(slopes)):
        return True  # Trying it would cost a compilation. A run that fails falls back to slices.
    # PyTensor's rewrites mend some NaNs, but take far longer than a first try without them.
    return any(
        all(np.isfinite(slope).all() for slope in gradient(*graphs.arguments(state)))
        for gradient in (Program(inputs, slopes), Compiled(inputs, slopes, in_python=True))
        for state in structure.probes()
    )
