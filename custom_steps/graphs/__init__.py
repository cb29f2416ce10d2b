"""What reads PyMC's and PyTensor's graphs. The rest of the package sees expressions."""
