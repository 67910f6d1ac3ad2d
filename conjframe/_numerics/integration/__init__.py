"""Batched numerical integration, and inversion of the resulting CDFs."""
