"""Timings of every model, operation and interface against a hand-written baseline.

Run `python -m benchmarks.matrix --help`. To build the two calls of one cell:

    from benchmarks.matrix import Cell
    cell = Cell("normal", "summary", "pandas", "default")
    candidate, baseline = cell.build_calls(group_count=10_000, seed=1)
"""

from benchmarks.matrix.cells import Cell

__all__ = ["Cell"]
