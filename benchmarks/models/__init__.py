"""The benchmark's models, a file each. Every file defines:

WATCHED          the variables whose smallest effective sample size is the figure
data(size)       the `Data` that every sampler gets
model(d)         the PyMC model as an ordinary user writes it, for us and for stock PyMC

It may also define:

SIZES               with 10 as well as 1, where a larger size makes sense
nutpie_model(d)     the same posterior in a form that suits NUTS better, or None if none can
NUTPIE_UNJITTERED   variables whose start nutpie must not jitter
BUGS, start(d)      the same posterior for JAGS and NIMBLE, and where they start
"""

import importlib
import pkgutil
from types import ModuleType

from .. import posteriordb

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]
POSTERIORDB_NAMES = [module.name for module in pkgutil.iter_modules(posteriordb.__path__)]


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__ if name in NAMES else posteriordb.__name__}.{name}")


def sizes(name: str) -> tuple[int, ...]:
    return getattr(load(name), "SIZES", (1,))
