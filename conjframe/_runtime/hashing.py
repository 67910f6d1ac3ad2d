"""64-bit hash primitives. Seeded draws depend on their exact values."""

from hashlib import blake2b

import numpy as np

from conjframe._core.arrays import UInt64Array

_MIX_ROUNDS = (
    (np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)),
    (np.uint64(27), np.uint64(0x94D049BB133111EB)),
)


def make_salt(text: str) -> np.uint64:
    """Return a fixed pseudo-random integer for domain separation of hashes."""
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little"))


def mix_bits(words: UInt64Array, offset: UInt64Array | np.uint64) -> UInt64Array:
    """Hash `words + offset` with the finalizer of SplitMix64 (Steele, Lea and Flood, 2014)."""
    mixed = words + offset
    shifted = np.empty_like(mixed)
    for shift, multiplier in _MIX_ROUNDS:
        mixed ^= np.right_shift(mixed, shift, out=shifted)
        mixed *= multiplier
    mixed ^= np.right_shift(mixed, 31, out=shifted)
    return mixed
