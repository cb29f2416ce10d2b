"""Read a BUGS program as an ordinary PyMC model."""
