"""Algorithms that compare arms and rank rows."""
