"""Reports, comparisons, data files, model files and the command, on the sampler's public names."""

import lazy_loader

# `cs.views` is looked up here. It loads on first use, so that the command starts without PyMC.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["views"])
