"""Marginal likelihoods, with one module per model whose prior can be fitted."""
