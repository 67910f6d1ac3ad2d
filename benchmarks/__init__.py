"""Benchmarks of conjframe against hand-written baselines. Run `python -m benchmarks`."""
