"""Samplers that use nothing but the log density, against which steps are checked."""
