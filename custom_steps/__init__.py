"""Checked Gibbs and Metropolis-Hastings steps for PyMC models, in a compiled loop."""

import lazy_loader

from custom_steps.corrections import correct_pymc

correct_pymc()

# Names load on first use, as __init__.pyi lists them, so that the command starts without PyMC.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
