"""Numba kernels that serve every model. They import nothing from PyMC and allocate nothing."""
