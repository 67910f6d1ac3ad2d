"""Distributions of functions of other distributions."""
