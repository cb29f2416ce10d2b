"""Choosing between models: marginal likelihoods, and likelihoods without latent variables."""
