"""Roll the variables that a Python loop declared back into arrays."""
