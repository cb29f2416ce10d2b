"""Effective draws per second, side by side with JAGS, NIMBLE, nutpie and stock PyMC."""
