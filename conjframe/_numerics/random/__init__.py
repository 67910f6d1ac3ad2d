"""Counter-based random number streams and exact samplers."""
