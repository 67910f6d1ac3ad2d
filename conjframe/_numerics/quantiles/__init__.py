"""Quantiles, tail probabilities and densities, with one module per distribution."""
