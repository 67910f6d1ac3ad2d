"""Implementations of the `Backend` interface."""
