"""Incremental updates, exponential decay, windows and calibration checks."""
