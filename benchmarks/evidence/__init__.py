"""The race for a log marginal likelihood, against `pm.sample_smc`."""
