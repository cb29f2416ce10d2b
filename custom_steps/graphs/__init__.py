"""Everything that reads PyMC's and PyTensor's internals. The rest of the package sees expressions."""
