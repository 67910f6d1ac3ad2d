"""Empirical Bayes: estimation of a prior by maximizing the marginal likelihood."""
