"""Numerical kernels on NumPy arrays: special functions, quantiles, sampling and quadrature."""
