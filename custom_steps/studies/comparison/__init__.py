"""Race samplers on one model, with PyMC's own among them."""
