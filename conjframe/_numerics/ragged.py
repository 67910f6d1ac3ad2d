"""Expansion of one integer range per row into flat index arrays."""

from collections.abc import Iterator

import numpy as np

from conjframe._core.arrays import Indices

_BLOCK_SIZE = 1 << 16


def expand_ranges(start: Indices, stop: Indices) -> Iterator[tuple[Indices, Indices]]:
    """Yield blocks of (row index, value) pairs for all values in each row's [`start`, `stop`)."""
    lengths = np.maximum(stop - start, 0)
    boundaries = lengths.cumsum().searchsorted(np.arange(_BLOCK_SIZE, lengths.sum(), _BLOCK_SIZE))
    for block in np.split(np.arange(lengths.size), boundaries):
        sizes = lengths[block]
        if total := sizes.sum():
            offsets = start[block] + sizes - sizes.cumsum()
            yield block.repeat(sizes), np.arange(total) + offsets.repeat(sizes)
