"""The conjugate families, each with its array-valued distribution and its public prior class."""
