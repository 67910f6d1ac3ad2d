"""Each operation, written once in terms of plan nodes and the `Backend` interface."""
