"""Persistence of posterior tables."""
