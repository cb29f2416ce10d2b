"""The tables and figures that a model file can ask for.

Each function returns a `View`: a description, drawn only once the runs that it needs exist. Those
that take ``of=`` show the main run, or each run of the grid of that name, or the runs that a
function picks. The others show what a function returns. A function's parameters name what it wants.
"""

from .computed import chart, graph, heatmap, table
from .draws import forest, histograms, lattice, pair, running_mean, traces
from .summaries import estimates, loo, mixing
from .view import View

__all__ = [
    "View",
    "chart",
    "estimates",
    "forest",
    "graph",
    "heatmap",
    "histograms",
    "lattice",
    "loo",
    "mixing",
    "pair",
    "running_mean",
    "table",
    "traces",
]
