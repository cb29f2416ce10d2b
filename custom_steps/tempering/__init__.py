"""Parallel tempering: the densities between a reference and the posterior, and ladders of them."""
