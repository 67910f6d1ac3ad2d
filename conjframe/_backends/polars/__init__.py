"""Polars frames and expressions."""
