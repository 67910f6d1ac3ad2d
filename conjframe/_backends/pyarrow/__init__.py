"""PyArrow tables."""
