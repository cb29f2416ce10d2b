"""The benchmark's models, a file each. Every file defines:

SIZES            1 for the usual size, and 10 where a larger one makes sense
WATCHED          the variables whose smallest effective sample size is the figure
data(size)       the `Data` that every sampler gets
model(d)         the PyMC model as an ordinary user writes it, for us and for stock PyMC
nutpie_model(d)  the same posterior in the form that suits NUTS best
BUGS, start(d)   the same posterior for JAGS and NIMBLE, and where they start

A file may also list, in NUTPIE_UNJITTERED, variables whose start nutpie must not jitter.
"""

import importlib
import pkgutil
from types import ModuleType

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
