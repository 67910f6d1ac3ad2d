"""Hashing of key columns by value, independent of dtype and storage.

Keyed draws depend on these hashes, so any change to them changes the seeded draws.
"""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
import polars as pl

from conjframe._core.arrays import UInt64Array
from conjframe._core.dtypes import TICKS_PER_SECOND
from conjframe._runtime.hashing import make_salt, mix_bits

_NULL_HASH = make_salt("null")
_LOW_BYTE_MASKS = np.array([256**count - 1 for count in range(8)], dtype=np.uint64)


def hash_keys(columns: Sequence[pl.Series]) -> UInt64Array:
    """Return one hash per row of `columns`. Equal values have equal hashes in every dtype."""
    return _combine_hashes("key", *map(_hash_column, _flatten_structs(columns)))


def _combine_hashes(salt: str, first: UInt64Array, *rest: UInt64Array) -> UInt64Array:
    return reduce(mix_bits, rest, mix_bits(first, make_salt(salt)))


def _flatten_structs(columns: Sequence[pl.Series]) -> Iterator[pl.Series]:
    for column in columns:
        if isinstance(column.dtype, pl.Struct) and column.dtype.fields:
            yield from _flatten_structs(column.struct.unnest().get_columns())
        else:
            yield column


def _hash_column(column: pl.Series) -> UInt64Array:
    hashes = _hash_values(column)
    if column.has_nulls():
        hashes[column.is_null().to_numpy()] = _NULL_HASH
    return hashes


def _hash_values(column: pl.Series) -> UInt64Array:
    """Hash the values of `column`. The hashes of nulls are arbitrary."""
    match dtype := column.dtype:
        case pl.Decimal():
            return _hash_decimals(column, dtype.scale)
        case _ if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
            return _hash_numbers(column)
        case pl.String() | pl.Categorical() | pl.Enum():
            return _hash_bytes("text", column.cast(pl.String).cast(pl.Binary))
        case pl.Binary():
            return _hash_bytes("binary", column)
        case pl.Date():
            return _hash_ticks("instant", column.cast(pl.Datetime("ms")), "ms")
        case pl.Datetime():
            return _hash_ticks("instant", column, dtype.time_unit)
        case pl.Duration():
            return _hash_ticks("duration", column, dtype.time_unit)
        case pl.Time():
            return _hash_ticks("time", column, "ns")
    raise TypeError(f"a key cannot have dtype {dtype}")


def _hash_numbers(column: pl.Series) -> UInt64Array:
    """Hash the nearest Float64, and also the exact integer if its magnitude is 2**53 or more."""
    nearest = column.cast(pl.Float64).to_numpy() + 0.0  # Normalize -0.0 to 0.0.
    hashes = _combine_hashes("number", nearest.view(np.uint64))
    hashes[np.isnan(nearest)] = _NULL_HASH
    if (large_rows := np.flatnonzero(np.abs(nearest) >= 2**53)).size:
        exact = column.gather(large_rows)
        if exact.dtype != pl.UInt128:
            exact = exact.cast(pl.Int128, strict=False).fill_null(0)
        high = exact // pl.Series([2**64], dtype=exact.dtype)
        halves = (half.cast(pl.UInt64, wrap_numerical=True).to_numpy() for half in (high, exact))
        hashes[large_rows] = _combine_hashes("integer", hashes[large_rows], *halves)
    return hashes


def _hash_decimals(column: pl.Series, scale: int) -> UInt64Array:
    unscaled, divisor = column.to_physical(), pl.Series([10**scale], dtype=pl.Int128)
    hashes = _hash_numbers(unscaled // divisor)
    is_fractional = (unscaled % divisor != 0).fill_null(False)
    # Parsing the text rounds once; dividing by a power of ten can round twice.
    parsed = column.filter(is_fractional).cast(pl.String).cast(pl.Float64)
    hashes[is_fractional.to_numpy()] = _hash_numbers(parsed)
    return hashes


def _hash_ticks(salt: str, column: pl.Series, unit: str) -> UInt64Array:
    """Hash seconds and nanoseconds separately, since 64-bit nanoseconds span only 584 years."""
    seconds, ticks = np.divmod(column.to_physical().fill_null(0).to_numpy(), TICKS_PER_SECOND[unit])
    nanoseconds = ticks * (10**9 // TICKS_PER_SECOND[unit])
    return _combine_hashes(salt, seconds.view(np.uint64), nanoseconds.view(np.uint64))


def _hash_bytes(salt: str, column: pl.Series) -> UInt64Array:
    """Split each value into 64-bit words, hash each word with its index, and sum the hashes."""
    array = column.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    _, offset_buffer, data = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(array) + 1, 8 * array.offset)
    padded = np.concatenate([np.frombuffer(data, np.uint8), np.zeros(8, np.uint8)])
    word_at_byte = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))

    lengths = np.diff(offsets)
    word_counts = lengths // 8 + 1  # The last word contains 0 to 7 bytes.
    ends = np.cumsum(word_counts)
    starts = ends - word_counts
    indices = np.arange(word_counts.sum()) - np.repeat(starts, word_counts)
    words = word_at_byte[np.repeat(offsets[:-1], word_counts) + 8 * indices]
    words[ends - 1] &= _LOW_BYTE_MASKS[lengths % 8]
    sums = np.add.reduceat(_combine_hashes("piece", indices.view(np.uint64), words), starts)
    return _combine_hashes(salt, lengths.view(np.uint64), sums)
