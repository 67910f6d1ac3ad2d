"""Counter-based random number streams. Each stream is a 64-bit state that is hashed to draw."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from conjframe._core.arrays import UInt64Array
from conjframe._runtime.hashing import make_salt, mix_bits

# Large enough to amortize the interpreter overhead, small enough to fit in the CPU cache.
DRAWS_PER_BLOCK = 1 << 16

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def generate_sequence(states: UInt64Array, salt: np.uint64, start: int, stop: int) -> UInt64Array:
    """Return terms [`start`, `stop`) of the SplitMix64 sequence of each state, row-major."""
    steps = np.arange(start, stop, dtype=np.uint64) * _GOLDEN_GAMMA + salt
    return mix_bits(states[:, None], steps).ravel()


@dataclass(frozen=True, eq=False)
class Streams:
    """Independent random number streams, each valid for one draw.

    Two samplers called with the same streams return dependent draws; use `spawn_child` for each.
    """

    state: UInt64Array

    def __post_init__(self) -> None:
        self.state.flags.writeable = False

    @classmethod
    def from_seed(cls, seed: int, label: str, hashes: UInt64Array) -> Self:
        """Create one stream per row from `hashes`, which are key hashes or row indices."""
        seeded = mix_bits(hashes.astype(np.uint64, copy=False), make_salt(f"seed {seed:x}"))
        return cls(mix_bits(seeded, make_salt(f"label {seed:x} {label}")))

    def repeat_rows(self, n: int) -> Self:
        """Return `n` streams per stream, row-major. A larger `n` only appends to each row."""
        return type(self)(generate_sequence(self.state, make_salt("repeat"), 0, n))

    def spawn_child(self, tag: int | str) -> Self:
        """Return one new stream per stream, independent of it and of those of any other `tag`."""
        name = f"fork text {tag}" if isinstance(tag, str) else f"fork number {tag:x}"
        return type(self)(mix_bits(self.state, make_salt(name)))

    def __len__(self) -> int:
        return len(self.state)

    def __getitem__(self, rows: int | slice | NDArray[Any]) -> Self:
        return type(self)(np.atleast_1d(self.state[rows]))
