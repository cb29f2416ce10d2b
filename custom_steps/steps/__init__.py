"""Updates as PyMC's step methods, and the named steps that users write."""
