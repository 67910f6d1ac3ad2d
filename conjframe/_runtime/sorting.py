"""Stable sorting of rows by key and time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from conjframe._core.arrays import Indices, Mask, UInt64Array
from conjframe._core.dtypes import is_text

_SIGNED = (pl.Date, pl.Int8, pl.Int16, pl.Int32, pl.Int64)
_PACKABLE_DTYPES = (*_SIGNED, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)


def sort_rows(keys: Sequence[pl.Series], row_count: int, times: Any) -> tuple[Indices, Mask]:
    """Return the order by `keys` (nulls last), and a mask of the sorted rows that start a group.

    With `times`, each group is sorted by time, and the order of the groups is unspecified.
    """
    keys = keys if times is None else [_encode_text(key) for key in keys]
    columns = [*keys, *([] if times is None else [pl.Series(times)])]
    is_first = np.zeros(row_count, bool)
    is_first[:1] = True
    if not columns or row_count < 2:
        return np.arange(row_count), is_first
    if packing := _pack_columns(columns, row_count):
        packed, shifts = packing
        # A state and its batch are two sorted runs, which the stable sort merges in linear time.
        packed.sort(kind="stable" if np.count_nonzero(packed[1:] < packed[:-1]) < 4 else None)
        if keys:
            is_first[1:] = packed[1:] ^ packed[:-1] >= 1 << shifts[len(keys) - 1]
        packed &= np.uint64((1 << shifts[-1]) - 1)
        return packed.view(np.intp), is_first
    frame = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
    order = frame.select(pl.arg_sort_by(frame.columns, nulls_last=True, maintain_order=True))
    for key in frame[:, : len(keys)][order.to_series()] if keys else ():
        is_first[1:] |= key[1:].ne_missing(key[:-1]).to_numpy()
    return order.to_series().to_numpy().astype(np.intp), is_first


def _encode_text(key: pl.Series) -> pl.Series:
    """Replace text with integer codes, which preserve equality but not order."""
    if key.dtype == pl.String:
        key = key.cast(pl.Enum(key.drop_nulls().unique()))
    return key.to_physical() if is_text(key.dtype) else key


def _pack_columns(columns: list[pl.Series], row_count: int) -> tuple[UInt64Array, list[int]] | None:
    """Pack integer columns and the row index into 63 bits, which sort five times as fast.

    Also return the bit offset of each column. Return None if they do not fit.
    """
    packed, used_bits = np.arange(row_count, dtype=np.uint64), row_count.bit_length()
    shifts: list[int] = []
    for column in reversed(columns):
        if column.dtype not in _PACKABLE_DTYPES or column.has_nulls():
            return None
        values = column.to_physical().to_numpy()
        offsets = values.astype(np.uint64)
        offsets -= values.min().astype(np.uint64)
        if used_bits + int(offsets.max()).bit_length() > 48:
            # Days or seconds that are stored in a smaller unit have a common divisor.
            divisor = max(np.gcd.reduce(offsets[:: 1 + row_count // 1000]), np.uint64(1))
            if divisor > 1 and not (offsets % divisor).any():
                offsets //= divisor
        bit_count = int(offsets.max()).bit_length()
        if used_bits + bit_count > 63:
            return None
        offsets <<= np.uint64(used_bits)
        packed |= offsets
        shifts.insert(0, used_bits)
        used_bits += bit_count
    return packed, shifts
