"""Array-valued probability distributions, their comparison and the public prior classes."""
