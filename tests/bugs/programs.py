"""Read a program from text, and evaluate its model."""

import tempfile
from pathlib import Path

import numpy as np

import custom_steps as cs
from custom_steps.graphs import interpreter
from custom_steps.graphs.model_graphs import ModelGraphs


def read(text, inits=None, **data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "test.bug")
        path.write_text(text if "model" in text else f"model {{ {text} }}")
        return cs.read_bugs(path, data, inits)


def evaluated(model, state, names=()):
    """The log density at a state, and the values of some nodes."""
    graphs = ModelGraphs(model)
    known = dict(zip(graphs.values.values(), graphs.arguments(state), strict=True))
    terms = interpreter.evaluate(list(graphs.terms.values()), known)
    values = interpreter.evaluate(list(map(graphs.stored, names)), known)
    return sum(map(np.sum, terms)), dict(zip(names, values, strict=True))
