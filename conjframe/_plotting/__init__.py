"""Matplotlib plots of posterior tables. Matplotlib is imported on first use."""
