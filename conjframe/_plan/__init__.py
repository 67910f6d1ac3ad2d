"""Backend-independent plan nodes, their inputs, and the `Backend` interface that runs them."""
