"""Hold a run against PyMC's own arithmetic, and against the limits of floating point."""
